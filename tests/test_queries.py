import math
import os
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from builder import Transcript, stamp
from freezegun import freeze_time

from ccwatch import Filters, History, UsageError, resources
from ccwatch.demo.sample_data import write_history
from ccwatch.query.run import open_scope

NAMES = sorted(path.stem for path in resources.SQL.glob("*.sql"))
NOT_BY_TIME = {"prices", "reconciliation"}
# What adds up over time in each query: these columns, or else the rows themselves.
ADDITIVE = {
    "turns",
    "cost_usd",
    "input_tokens",
    "runs",
    "calls",
    "attempts",
    "waits",
    "total_ms",
    "user_ms",
    "rebuilt_tokens",
    "carried_tokens",
}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    write_history(folder / "claude" / "projects", datetime(2026, 6, 20, 18, tzinfo=UTC))
    history = History(folder / "ccwatch", auto_ingest=False)
    history.ingest(folder / "claude")
    return history


def sums(result):
    return Counter(
        {name: sum(row[name] or 0 for row in result) for name in ADDITIVE & {*result.columns}}
    )


# A use of a command counts where it starts, with only the turns inside the range.
@pytest.mark.parametrize("name", sorted({*NAMES} - NOT_BY_TIME - {"running", "commands"}))
def test_adjacent_ranges_add_up_to_the_whole(sample, name):
    # Cuts in the middle of sessions, two of them inside one quarter of an hour.
    middle = sample.sql("SELECT at FROM turns ORDER BY at LIMIT 1 OFFSET 2500").rows[0][0]
    cuts = [
        None,
        "2026-06-01T00:00Z",
        middle,
        middle[:17] + "59.999Z",
        "2026-06-15T13:07:11Z",
        None,
    ]
    parts = [sample.query(name, Filters(since=cuts[n], until=cuts[n + 1])) for n in range(5)]
    whole = sums(sample.query(name))
    assert whole and all(whole.values())
    assert all(sums(part) != whole for part in parts)
    assert sum(map(sums, parts), Counter()) == pytest.approx(whole, rel=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_each_query_is_a_view_with_a_question(sample, name):
    (query,) = [query for query in sample.queries() if query.name == name]
    assert query.comment()[0].endswith("?")
    assert query.comment()[1].startswith("One row per")
    assert sample.sql(f"SELECT * FROM {name.replace('-', '_')}").rows == sample.query(name).rows


@pytest.mark.parametrize("dimension", ["project", "session", "agent", "model"])
@pytest.mark.parametrize("name", ["daily-cost", "tool-errors", "api-latency"])
def test_the_values_of_a_filter_add_up_to_the_whole(sample, name, dimension):
    values = [row[0] for row in sample.cost(dimension).rows]
    parts = [sums(sample.query(name, Filters(**{dimension: value}))) for value in values]
    assert len(parts) > 1
    assert sum(parts, Counter()) == pytest.approx(sums(sample.query(name)))


@pytest.mark.parametrize("name", sorted(NOT_BY_TIME))
def test_a_filter_that_cannot_be_applied_is_refused(sample, name):
    with pytest.raises(UsageError, match=f"{name} cannot be filtered by --since"):
        sample.query(name, Filters(since="7d"))


def test_agent_versions_gives_a_verdict_only_with_enough_runs(session, history):
    def runs(start, count, seconds, dimes, prompt):
        for nth in range(count):
            session.run_agent(start + nth * 100, seconds + nth, "reviewer", dimes, system=prompt)

    runs(0, 5, 10, 1, "Be brief.")
    runs(1000, 5, 40, 3, "Be thorough.")
    runs(2000, 5, 41, 3, "Be thorough, please.")
    runs(3000, 4, 1, 1, "Skim.")
    assert [(r["runs"], r["avg_ms"], r["verdict"]) for r in history.query("agent-versions")] == [
        (5, 12_000, "first version"),
        (5, 42_000, "slower, more expensive"),
        (5, 43_000, "no clear change"),
        (4, 2500, "too few runs to tell"),
    ]


def test_api_percentiles_are_nearest_rank(sample):
    times = defaultdict(list)
    for model, api_ms in sample.sql("SELECT model, api_ms FROM turns").rows:
        times[model].append(api_ms)
    for row in sample.query("api-latency"):
        ordered = sorted(times.pop(row["model"]))
        expected = [ordered[math.ceil(len(ordered) * share / 100) - 1] for share in (50, 95, 100)]
        assert [row["p50_ms"], row["p95_ms"], row["max_ms"]] == expected
    assert not times


def test_tool_percentiles_are_nearest_rank(session, history):
    for seconds in (7, 3, 20, 1, 5):
        session.result(seconds * 101, session.call(seconds * 100))
    (row,) = history.query("tool-latency")
    assert (row["calls"], row["avg_ms"], row["p50_ms"], row["p95_ms"]) == (5, 7200, 5000, 20_000)


@pytest.mark.parametrize(
    "by", ["prompt", "week,prompt,session", "month,branch,account,machine,route"]
)
def test_every_grouping_has_the_same_total(sample, by):
    assert sums(sample.cost(by)) == pytest.approx(sums(sample.query("cost-by-model")))


def test_a_users_query_gets_the_filters_even_through_a_view(session, home, history):
    session.reply(0)
    session.reply(86400, dimes=2)
    (home / "sql").mkdir(parents=True)
    text = "\ufeff-- Café?\r\nSELECT sum(cost_usd) FROM daily_cost;\r\n-- the end"
    (home / "sql" / "My_total.sql").write_bytes(text.encode())
    assert history.query("my-total", Filters(since="2026-06-11")).rows == [(0.2,)]


@freeze_time("2026-06-11 03:00")
@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (Filters(since="today"), [4]),
        (Filters(since="yesterday", until="yesterday"), [1, 2]),
        (Filters(since="today", tz="America/Los_Angeles"), [1, 2, 4]),
        (Filters(until="2026-06-10", tz="Asia/Tokyo"), [1]),
        (Filters(since="4h1m"), [2, 4]),
        (Filters(since="2026-06-10T23:00", until="2026-06-11T01:00"), [2]),
        (Filters(since="2026-06-11 01:00+02:00"), [2, 4]),
    ],
)
def test_time_forms(session, history, filters, expected):
    for hours, dimes in ((0, 1), (13, 2), (15, 4)):
        session.reply(hours * 3600, dimes)
    assert history.sql("SELECT input_tokens / 10000 FROM turns ORDER BY at", (), filters).rows == [
        (dimes,) for dimes in expected
    ]


def test_filter_values_stay_text(claude, history):
    Transcript(claude, "/srv/it's").run_agent(0, 1, "x' OR '1")
    Transcript(claude).run_agent(0, 1)
    result = history.query("agent-runs", Filters(project="it's", agent="x' OR '1"))
    assert [row["at"] for row in result] == [stamp(0)]


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM turns",
        "DROP TABLE turns",
        "CREATE TEMP TABLE x (a)",
        "ATTACH '{}' AS other",
        "VACUUM INTO '{}'",
        "PRAGMA user_version = 9",
        "PRAGMA wal_checkpoint",
        "UPDATE sqlite_master SET sql = ''",
        "SELECT 1; DELETE FROM turns",
    ],
)
def test_sql_cannot_write(session, history, scratch, sql):
    session.reply(0)
    with pytest.raises(UsageError):
        history.sql(sql.format(scratch / "copy.db"))
    assert not (scratch / "copy.db").exists()
    assert history.sql("SELECT count(*) FROM turns").rows == [(1,)]


def test_caveats_name_only_what_applies(session, history):
    session.reply(0, 0, content=[{"type": "text", "text": "long " * 100}])
    session.reply(86400, model="local-llm")
    session.reply(2 * 86400)

    def caveats(day):
        return history.query("daily-cost", Filters(since=day, until=day)).caveats

    assert ["lower bound" in caveat for caveat in caveats("2026-06-10")] == [True]
    assert ["No price for local-llm" in caveat for caveat in caveats("2026-06-11")] == [True]
    assert caveats("2026-06-12") == []


def test_a_day_that_has_no_midnight(session, history):
    """In Santiago, 2026-09-05 23:59:59 is followed by 01:00 on the 6th, at 04:00 UTC."""
    for dimes, timestamp in ((1, "2026-09-06T03:59:59.000Z"), (2, "2026-09-06T04:00:00.000Z")):
        session.reply(0, dimes, timestamp=timestamp)
    rows = history.cost("day", Filters(since="2026-09-06", tz="America/Santiago")).rows
    assert [row[:3] for row in rows] == [("2026-09-06", 1, 0.2)]


def test_an_empty_result_names_an_unknown_agent(session, history):
    session.run_agent(0, 5)
    (caveat,) = history.query("agent-latency", Filters(agent="explore")).caveats
    assert caveat.endswith("Did you mean Explore?")


def test_threads_ask_in_different_zones_at_once(session, history):
    session.reply(13.5 * 3600)  # 23:30 UTC on 10 June
    history.ingest()
    both_inside = threading.Barrier(2, timeout=30)

    def ask(zone):
        with open_scope(history.home, Filters(tz=zone)) as scope:
            both_inside.wait()
            assert os.environ["TZ"] == "UTC"
            return scope.result(
                """SELECT day, datetime('2026-01-10 12:00', 'localtime', '+1 hour'),
                    strftime('%H:%M', '2026-07-01', 'utc') FROM daily_cost"""
            ).rows

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ask, ["Europe/Berlin", "America/St_Johns"])) == [
            [("2026-06-11", "2026-01-10 14:00:00", "22:00")],
            [("2026-06-10", "2026-01-10 09:30:00", "02:30")],
        ]
