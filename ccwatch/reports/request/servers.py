"""Starts the servers of an MCP config, and asks each for its tools."""

import asyncio
import logging
import os
import re
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from msgspec import Struct

from ccwatch.errors import UsageError, did_you_mean
from ccwatch.utils import inputs, signals, system

Json = dict[str, Any]

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
# The SDK ends a server's process group only if the server keeps running after its input closes.
_RUN_THEN_KILL_GROUP = '(exec "$@"); kill -s KILL -- -$$'
_MAX_CONCURRENT = 8
_LOG_TAIL_BYTES = 300


class _Entry(Struct):
    type: str | None = None
    command: str | None = None
    args: list[str | int] = []
    env: dict[str, str | int] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    disabled: bool = False


class Offer(NamedTuple):
    """The tools and instructions of one server, or why it failed."""

    server: str
    #: As Claude Code would send them to the API.
    tools: list[Json]
    instructions: str = ""
    error: str | None = None


def _entries(config: Path, names: Sequence[str]) -> dict[str, _Entry]:
    values = inputs.checked(inputs.read_json(config), Json, config)
    # A plugin's file may list its servers bare, and VS Code has a key of its own.
    listed = inputs.checked(values.get("mcpServers", values.get("servers", values)), Json, config)
    for name in names:
        if name not in listed:
            raise UsageError(f"{config}: no server {name!r}.{did_you_mean(name, list(listed))}")
    entries = {}
    for name in names or listed:
        entry = inputs.checked(listed[name], _Entry, f"{config}: server {name!r}")
        if not (entry.command or entry.url):
            raise UsageError(f"{config}: server {name!r} has neither `command` nor `url`")
        if names or not entry.disabled:
            entries[name] = entry
    if not entries:
        raise UsageError(f"{config}: no servers under `mcpServers`")
    return entries


def _expanded(text: object) -> str:
    def value(variable: re.Match[str]) -> str:
        if (found := os.environ.get(variable[1], variable[2])) is None:
            raise UsageError(f"${variable[1]} is not set")
        return found

    return _VARIABLE.sub(value, str(text))


async def _raise_if_unauthorized(response: httpx2.Response) -> None:
    """Raise for HTTP 401 and 403, which the SDK would report only as a generic error."""
    if response.status_code in (401, 403):
        response.raise_for_status()


@asynccontextmanager
async def _connected(entry: _Entry, log: TextIO, seconds: float) -> AsyncIterator[Client]:
    headers = {name: _expanded(value) for name, value in entry.headers.items()}
    hooks = {"response": [_raise_if_unauthorized]}
    async with httpx2.AsyncClient(headers=headers, timeout=seconds, event_hooks=hooks) as http:
        if entry.command:
            words = [_expanded(word) for word in (entry.command, *entry.args)]
            if not system.IS_WINDOWS:  # there, the SDK's job object ends every child
                words = ["/bin/sh", "-c", _RUN_THEN_KILL_GROUP, "sh", *words]
            process = StdioServerParameters(
                command=words[0],
                args=words[1:],
                env={name: _expanded(value) for name, value in entry.env.items()},
                cwd=entry.cwd and _expanded(entry.cwd),
            )
            transport = stdio_client(process, log)
        elif entry.type == "sse":
            transport = sse_client(_expanded(entry.url), headers, seconds)
        else:
            transport = streamable_http_client(_expanded(entry.url), http_client=http)
        async with Client(transport) as client:
            yield client


async def _definitions(server: str, client: Client) -> list[Json]:
    tools: list[Json] = []
    cursor = None
    while client.server_capabilities.tools:
        page = await client.list_tools(cursor=cursor)
        tools += (
            {
                "name": re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool.name}"),
                "description": tool.description or "",
                "input_schema": tool.input_schema,
            }
            for tool in page.tools
        )
        if not (cursor := page.next_cursor):
            break
    return tools


async def _offer(server: str, entry: _Entry, seconds: float) -> Offer:
    offer = None
    with tempfile.TemporaryFile("w+") as log:
        try:
            with anyio.fail_after(seconds):
                async with _connected(entry, log, seconds) as client:
                    offer = Offer(
                        server, await _definitions(server, client), client.instructions or ""
                    )
            return offer
        except Exception as error:  # a server can fail in any way, and the others still count
            size = os.fstat(log.fileno()).st_size
            tail = system.read_at(log.fileno(), _LOG_TAIL_BYTES, max(size - _LOG_TAIL_BYTES, 0))
            last_line = tail.decode(errors="replace").strip().splitlines()[-1:]
            failure = "; it said: ".join([_reason(error, seconds), *last_line])
            return offer or Offer(server, [], error=failure)


def _reason(error: BaseException, seconds: float) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"no answer within {seconds:g} s"
    # The error's text holds the address, which may hold a key.
    if isinstance(error, httpx2.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    return str(error).partition("\n")[0] or type(error).__name__


def offers(config: Path, names: Sequence[str], seconds: float) -> list[Offer]:
    """Ask the named servers, or all, for their tools.

    Call this from the main thread, because it handles signals.
    """
    entries = _entries(config, names)
    found: dict[str, Offer] = {}

    async def ask(server: str, turn: anyio.Semaphore) -> None:
        async with turn:
            found[server] = await _offer(server, entries[server], seconds)

    async def ask_all() -> None:
        turn = anyio.Semaphore(_MAX_CONCURRENT)
        async with anyio.create_task_group() as group:
            # Servers have sessions of their own, so a signal to ccwatch does not reach them.
            signals.on_stop(group.cancel_scope.cancel)
            for server in entries:
                group.start_soon(ask, server, turn)

    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs a traceback for a stray line
    asyncio.run(ask_all())
    if len(found) < len(entries):
        raise KeyboardInterrupt
    return [found[server] for server in entries]
