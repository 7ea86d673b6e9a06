"""Reads content on request from a transcript that still exists. The content is never stored."""

import re
from collections.abc import Iterable, Iterator
from mmap import mmap

from ccwatch.parse.decode import decode_lines, decode_partial_line, reader, text_of
from ccwatch.parse.prompts import without_client_prefix
from ccwatch.parse.rows import ApiObject, Block, Row
from ccwatch.parse.values import stored_time

_MAX_CHARACTERS = 200
_COMMAND_MARKUP = re.compile(
    r"<command-message>.*?</command-message>|</?(?:command|bash)-\w+>|</?tool_use_error>"
)


class _AgentInput(ApiObject):
    prompt: str | None = None


_read_row = reader(Row)
_read_agent_input = reader(_AgentInput)


def prompt_excerpt(transcript: mmap | bytes, uuid: str) -> str | None:
    """Return the start of the prompt with this uuid, or None if it is not in the transcript."""
    for row in _rows_with(transcript, uuid):
        if row.uuid == uuid:
            queued = row.attachment.prompt if row.attachment else row.content
            return _opening(
                without_client_prefix(text_of(row.message.content if row.message else queued))
            )
    return None


def task_excerpt(transcript: mmap | bytes, tool_use_id: str) -> str | None:
    """Return the start of the task in the call that starts an agent."""
    for block in _blocks_with(transcript, tool_use_id):
        if block.id == tool_use_id:
            return _opening(_read_agent_input(block.input).prompt or "")
    return None


def result_excerpt(transcript: mmap | bytes, tool_use_id: str) -> str | None:
    """Return the start of a call's error."""
    for block in _blocks_with(transcript, tool_use_id):
        if block.tool_use_id == tool_use_id and block.is_error:
            return _opening(text_of(block.content))
    return None


def _rows_with(transcript: mmap | bytes, text: str) -> Iterator[Row]:
    """Yield the rows of the lines that hold `text`, and the subagents' rows inside them."""
    position = 0
    while (found := transcript.find(text.encode(), position)) >= 0:
        position = transcript.find(b"\n", found) + 1 or len(transcript)
        line = transcript[transcript.rfind(b"\n", 0, found) + 1 : position]
        for row in decode_partial_line(line).rows:
            yield _read_row(row.data.message) if row.data and row.data.message else row


def _blocks_with(transcript: mmap | bytes, text: str) -> Iterator[Block]:
    for row in _rows_with(transcript, text):
        if row.message and isinstance(row.message.content, list):
            yield from row.message.content


def _opening(text: str) -> str:
    words = " ".join(_COMMAND_MARKUP.sub(" ", text[: 5 * _MAX_CHARACTERS]).split())
    return words if len(words) <= _MAX_CHARACTERS else words[: _MAX_CHARACTERS - 1] + "…"


def lines_between(lines: Iterable[bytes], since: str, until: str) -> Iterator[bytes]:
    """Yield the lines that have a timestamp from `since` up to, but not including, `until`."""
    for line in lines:
        times = (stored_time(row.timestamp or "") for row in decode_lines(memoryview(line)).rows)
        if any(at and since <= at < until for at in times):
            yield line.rstrip() + b"\n"
