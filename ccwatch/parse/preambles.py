"""Reads the preamble: the system prompt and tool definitions that start every request."""

from collections.abc import Iterable, Iterator

from msgspec import Raw

from ccwatch.facts import content_hash, key
from ccwatch.parse.decode import reader, text_of
from ccwatch.parse.parts import Part, describe
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import ApiObject, Attachment, Row
from ccwatch.parse.state import ThreadState, remember
from ccwatch.parse.values import name_or_none

_MAX_PREAMBLES = 32


class _Shape(ApiObject):
    system: tuple[Raw, ...] = ()
    tools: tuple[Raw, ...] = ()


class _Tool(ApiObject):
    name: str | None = None
    schema: Raw = Raw()


_read_raw_list = reader(list[Raw])
_read_shape = reader(_Shape)
_read_tool = reader(_Tool)


def _parts(system: Iterable[Raw], tools: Iterable[Raw]) -> Iterator[Part]:
    if text := b"".join(system):
        yield "system prompt", "", text
    for definition in tools:
        tool = _read_tool(definition)
        yield "tool definition", name_or_none(tool.name) or "unknown", tool.schema or definition


def _preamble_hash(shape_hash: str) -> int:
    return content_hash(shape_hash.encode())


def _load_preamble(
    reading: Reading, thread: ThreadState, item_id: int, item_hash: int, size: int
) -> None:
    thread.preamble = item_hash, size
    reading.add_item(thread, item_id, "preamble", "", size, item_hash)


def reset_context(reading: Reading, thread: ThreadState, item_id: int) -> None:
    """Record a compaction, which removes everything from the context except the preamble."""
    reading.add_item(thread, item_id, "compaction", "", 0)
    if thread.preamble:
        _load_preamble(reading, thread, item_id ^ 1, *thread.preamble)


def read_shape(reading: Reading, row: Row) -> None:
    """Read a system prompt and tool definitions that later requests refer to by hash."""
    if row.shape_hash:
        item_hash = _preamble_hash(row.shape_hash)
        size = describe(reading, item_hash, _shape_parts(row.shape))
        remember(reading.state.preamble_bytes, item_hash, size, _MAX_PREAMBLES)


def _shape_parts(text: Raw) -> Iterator[Part]:
    shape = _read_shape(text)
    yield from _parts(shape.system, shape.tools)


def read_request_shape(reading: Reading, row: Row, thread: ThreadState) -> None:
    """Record the preamble of a request, if it differs from the thread's current one."""
    if row.shape_hash:
        item_hash = _preamble_hash(row.shape_hash)
        size = reading.state.preamble_bytes.get(item_hash)
        if size and thread.preamble != (item_hash, size):
            _load_preamble(reading, thread, key(row.id or row.shape_hash), item_hash, size)


def read_snapshot(reading: Reading, row: Row, thread: ThreadState, snapshot: Attachment) -> None:
    """Read a prompt snapshot. It supplies the preamble of a thread that records no requests."""
    system = snapshot.system_prompt or []
    if thread.agent_id and system:
        # An agent's own instructions come first; the client's boilerplate follows.
        own = text_of(system[0]).encode()
        reading.thread_fact(thread).prompt_hash = f"{content_hash(own):012x}"
    if snapshot.tools and thread.preamble is None:  # a forked agent records no requests
        item_hash = content_hash(b"".join([*system, snapshot.tools]))
        parts = _parts(system, _read_raw_list(snapshot.tools))
        if size := describe(reading, item_hash, parts):
            _load_preamble(reading, thread, reading.row_key(row, thread), item_hash, size)
