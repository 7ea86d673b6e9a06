"""What the client itself puts into the context: attachments, the system prompt and the tools.

Most of it repeats in every thread, so an item's named parts are stored once, under its hash.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Raw

from ccwatch.attribution.shares import server_of
from ccwatch.facts import ContextPart, content_hash, key
from ccwatch.parse.decode import reader, text_of
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import ApiObject, Attachment, ClientObject, Row
from ccwatch.parse.state import ThreadState, remember
from ccwatch.parse.values import name_or_none

#: Kind, name and content.
Part = tuple[str, str, Any]

# Before clients recorded `rendered`, these are the attachments known to reach the model.
_SENT_UNRENDERED = frozenset(
    (
        "skill_listing deferred_tools_delta mcp_instructions_delta agent_listing_delta "
        "hook_additional_context task_reminder todo_reminder file diagnostics queued_command "
        "nested_memory"
    ).split()
)
_MOST_PREAMBLES = 32
_DESCRIPTION = re.compile(rb'"description"\s*:\s*"([^"\\]*+(?:\\.[^"\\]*+)*+)"')
_NOT_IN_TOOL_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_SKILL_ENTRY = re.compile(r"^(?=- [\w.:-]+(?::|$))", re.MULTILINE)


class _InstructionFile(ClientObject):
    path: str | None = None
    type: str | None = None
    content: str | None = None
    globs: list[str] | None = None


class _Shape(ApiObject):
    system: tuple[Raw, ...] = ()
    tools: tuple[Raw, ...] = ()


class _Tool(ApiObject):
    name: str | None = None
    schema: Raw = Raw()


_read_names = reader(list[str])
_read_raw_list = reader(list[Raw])
_read_file = reader(_InstructionFile)
_read_files = reader(list[_InstructionFile])
_read_shape = reader(_Shape)
_read_tool = reader(_Tool)


def _describe(
    reading: Reading, item_hash: int, parts: Iterable[Part], wrapper: Part | None = None
) -> int:
    """Store the item's parts, and return their size. `wrapper` is all of it, with the parts inside."""
    if item_hash not in reading.described:
        sized = [_sized(item_hash, ordinal, *part) for ordinal, part in enumerate(parts)]
        if wrapper:
            kind, name, content = wrapper
            rest = max(len(content) - sum(part.bytes for part in sized), 1)
            sized.append(ContextPart(item_hash, len(sized), kind, name, "", rest, 0, 0, 0))
        size = reading.described[item_hash] = sum(part.bytes for part in sized)
        for part in sized:
            part.share = part.bytes / (size or 1)
        reading.facts.context_parts += sized
    return reading.described[item_hash]


def _sized(item_hash: int, ordinal: int, kind: str, name: str, content: Any) -> ContextPart:
    is_tool = kind in ("tool definition", "deferred tool")
    server = server_of(name) if is_tool else ""
    if kind == "mcp instructions":
        server = _NOT_IN_TOOL_NAMES.sub("_", name)
    prose = prose_bytes(content) if kind == "tool definition" else 0
    return ContextPart(
        item_hash, ordinal, kind, name, server, len(content), prose, 0, content_hash(content)
    )


def prose_bytes(definition: Any) -> int:
    """How much of a tool's JSON is descriptions, its own and its parameters'. The rest is schema."""
    return sum(map(len, _DESCRIPTION.findall(definition)))


def read_attachment(
    reading: Reading, row: Row, thread: ThreadState, attachment: Attachment, kind: str | None
) -> None:
    name = attachment.type
    if row.rendered:
        content = row.rendered
    elif name in _SENT_UNRENDERED:
        content = (
            attachment.content
            or attachment.added_blocks
            or attachment.added_lines
            or attachment.files
            or attachment.prompt
        )
    else:
        return
    item_id, item_hash = reading.row_key(row, thread), 0
    label = name_or_none(name) or "unknown"
    if name == "file" and attachment.filename:
        kind, label, item_hash = "file read", attachment.filename, content_hash(content)
    elif name in _PARTS:
        # Parts come from the attachment's fields, so two items share them only if those agree too.
        fields = (getattr(attachment, field) for field in _FIELDS_WITH_PARTS)
        item_hash = content_hash(b"\n".join([f"{label} {len(content)}".encode(), *fields]))
        _describe(reading, item_hash, _PARTS[name](attachment), ("attachment", label, content))
    reading.add_item(thread, item_id, kind or "attachment", label, len(content), item_hash)


def _listed(kind: str, names: Raw, texts: Raw, removed: Raw) -> Iterator[Part]:
    for name, text in zip(_read_names(names), _read_names(texts), strict=False):
        yield kind, name[:200], text.encode()
    for name in _read_names(removed):
        yield kind, name[:200], b""


def _deferred_tools(delta: Attachment) -> Iterator[Part]:
    yield from _listed("deferred tool", delta.added_names, delta.added_lines, delta.removed_names)


def _agent_types(delta: Attachment) -> Iterator[Part]:
    yield from _listed("agent listing", delta.added_types, delta.added_lines, delta.removed_types)


def _mcp_instructions(delta: Attachment) -> Iterator[Part]:
    yield from _listed(
        "mcp instructions", delta.added_names, delta.added_blocks, delta.removed_names
    )


def _skills(listing: Attachment) -> Iterator[Part]:
    known = set(_read_names(listing.names))
    text = text_of(listing.content)
    entries: list[list[str]] = []
    for piece in _SKILL_ENTRY.split(text):
        heading = name_or_none(piece[2:].partition(": ")[0].strip())
        if heading and (heading in known or (not known and heading.islower())):
            entries.append([heading, piece])
        elif entries:
            entries[-1][1] += piece
    # Older clients list no names, and a list inside a description looks like more skills.
    if not known and len(entries) != listing.skill_count:
        entries = [["", text]]
    for name, entry in entries:
        yield "skill listing", name, entry.encode()


def _instruction_files(attachment: Attachment) -> Iterator[Part]:
    files = _read_files(attachment.files) if attachment.files else [_read_file(attachment.content)]
    for file in files:
        path = file.path or ""
        if file.globs:
            kind = "path rule"
        elif "/.claude/rules/" in path.replace("\\", "/"):
            kind = "rule"
        else:
            kind = "memory" if (file.type or "").endswith("Mem") else "claude.md"
        yield kind, path, (file.content or "").strip().encode()


_PARTS: dict[str | None, Callable[[Attachment], Iterator[Part]]] = {
    "deferred_tools_delta": _deferred_tools,
    "agent_listing_delta": _agent_types,
    "mcp_instructions_delta": _mcp_instructions,
    "skill_listing": _skills,
    "instructions": _instruction_files,
    "nested_memory": _instruction_files,
}
_FIELDS_WITH_PARTS = (
    "content files added_names added_types added_lines added_blocks removed_names removed_types"
).split()


def preamble_parts(system: Iterable[Raw], tools: Iterable[Raw]) -> Iterator[Part]:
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


def start_afresh(reading: Reading, thread: ThreadState, item_id: int) -> None:
    """A compaction leaves only the preamble."""
    reading.add_item(thread, item_id, "compaction", "", 0)
    if thread.preamble:
        _load_preamble(reading, thread, item_id ^ 1, *thread.preamble)


def read_shape(reading: Reading, row: Row) -> None:
    """The system prompt and tool definitions that later requests name by their hash."""
    if row.shape_hash:
        item_hash = _preamble_hash(row.shape_hash)
        size = _describe(reading, item_hash, _shape_parts(row.shape))
        remember(reading.state.preamble_bytes, item_hash, size, _MOST_PREAMBLES)


def _shape_parts(text: Raw) -> Iterator[Part]:
    shape = _read_shape(text)
    yield from preamble_parts(shape.system, shape.tools)


def read_request_shape(reading: Reading, row: Row, thread: ThreadState) -> None:
    if row.shape_hash:
        item_hash = _preamble_hash(row.shape_hash)
        size = reading.state.preamble_bytes.get(item_hash)
        if size and thread.preamble != (item_hash, size):
            _load_preamble(reading, thread, key(row.id or row.shape_hash), item_hash, size)


def read_snapshot(reading: Reading, row: Row, thread: ThreadState, snapshot: Attachment) -> None:
    system = snapshot.system_prompt or []
    if thread.agent_id and system:
        # An agent's own instructions come first; the client's boilerplate follows.
        own = text_of(system[0]).encode()
        reading.thread_fact(thread).prompt_hash = f"{content_hash(own):012x}"
    if snapshot.tools and thread.preamble is None:  # a forked agent records no requests
        item_hash = content_hash(b"".join([*system, snapshot.tools]))
        parts = preamble_parts(system, _read_raw_list(snapshot.tools))
        if size := _describe(reading, item_hash, parts):
            _load_preamble(reading, thread, reading.row_key(row, thread), item_hash, size)
