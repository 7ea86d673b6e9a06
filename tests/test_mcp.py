import asyncio
import json
import os
import sys
import threading

import pytest
from builder import Transcript
from mcp import Client, StdioServerParameters
from support import count

from ccwatch import History
from ccwatch.frontends.mcp import server
from ccwatch.utils import extras


def call(tool, *, served=None, call_id=None, **arguments):
    async def ask():
        async with Client(served or server.server(History())) as client:
            meta = {"claudecode/toolUseId": call_id} if call_id else None
            return await client.call_tool(tool, arguments, meta=meta)

    return asyncio.run(ask())


def text(tool, *, fails=False, **arguments):
    result = call(tool, **arguments)
    assert result.is_error == fails, result.content
    return result.content[0].text


def rows(tool, **arguments):
    answer = json.loads(text(tool, **arguments))
    return [dict(zip(answer["columns"], row, strict=True)) for row in answer["rows"]]


def test_over_stdio(session):
    session.reply(0, dimes=3)
    command = StdioServerParameters(
        command=sys.executable, args=["-P", "-m", "ccwatch", "mcp"], env=dict(os.environ)
    )
    assert [row["cost_usd"] for row in rows("cost", served=command)] == [0.3]


def test_saved_queries_with_filters(session):
    session.run_agent(0, 30)
    session.run_agent(86400, 10)
    assert "agent-latency" in [row["name"] for row in rows("query")]
    (row,) = rows("query", name="agent-latency", since="2026-06-11")
    assert (row["runs"], row["avg_ms"]) == (1, 10_000)
    assert "Did you mean daily-cost?" in text("query", name="daily-costs", fails=True)


def test_the_schema_is_described(session):
    assert "spend" in [row["name"] for row in rows("schema")]
    assert "cost_usd" in [row["name"] for row in rows("schema", name="spend")]


@pytest.mark.parametrize("sql", ["DELETE FROM turns", "VACUUM INTO '{}'", "ATTACH '{}' AS other"])
def test_sql_only_reads(session, home, scratch, sql):
    session.reply(0)
    assert "may only read" in text("sql", text=sql.format(scratch / "copy.db"), fails=True)
    assert (count(home, "turns"), (scratch / "copy.db").exists()) == (1, False)


def test_sql_is_limited_in_rows_size_and_time(monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    answer = json.loads(text("sql", text=endless.format("i"), limit=3))
    assert answer["rows"] == [[1], [2], [3]] and "first 3 rows" in answer["caveats"][-1]
    assert "1000" in text("sql", text="SELECT 1", limit=1001, fails=True)
    answer = json.loads(text("sql", text=endless.format("printf('%10000s', i)")))
    assert len(answer["rows"]) == 2 and "characters" in answer["caveats"][-1]
    assert "too big" in text("sql", text="SELECT randomblob(900000000)", fails=True)
    monkeypatch.setattr(server, "MAX_SECONDS", 0.05)
    assert "took over 0.05 s" in text("sql", text=endless.format("count(*)"), fails=True)


def test_the_current_session_is_the_one_that_calls(session, claude, monkeypatch):
    session.prompt(0)
    session.reply(1, dimes=7)
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", session.id)  # as it stays after /clear
    cleared = Transcript(claude)
    cleared.prompt(100)
    late = threading.Timer(0.3, cleared.call, [101], {"tool_use_id": "toolu_01late", "dimes": 2})
    late.start()
    assert "$0.20" in text("profile", call_id="toolu_01late")
    late.join()
    assert rows("cost", session="current", call_id="toolu_01late")[0]["cost_usd"] == 0.2
    assert "$0.20" in text("context", call_id="toolu_01late")
    assert "20,000 as billed" in text("analyze_request", call_id="toolu_01late")
    assert "$0.70" in text("profile", session=session.id[:8])
    assert "cannot tell which session" in text("profile", fails=True)


def test_without_the_extra(cli, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    done = cli("mcp", input='{"id": 0, "method": "initialize"}\n', exit_code=1)
    for said in (done.stderr, json.loads(done.stdout)["error"]["message"]):
        assert "needs the `mcp` extra" in said and "-m pip install 'mcp" in said


def test_show_gives_the_figures_but_quotes_no_conversation(session):
    session.prompt(0, "zebra-marker")
    session.reply(1, dimes=3)
    page = text("show", thing=session.id[:8])
    assert "0.30" in page
    assert "zebra" not in page
