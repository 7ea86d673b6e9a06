"""Times every query and report, through every interface, on each history."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial
from statistics import median
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen

from harness import CCWATCH, SCAN, WORK, histories, ingested, report, run, typical

from ccwatch import Filters, History, UsageError

_SHORT_SCAN_SECONDS = 5
COMMANDS = [
    "",
    "cost --by week,project",
    "cost --by prompt",
    "cost --by model --since 30d",
    "status",
    "budget",
    "top --once",
    "report",
    "report --month --format html",
    "why 2026-12-01..2026-12-07",
    "show agent:main",
    "show tool:Bash",
    "profile retro",
    "profile list",
    "context",
    "context --tree",
    "context --steps",
    "context --versions",
    "context --format html",
    "context 2026-11-01..2026-11-30",
    "context compare 2026-11-01..2026-11-07 2026-11-08..2026-11-14",
    "context trend 2026-11-01..2026-11-30",
    "request analyze",
    "db schema",
]


def _queries():
    return [query.name for query in History().queries()]


def _share(command, scan):
    """Time a command, and compare it with a scan.

    A shared machine changes speed within minutes, so a short scan is repeated beside each run.
    """
    run(command)
    pairs = [
        (run(SCAN).seconds if scan < _SHORT_SCAN_SECONDS else scan, run(command).seconds)
        for _ in range(3)
    ]
    seconds = median(ours for _, ours in pairs)
    return f"{seconds * 1000:.0f} ms, 1/{median(theirs / ours for theirs, ours in pairs):.1f}"


def _seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _table(title, measure):
    """A column for each history. `measure` takes the time of its scan, and gives names and cells."""
    columns = {label: dict(measure(ingested(root))) for label, root in histories().items()}
    report(title, *columns)
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        report(name, *(column.get(name, "-") for column in columns.values()))


def commands():
    def measure(scan):
        yield "ccusage", f"{scan:.2f} s"
        yield (
            "query agent-latency, with catch-up",
            _share([CCWATCH, "query", "agent-latency"], scan),
        )
        for command in [*(f"query {name}" for name in _queries()), *COMMANDS]:
            with suppress(subprocess.CalledProcessError):  # this history has no turn in that range
                yield command or "(none)", _share([CCWATCH, "--no-ingest", *command.split()], scan)

    _table("with --no-ingest", measure)


def selections():
    """Each filter selects about the same few rows in every history."""

    def measure(_scan):
        history = History(auto_ingest=False)
        query = (
            "SELECT session_id, started_at, ended_at FROM sessions ORDER BY ended_at DESC LIMIT 1"
        )
        ((session, since, until),) = history.sql(query).rows
        ((project,),) = history.sql(
            "SELECT project FROM cost_by_project ORDER BY turns LIMIT 1"
        ).rows
        for name, filters in {
            "one session": Filters(session=session),
            "that session's time": Filters(since=since, until=f"{until[:-1]}9Z"),
            "the smallest project": Filters(project=project),
        }.items():
            times = {}
            for query in _queries():
                with suppress(UsageError):
                    ask = partial(history.query, query, filters)
                    times[query] = min(_seconds(ask) for _ in range(3))
            slowest = sorted(times, key=times.get, reverse=True)[:4]
            yield name, ", ".join(f"{query} {times[query] * 1000:.0f} ms" for query in slowest)

    _table("slowest saved queries, in Python", measure)


def _in_python():
    history = History(auto_ingest=False)
    return {name: _seconds(lambda name=name: history.query(name)) for name in _queries()}


def _in_sqlite():
    with closing(sqlite3.connect(History().home.database)) as db:
        views = [
            name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'view'")
        ]
        return {
            view: _seconds(
                lambda view=view: db.execute(f"SELECT * FROM {view} LIMIT 100").fetchall()
            )
            for view in views
        }


def _through_mcp():
    """Each call catches up first."""
    # Imported late: a child's peak memory starts from this process's size.
    from mcp import Client, StdioServerParameters

    query = "SELECT session_id FROM sessions ORDER BY ended_at DESC LIMIT 1"
    ((session,),) = History(auto_ingest=False).sql(query).rows
    calls = {
        "cost": {"by": "week"},
        "query": {"name": "agent-latency"},
        "sql": {"text": "SELECT model, sum(cost_usd) FROM spend GROUP BY 1"},
        "schema": {},
        "profile": {"session": session},
        "context": {"session": session},
        "analyze_request": {"source": session},
    }

    async def ask():
        times = {}
        async with Client(
            StdioServerParameters(command=CCWATCH, args=["mcp"], env=dict(os.environ))
        ) as client:
            for tool, arguments in calls.items():
                started = time.perf_counter()
                assert not (await client.call_tool(tool, arguments)).is_error, tool
                times[tool] = time.perf_counter() - started
        return times

    return asyncio.run(ask())


def _in_browse(pages):
    """Time the pages that `pages` lists. It gets a function that fetches JSON."""
    command = [CCWATCH, "browse", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[2].replace("?", "{}?")
            times = {}
            for page in pages(lambda path: json.load(urlopen(address.format(path)))):
                try:
                    url = address.format(quote(page, safe="/:"))
                    times[f"/{page}"] = _seconds(lambda url=url: urlopen(url).read())
                except HTTPError:
                    times[f"/{page}"] = float("inf")
            return times
        finally:
            server.terminate()


def _app_pages(fetch):
    session = fetch("query/cost-by-session.json")[0]
    things = [f"session:{session['session_id']}", f"project:{session['project']}"]
    things += [f"agent:{row['agent_type']}" for row in fetch("query/agent-latency.json")[:1]]
    queries = [f"query/{query.name}" for query in History().queries()]
    return ["", "why", *(f"show/{thing}" for thing in [*things, "tool:Bash"]), *queries]


def _datasette_pages(fetch):
    database = fetch("ccwatch.json")
    names = [item["name"] for kind in ("tables", "views") for item in database[kind]]
    return ["ccwatch", *(f"ccwatch/{name}" for name in names)]


def interfaces():
    def measure(_scan):
        for name, timed in {
            "Python": _in_python,
            "plain SQLite": _in_sqlite,
            "MCP": _through_mcp,
            "browse": partial(_in_browse, _app_pages),
            "Datasette": partial(_in_browse, _datasette_pages),
        }.items():
            times = timed()
            slowest = sorted(times, key=times.get, reverse=True)[:5]
            yield name, ", ".join(f"{each} {times[each]:.2f} s" for each in slowest)

    _table("slowest through", measure)


def status_line():
    ingested(WORK / "corpus")
    ours, python = typical([CCWATCH, "statusline"], 30), typical([sys.executable, "-c", "pass"], 30)
    report("status line", "python -c pass", "ratio")
    report(f"{ours * 1000:.0f} ms", f"{python * 1000:.1f} ms", f"{ours / python:.1f} x")
