"""Splits a Messages API request into parts, in the order that the prompt cache holds them."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from ccwatch.facts import Turn, content_hash
from ccwatch.metrics.attribution.shares import server_of
from ccwatch.parse.parts import prose_bytes
from ccwatch.parse.rows import Usage
from ccwatch.parse.token_counts import update_max_counts
from ccwatch.utils.models import canonical

Json = dict[str, Any]

SYSTEM, TOOL, UNATTRIBUTED = "system", "tool_def", "unattributed"
HISTORY, RESULT, CURRENT = "history", "tool_result", "current_user"

# It differs from request to request, and is not part of the prompt.
_BILLING_LINE = "x-anthropic-billing-header"
_SUMMARY = "This session is being continued from a previous conversation"
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_SERVER_CALLS = _CALLS[1:]


class Message(Struct):
    """One message of a request."""

    role: Literal["user", "assistant", "system"]
    content: str | list[Json]


class Body(Struct):
    """The fields of a request body that ccwatch reads."""

    messages: list[Message]
    model: str | None = None
    system: str | list[Json] | None = None
    tools: list[Json] | None = None
    metadata: Json | None = None
    speed: str | None = None
    inference_geo: str | None = None


class Response(Struct):
    """The fields of a response that ccwatch reads."""

    id: str | None = None
    model: str | None = None
    content: list[Json] | None = None
    usage: Usage | None = None


@dataclass
class Part:
    """One measured part of a request: a tool, the system prompt or a message."""

    name: str
    kind: str
    #: The size of its JSON, without pictures and attached documents.
    bytes: int = 0
    hash: int = 0
    server: str = ""
    #: For a tool: how many of the bytes are descriptions.
    prose_bytes: int = 0
    pictures: int = 0
    #: Whether it holds something whose size the request does not show, such as a PDF.
    is_unsized: bool = False
    #: For a tool: loaded in the course of the conversation, not with every request.
    is_deferred: bool = False
    #: Its token count, if that is known and need not be estimated from its size.
    tokens: int | None = None

    @property
    def is_floor(self) -> bool:
        """Whether the part is sent with every request, whatever the conversation."""
        return self.kind in (SYSTEM, TOOL) and not self.is_deferred


@dataclass
class Request:
    """A request split into parts, with what is known about its response."""

    source: str
    #: Its model, time and billed counts. `context_tokens` is 0 where no usage is known.
    turn: Turn
    parts: list[Part]
    #: Each tool call in the history and the response: id to tool.
    calls: dict[str, str] = field(default_factory=dict)
    #: The user id in the request's metadata. Claude Code names its session here.
    user: str = ""
    follows_compaction: bool = False
    #: Tools that are listed, but take no room until a search loads them.
    unloaded_tools: int = 0
    has_failed: bool = False
    #: The cache rebuilds that ingest found for a recorded turn. None for a file.
    stored_rebuilds: list[Json] | None = None
    #: Loads the original body, if available. Thousands of bodies would not fit in memory.
    read_body: Callable[[], Json] | None = None
    caveats: list[str] = field(default_factory=list)

    def as_model(self, spelling: str | None) -> "Request":
        """Set the request's model, if one is given, and return the request."""
        if spelling:
            self.turn.model, region = canonical(spelling)
            self.turn.region = region or self.turn.region
        return self


def _encoded(block: Json) -> bytes:
    """Encode a block as a transcript would, whatever its original indentation and escapes."""
    bare = {name: value for name, value in block.items() if name != "cache_control"}
    return json.dumps(bare, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _nested(blocks: list[Any]) -> Iterator[Json]:
    for block in blocks:
        if isinstance(block, dict):
            yield block
            inner = block.get("content")
            if isinstance(inner, dict):
                inner = inner.get("tool_references", [inner])
            yield from _nested(inner if isinstance(inner, list) else [])


def _part(name: str, kind: str, blocks: list[Json]) -> Part:
    text = b"".join(map(_encoded, blocks))
    part = Part(name, kind, len(text), content_hash(text))
    for block in _nested(blocks):
        match block:
            case {"type": "image", "source": dict(source)}:
                part.bytes -= len(_encoded(source))
                part.pictures += 1
            case {"type": "document", "source": {"type": "base64" | "url" | "file"} as source}:
                part.bytes -= len(_encoded(source))
                part.is_unsized = True
    return part


def tool_name(definition: Json) -> str:
    """Return the name in a tool definition."""
    return str(definition.get("name") or definition.get("mcp_server_name") or "")


def tool_part(definition: Json) -> Part:
    """Measure a tool definition."""
    part = _part(tool_name(definition), TOOL, [definition])
    part.server, part.prose_bytes = server_of(part.name), prose_bytes(_encoded(definition))
    part.is_deferred = bool(definition.get("defer_loading"))
    return part


def system_blocks(system: str | list[Json] | None) -> list[Json]:
    """Return the blocks of a system prompt, without the billing header."""
    blocks = _blocks(system or None)
    return [block for block in blocks if not str(block.get("text")).startswith(_BILLING_LINE)]


def _message_parts(messages: list[Message]) -> Iterator[Part]:
    roles = [message.role for message in messages]
    last = max((index for index, role in enumerate(roles) if role == "user"), default=None)
    for index, message in enumerate(messages):
        blocks = _blocks(message.content)
        if results := [block for block in blocks if block.get("type") == "tool_result"]:
            yield _part(f"tool_result[{index}]", RESULT, results)
        if others := [block for block in blocks if block.get("type") != "tool_result"]:
            yield _part(f"{message.role}[{index}]", CURRENT if index == last else HISTORY, others)


def request(source: str, body: Body, response: Response, at: str) -> Request:
    """Split a request into measured parts."""
    turn = Turn(0, response.id or "", "", 0, 0, at, "", "", 0, 0, 0)
    update_max_counts(
        turn, response.usage or Usage(speed=body.speed, inference_geo=body.inference_geo)
    )
    sent = [block for message in body.messages for block in _blocks(message.content)]
    answered = response.content or []
    loaded = {str(block.get("tool_name")) for block in _nested(sent)}
    tools = [tool_part(definition) for definition in body.tools or ()]
    parts = [tool for tool in tools if not tool.is_deferred]
    if system := system_blocks(body.system):
        parts.append(_part("system", SYSTEM, system))
    parts += [tool for tool in tools if tool.is_deferred and tool.name in loaded]
    parts += _message_parts(body.messages)
    if turn.context_tokens and any(block.get("type") in _SERVER_CALLS for block in answered):
        # The API then reads the prompt again with each result, and bills the sum.
        parts.append(Part("server tool rounds", UNATTRIBUTED, is_unsized=True))
    opening = _blocks(body.messages[0].content) if body.messages else []
    return Request(
        source,
        turn,
        parts,
        calls={
            str(block.get("id", number)): str(block.get("server_name") or block.get("name"))
            for number, block in enumerate([*sent, *answered])
            if block.get("type") in _CALLS
        },
        user=str((body.metadata or {}).get("user_id", "")),
        follows_compaction=any(str(block.get("text")).startswith(_SUMMARY) for block in opening),
        unloaded_tools=sum(tool.is_deferred and tool.name not in loaded for tool in tools),
    ).as_model(body.model or response.model)
