"""Reads the hook runs that a transcript records, for all hooks and not only ccwatch's."""

import re

from ccwatch.facts import DENIED, ERROR, INTERRUPTED, OK, HookRun
from ccwatch.parse import shell
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Attachment, HookInfo, Row
from ccwatch.parse.state import ThreadState
from ccwatch.parse.values import name_or_none, round_or_none

STATUS_BY_ATTACHMENT: dict[str | None, str] = {
    "hook_success": OK,
    "hook_non_blocking_error": ERROR,
    "hook_error_during_execution": ERROR,
    "hook_blocking_error": DENIED,
    "hook_cancelled": INTERRUPTED,
}

_URL = re.compile(r"\s*https?://", re.IGNORECASE)
_SCRIPT = re.compile(r".+\.(?:sh|bash|zsh|py|[cm]?js|ts|rb|pl|ps1|cmd|bat|exe)")
_PATH = re.compile(r"""\s*["']?(?:/|~/|\.\.?/|\.claude/|\$)\S*""")


def _program(hook: Attachment | HookInfo) -> str:
    """Return the hook's program or kind, or an empty string if unsure.

    `command` can also be a URL with a secret in it, a prompt, the text of /goal or a status
    message. The row rarely says which, so a word is kept only if it is clearly a program.
    """
    command = hook.command or ""
    if hook.prompt_text:
        return "(prompt)"
    if _URL.match(command):
        return "(http)"
    program = shell.classify(command)[0]
    path = _PATH.match(command)
    is_path = path is not None and path[0].endswith(f"/{program}")
    return (
        program if is_path or program in shell.KNOWN_PROGRAMS or _SCRIPT.fullmatch(program) else ""
    )


def read_hook(reading: Reading, row: Row, thread: ThreadState, hook: Attachment) -> None:
    """Record a run of any hook but Stop. These leave a row only when they print or fail."""
    if hook.hook_event != "Stop":
        run = HookRun(
            *reading.event(reading.row_key(row, thread), row, thread),
            name_or_none(hook.hook_event) or "unknown",
            _program(hook),
            STATUS_BY_ATTACHMENT[hook.type],
            round_or_none(hook.duration_ms),
        )
        reading.facts.hook_runs.append(run)


def read_stop_hooks(reading: Reading, row: Row, thread: ThreadState) -> None:
    """Record one run for each hook in a Stop summary."""
    hooks = row.hook_infos or []
    # The summary does not say which of several hooks failed.
    status = OK if not row.hook_errors else ERROR if len(hooks) == 1 else None
    for number, hook in enumerate(hooks):
        event = reading.event(reading.row_key(row, thread) ^ number, row, thread)
        reading.facts.hook_runs.append(
            HookRun(*event, "Stop", _program(hook), status, round_or_none(hook.duration_ms))
        )
