"""Dimensions, sorting, column choice and the fit of tables."""

import json

import pytest
from builder import Transcript
from freezegun import freeze_time

from ccwatch import Filters, UsageError
from ccwatch.db.glossary import meaning
from ccwatch.query.dimensions import BY_FILTER
from ccwatch.render.cells import short_id


@pytest.fixture
def two_sessions(claude):
    old = Transcript(claude, version="2.1.9", entrypoint="cli", gitBranch="main")
    old.prompt(0)
    old.reply(1, 1)
    new = Transcript(claude, "/srv/blog", version="2.1.10", entrypoint="sdk-cli", gitBranch="fix")
    new.prompt(0, "<command-name>/review</command-name>")
    new.reply(1, 2, attributionSkill="pdf")
    new.reply(2, 4)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("client_version", {"2.1.9": 0.1, "2.1.10": 0.6}),
        ("entrypoint", {"cli": 0.1, "sdk-cli": 0.6}),
        ("branch", {"main": 0.1, "fix": 0.6}),
        ("command", {None: 0.1, "review": 0.6}),
        ("skill", {None: 0.5, "pdf": 0.2}),
    ],
)
def test_cost_by_a_dimension(two_sessions, history, name, expected):
    assert {row[name]: row["cost_usd"] for row in history.cost(name)} == pytest.approx(expected)


@pytest.mark.parametrize("name", BY_FILTER)
def test_a_filter_selects_its_row_of_cost_by(two_sessions, history, name):
    for row in history.cost(name):
        if value := row[BY_FILTER[name].column]:
            (day,) = history.query("daily-cost", Filters(**{name: value}))
            assert day["cost_usd"] == pytest.approx(row["cost_usd"])


def test_a_model_family(session, history):
    for model in ("claude-opus-4-5", "claude-3-opus-20240229", "claude-haiku-4-5", "my-opus"):
        session.reply(0, model=model)
    models = {row["model"] for row in history.cost("model", Filters(model="Opus"))}
    assert models == {"claude-opus-4-5", "claude-3-opus"}


def test_sorting_comes_before_the_limit(two_sessions, history, cli):
    def first(**options):
        return history.cost("version", Filters(columns="client_version", **options), limit=1).rows

    assert first(sort="client-version") == [("2.1.10",)]
    assert first(sort="cost", reverse=True) == first(reverse=True) == [("2.1.9",)]
    shown = cli("cost", "--by", "skill", "--sort", "skill", "--reverse", "--format", "json")
    assert [row["skill"] for row in json.loads(shown.stdout)] == ["pdf", None]


def test_status(history):
    sql = "SELECT 'ok' AS status, 1 AS n UNION ALL SELECT 'error', 2"
    assert history.sql(sql, (), Filters(status="error"), limit=1).rows == [("error", 2)]
    assert "There are: error, ok." in history.sql(sql, (), Filters(status="eror")).caveats[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cost", "--status", "ok"], "no status column"),
        (["cost", "--sort", "turn"], "Did you mean turns?"),
        (["cost", "--columns", ","], "names no column"),
        (["cost", "--since", "2026-13"], "cannot read the time"),
        (["query", "reconciliation", "--client-version", "1"], "filtered by --client-version"),
        (["quota"], "See: ccwatch --help"),
    ],
)
def test_errors(cli, arguments, message):
    assert message in cli(*arguments, exit_code=2).stderr


@freeze_time("2026-03-04 12:00")  # a Wednesday
@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("2026-02", "2026-02-01", "2026-03-01"),
        ("Monday", "2026-03-02", "2026-03-03"),
        ("wednesday", "2026-03-04", "2026-03-05"),
        ("last wednesday", "2026-02-25", "2026-02-26"),
        ("last week", "2026-02-23", "2026-03-02"),
        ("this month", "2026-03-01", "2026-04-01"),
        ("last month", "2026-02-01", "2026-03-01"),
    ],
)
def test_named_periods(text, start, end):
    assert [str(each.date()) for each in Filters(since=text, until=text).period()] == [start, end]


def test_filters_from_strings():
    filters = Filters.from_strings({"client-version": "2.1.9", "since": "7d", "agent": ""})
    assert filters == Filters(client_version="2.1.9", since="7d")
    assert filters.describe() == "client version 2.1.9, since 7d"
    for values, message in (({"brnch": "x"}, "mean branch"), ({"since": "soon"}, "cannot read")):
        with pytest.raises(UsageError, match=message):
            Filters.from_strings(values)


def test_a_narrow_table_keeps_the_cost_and_short_ids(session, cli):
    session.run_agent(0, 72, dimes=42)
    (run,) = json.loads(cli("query", "agent-runs", "--format", "json").stdout)
    assert run["session_id"] == session.id
    table = cli("query", "agent-runs", env={"COLUMNS": "80"}).stdout
    assert max(map(len, table.splitlines())) <= 80
    assert {"$4.20", session.id[:8], run["tool_use_id"][:14]} <= set(table.split())
    assert f" {session.id[:8]} " in cli("query", "agent-runs", "--format", "markdown").stdout


def test_a_short_bedrock_id_keeps_what_tells_it_apart():
    assert short_id("tool_use_id", "toolu_bdrk_01ABCDEFGHIJ") == "toolu_bdrk_01ABCDEF"


def test_help_explains_every_column(history, cli):
    for query in history.queries():
        assert not [c for c in history.query(query.name).columns if not meaning(query.name, c)]
    assert "The median time" in cli("query", "agent-latency", "--help").stdout
    assert "--sort" in cli("query", "-h").stdout


def test_ccusage_command_names(session, cli):
    session.reply(0)
    result = cli("monthly", "--json")
    assert json.loads(result.stdout)[0]["month"] == "2026-06"
    assert "ccwatch cost --by month" in result.stderr
