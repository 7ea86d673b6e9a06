"""The MCP tools. Their descriptions are short, because every session pays for them in context."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import wraps
from importlib.metadata import version
from inspect import cleandoc
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from ccwatch.api import Filters, History, Result
from ccwatch.db import glossary, reader
from ccwatch.errors import CcwatchError, UsageError, did_you_mean
from ccwatch.facts import key
from ccwatch.frontends.mcp import answers
from ccwatch.query import saved
from ccwatch.query.cost import DIMENSIONS, cost_sql
from ccwatch.query.run import run
from ccwatch.reports.context import page as context_page
from ccwatch.reports.profile import page as profile_page
from ccwatch.reports.refreshing import after_refresh
from ccwatch.reports.request import page as request_page
from ccwatch.reports.show.page import layout as show_layout

MAX_ROWS = 1000
MAX_SECONDS = 10

_MAX_SOURCES = 20
_FLUSH_SECONDS = 3
_INSTRUCTIONS = "Cost, latency and context of this user's Claude Code sessions, at list prices."
# Try the indexed `id` first. It is derived from tool_use_id only if a provider issued that id.
_CALLING_SESSION_SQL = """SELECT session_id FROM turns WHERE id = coalesce(
    (SELECT turn_id FROM tool_calls WHERE id = ?),
    (SELECT turn_id FROM tool_calls WHERE tool_use_id = ? ORDER BY rowid DESC))"""

Limit = Annotated[int, Field(ge=1, le=MAX_ROWS)]
Time = Annotated[str, Field(description="today, yesterday, 7d, a date or an ISO time")]
Session = Annotated[str, Field(description="An id or its prefix, or current")]
Call = Context[Any, Any]


class _Tools:
    def __init__(self, history: History) -> None:
        self._history = history

    def query(
        self,
        call: Call,
        name: str = "",
        since: Time = "",
        until: Time = "",
        project: str = "",
        session: Session = "",
        limit: Limit = 50,
    ) -> str:
        """Run a saved query, such as daily-cost or agent-latency. With no name, list them."""
        if not name:
            listed = [(each.name, " ".join(each.comment()[:1])) for each in self._history.queries()]
            return answers.rows(Result(["name", "question"], list(listed)), MAX_ROWS)
        query = saved.find(self._history.home, name)
        filters = self._filters(call, since, until, project, session)
        return self._rows(query.name, query.sql(), filters, limit)

    def cost(
        self,
        call: Call,
        by: Annotated[str, Field(description=f"Any of: {','.join(DIMENSIONS)}")] = "",
        since: Time = "",
        until: Time = "",
        project: str = "",
        session: Session = "",
        limit: Limit = 50,
    ) -> str:
        """Dollars and tokens spent, in total or split by dimensions."""
        filters = self._filters(call, since, until, project, session)
        return self._rows("cost", cost_sql(by.replace(",", " ").split()), filters, limit)

    def sql(self, text: str, limit: Limit = 50) -> str:
        """Run one read-only SQLite statement. The view `spend` answers most cost questions."""
        return self._rows("this SQL", text, Filters(), limit)

    def schema(self, name: str = "") -> str:
        """List the tables and views, or describe the columns of one."""
        caveats = self._history.refresh()
        with closing(reader.connect(self._history.home.database)) as db:
            relations = {relation.name: relation for relation in glossary.relations(db)}
        if name and name not in relations:
            raise UsageError(f"no table or view {name!r}.{did_you_mean(name, list(relations))}")
        described = relations[name].columns if name else relations.values()
        rows: list[tuple[Any, ...]] = [(each.name, each.meaning) for each in described]
        return answers.rows(Result(["name", "meaning"], rows, caveats), MAX_ROWS)

    def profile(
        self,
        call: Call,
        session: Session = "current",
        since: Annotated[str, Field(description="first, last-prompt, 30m or a time")] = "first",
    ) -> str:
        """Where a session's time and money went."""
        profiles = self._history.profiles
        chosen = self._session(call, session)
        profile = profiles.retro(since, "last", name="of the session", session=chosen, save=False)
        page = profile_page.layout(profile)
        return answers.page(replace(page, caveats=[*dict.fromkeys(profiles.notes), *page.caveats]))

    def context(self, call: Call, session: Session = "current") -> str:
        """What fills a session's context window, what each source cost, and what was wasted."""
        chosen = self._session(call, session)
        found = self._history.context.sources(Filters(session=chosen))
        return answers.page(context_page.ranking(found, f"session {chosen[:8]}", _MAX_SOURCES))

    def show(self, call: Call, thing: str, since: Time = "") -> str:
        """Details of a session, prompt or run by id, or of an agent type, tool, skill or project."""
        # An answer goes to the API, so it quotes no other conversation.
        details = self._history.show(
            self._session(call, thing), Filters(since=since or None), with_text=False
        )
        return answers.page(show_layout(details))

    def analyze_request(
        self,
        call: Call,
        source: Annotated[
            str, Field(description="A JSON request, a folder of captures, or SESSION[:TURN]")
        ] = "current",
    ) -> str:
        """Tokens and dollars of each part of one API request, and its tools that are never called."""
        requests = self._history.requests()
        return answers.page(request_page.analysis(requests.analyze(self._session(call, source))))

    def _rows(self, label: str, sql: str, filters: Filters, limit: int) -> str:
        result = after_refresh(
            self._history.refresh,
            lambda: run(self._history.home, label, sql, filters, limit + 1, seconds=MAX_SECONDS),
        )
        return answers.rows(result, limit)

    def _filters(self, call: Call, since: str, until: str, project: str, session: str) -> Filters:
        return Filters(
            since=since or None,
            until=until or None,
            project=project or None,
            session=self._session(call, session) if session else None,
        )

    def _session(self, call: Call, given: str) -> str:
        """Return `given`, or the id of the calling session if `given` is "current" or empty.

        A server outlives /clear and /resume, so the session id in its environment may be stale.
        Instead, look up the tool call's id, which reaches the transcript a moment later.
        """
        if given not in ("", "current"):
            return given
        call_id = (call.request_context.meta or {}).get("claudecode/toolUseId")
        deadline = time.monotonic() + _FLUSH_SECONDS
        while isinstance(call_id, str):
            is_last_try = time.monotonic() > deadline
            if found := self._history.sql(_CALLING_SESSION_SQL, [key(call_id), call_id]).rows:
                return str(found[0][0])
            if is_last_try:
                break
            time.sleep(0.1)
        raise UsageError(
            "cannot tell which session is calling. Give its id: $CLAUDE_CODE_SESSION_ID in a "
            "shell, or one from the query cost-by-session."
        )


def _with_tool_errors(tool: Callable[..., str]) -> Callable[..., str]:
    """Wrap a tool to raise ToolError, since the SDK hides the message of any other error."""

    @wraps(tool)
    def wrapper(**given: Any) -> str:
        try:
            return tool(**given)
        except CcwatchError as error:
            raise ToolError(str(error)) from error

    return wrapper


def server(history: History) -> MCPServer[Any]:
    """Build the MCP server, with read-only tools over `history`."""
    mcp_server: MCPServer[Any] = MCPServer(
        "ccwatch", instructions=_INSTRUCTIONS, version=version("ccwatch"), log_level="WARNING"
    )
    tools = _Tools(history)
    tables = (tools.cost, tools.query, tools.sql, tools.schema)
    for tool in (*tables, tools.show, tools.profile, tools.context, tools.analyze_request):
        mcp_server.add_tool(
            _with_tool_errors(tool),
            description=cleandoc(tool.__doc__ or ""),
            annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
            structured_output=False,
        )
    return mcp_server
