"""Reads what the client adds to the conversation: listings, instruction files and reminders."""

import re
from collections.abc import Callable, Iterator

from msgspec import Raw

from ccwatch.facts import content_hash
from ccwatch.parse.decode import reader, text_of
from ccwatch.parse.parts import Part, describe
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Attachment, ClientObject, Row
from ccwatch.parse.state import ThreadState
from ccwatch.parse.values import absolute, name_or_none

# Before clients recorded `rendered`, these are the attachments known to reach the model.
_SENT_UNRENDERED = frozenset(
    (
        "skill_listing deferred_tools_delta mcp_instructions_delta agent_listing_delta "
        "hook_additional_context task_reminder todo_reminder file diagnostics queued_command "
        "nested_memory"
    ).split()
)
_SKILL_ENTRY = re.compile(r"^(?=- [\w.:-]+(?::|$))", re.MULTILINE)


class _InstructionFile(ClientObject):
    path: str | None = None
    type: str | None = None
    content: str | None = None
    globs: list[str] | None = None


_read_names = reader(list[str])
_read_file = reader(_InstructionFile)
_read_files = reader(list[_InstructionFile])


def read_attachment(
    reading: Reading, row: Row, thread: ThreadState, attachment: Attachment, kind: str | None
) -> None:
    """Record an attachment as a context item, if it was sent to the model."""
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
        kind, label, item_hash = (
            "file read",
            absolute(attachment.filename, thread.cwd),
            content_hash(content),
        )
    elif name in _PARTS:
        # Parts come from the attachment's fields, so two items share them only if those agree too.
        fields = (getattr(attachment, field) for field in _FIELDS_WITH_PARTS)
        item_hash = content_hash(b"\n".join([f"{label} {len(content)}".encode(), *fields]))
        describe(reading, item_hash, _PARTS[name](attachment), ("attachment", label, content))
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
