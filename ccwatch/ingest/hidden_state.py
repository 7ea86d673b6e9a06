"""Removes excluded work from a parser state, so that its file can still be read from its cursor."""

from collections.abc import Callable

import msgspec

from ccwatch.parse.state import FileState
from ccwatch.store.forget.erasure import HIDDEN_NAME


def redact(encoded: bytes, visible_cwds: Callable[[str], tuple[set[str], bool]]) -> bytes | None:
    """Return the state that may be stored for a hidden file.

    None means rereading the file when it grows.
    """
    state = msgspec.msgpack.decode(encoded, type=FileState)
    visible, has_hidden_work = visible_cwds(state.session_id or "")
    if not has_hidden_work:  # so far only its folder's name is hidden
        is_stored = visible and all(thread.cwd in visible for thread in state.threads.values())
        return encoded if is_stored else None
    if not visible:
        # The facts that the rest of the state would complete are all excluded anyway.
        state = FileState(
            position=state.position,
            at=state.at,
            route=state.route,
            has_made_request=state.has_made_request,
            origin_turn_id=state.origin_turn_id,
            in_oversized_line=state.in_oversized_line,
        )
    # A session that also worked elsewhere keeps neither its context nor its agents' descriptions.
    for thread in state.threads.values():
        if thread.cwd and thread.cwd not in visible:
            thread.cwd, thread.branch, thread.invoked = HIDDEN_NAME, None, None
    for opened in state.open_calls.values():
        opened.path = None
        if opened.agent:
            opened.agent.description = None
    return msgspec.msgpack.encode(state)
