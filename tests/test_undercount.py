"""The estimate of output that was never counted, and the caveats about cost."""

import gzip
import json
import sqlite3
from contextlib import closing

import duckdb
import pytest
from freezegun import freeze_time
from machines import Machine
from support import REPOSITORY

from ccwatch import Filters, History

DAY = 86400
EVERYTHING = Filters()
OPUS_4_6 = "claude-opus-4-6"
#: With its quotes, 31,000 bytes: 10,000 tokens at 3.1 bytes each, or $0.25.
ESSAY = [{"type": "text", "text": "x" * 30_998}]


def uncounted(transcript, at, model=OPUS_4_6, content=ESSAY, **fields):
    """Recorded as $0.05 of input and no output."""
    return transcript.reply(at, 1, model, content=content, usage={"output_tokens": 0}, **fields)


def missing(history, by="day", filters=EVERYTHING):
    return [row["undercount_usd"] for row in history.cost(by, filters)]


def test_it_is_beside_the_recorded_cost_in_every_cost_query(session, history):
    session.prompt(0)
    uncounted(session, 1)
    session.reply(2, model=OPUS_4_6)
    names = (
        "cost-by-cwd cost-by-model cost-by-project cost-by-session daily-cost weekly-cost limits"
    )
    ragged = Filters(since="2026-06-10T10:00:01")
    for result in (*map(history.query, names.split()), history.cost("prompt", ragged)):
        (row,) = result
        assert (row["cost_usd"], row["undercount_usd"]) == pytest.approx((0.15, 0.25))
        amount = "167%" if "resets_at" in row else "$0.25 (167%)"
        assert f"about {amount} more" in result.caveats[0]
    assert missing(history, filters=ragged) == pytest.approx([0.25])


def test_a_late_final_count_ends_the_estimate(session, history):
    row = uncounted(session, 1)
    assert missing(history) == pytest.approx([0.25])
    session.reply(2, 1, OPUS_4_6, id=row["message"]["id"], usage={"output_tokens": 9000})
    assert missing(history) == [0]


@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        ("claude-sonnet-4", 10_000),
        ("claude-3-opus", 10_000),
        ("claude-opus-4-7", 12_917),
        ("claude-sonnet-5", 12_917),
    ],
)
def test_newer_models_need_more_tokens(session, history, configure, model, tokens):
    configure(f'[[prices]]\nmodel = "{model}"\noutput = 1\n')
    uncounted(session, 1, model)
    assert missing(history) == pytest.approx([tokens / 1e6])


def test_thinking_without_text_is_estimated_from_its_time(session, history):
    for day, seconds in enumerate((100, 5 * 3600)):
        session.prompt(day * DAY)
        uncounted(session, day * DAY + seconds, content=[{"type": "thinking", "thinking": ""}])
    assert missing(history) == pytest.approx([6000 * 25e-6, 720 * 25e-6])


def test_it_is_unknown_until_the_model_has_a_price(session, history, configure):
    uncounted(session, 1, "local-llm")
    assert missing(history) == [None]
    rates = "input = 1\noutput = 2\ncache_write_5m = 0\ncache_write_1h = 0\ncache_read = 0"
    configure(f'[[prices]]\nmodel = "local-llm"\n{rates}')
    assert missing(history) == pytest.approx([0.02])


@pytest.mark.parametrize("is_read_in_steps", [False, True])
def test_what_a_total_covers_is_not_estimated_too(session, history, is_read_in_steps):
    step = history.ingest if is_read_in_steps else lambda: None
    agent = session.agent()
    agent.prompt(0)
    uncounted(agent, 1, "claude-opus-4-8")
    uncounted(agent, DAY + 1)  # after the resume, and so after the total
    uncounted(agent, DAY + 2, "claude-opus-4-8")
    step()
    session.prompt(2)
    session.total(started=0, dimes=6)
    step()
    session.prompt(DAY)
    assert missing(history) == pytest.approx([0, 0.25 + 12_917 * 25e-6])
    assert [row["unlogged_usd"] for row in history.cost("day")] == pytest.approx([0.55, 0])


def test_a_format_1_database_gets_the_column_without_its_transcripts(scratch):
    (scratch / "old").mkdir()
    packed = (REPOSITORY / "tests" / "formats" / "1.db.gz").read_bytes()
    (scratch / "old" / "ccwatch.db").write_bytes(gzip.decompress(packed))
    with closing(sqlite3.connect(scratch / "old" / "ccwatch.db")) as db, db:
        db.execute(
            f"""UPDATE turns SET model = '{OPUS_4_6}', output_tokens = 0, output_bytes = 31000
            WHERE id = (SELECT min(id) FROM turns WHERE cost_usd AND NOT thinking_blocks
                AND id NOT IN (SELECT turn_id FROM tool_calls))"""
        )
    assert missing(History(scratch / "old"), "") == pytest.approx([0.25])


def test_an_export_takes_the_machine_that_saw_the_final_count(scratch):
    early, late = Machine(scratch, "early"), Machine(scratch, "late")
    session = early.session()
    uncounted(session, 1)
    row = uncounted(session, DAY)
    early.run("db", "export", scratch / "tree")
    session.reply(DAY, 1, OPUS_4_6, id=row["message"]["id"], usage={"output_tokens": 9000})
    late.copy(session)
    late.run("db", "export", scratch / "tree")
    with duckdb.connect() as db:
        db.execute(late.run("query", "daily-cost", "--show-sql", "--dialect", "duckdb"))
        column = [name for name, *_ in db.description].index("undercount_usd")
        assert [day[column] for day in db.fetchall()] == pytest.approx([0.25, 0])


def test_the_caveat_is_about_the_rows_shown(session, history):
    session.reply(0, dimes=100)
    session.run_agent(1, 5, "counted")
    call = session.call(DAY, "Agent", {"subagent_type": "writer"})
    agent = session.agent()
    agent.prompt(DAY)
    uncounted(agent, DAY + 1)
    session.result(DAY + 2, call, toolUseResult={"agentId": agent.agent_id})
    session.reply(2 * DAY, model="local-llm")

    def said(result):
        return [caveat.partition(" more")[0].partition(",")[0] for caveat in result.caveats]

    bound, no_price = "Cost is a lower bound: about ", "No price for local-llm"
    assert said(history.query("daily-cost")) == [no_price, f"{bound}$0.25 (2%)"]
    assert said(history.query("daily-cost", limit=1)) == []
    assert said(history.query("agent-runs", limit=1)) == [f"{bound}$0.25 (500%)"]
    assert said(history.sql("SELECT * FROM agent_runs WHERE agent_type = 'counted'")) == []
    assert said(history.sql("SELECT * FROM agent_latency WHERE agent_type = 'counted'")) == []
    assert said(history.sql("SELECT day, cost_usd FROM daily_cost WHERE day = '2026-06-11'")) == [
        f"{bound}$0.25 (167%)"
    ]
    assert said(history.sql("SELECT count(*) FROM turns")) == []
    session.reply(3 * DAY, dimes=200)
    assert said(history.query("daily-cost")) == [no_price]  # now under 1%


@pytest.mark.parametrize("command", ["report --week this", "why", "top --once"])
@freeze_time("2026-06-10 10:05")
def test_it_is_shown_beside_a_total(session, cli, command):
    uncounted(session, 1)
    assert "$0.05  about $0.25 more not recorded" in cli(*command.split()).stdout
    session.reply(2, dimes=300)
    assert "not recorded" not in cli(*command.split()).output


@freeze_time("2026-06-10 10:05")
def test_top_and_budgets_do_not_show_unpriced_use_as_zero(session, cli, configure):
    configure("[budget]\ndaily = 1")
    session.reply(1, model="local-llm")
    shown = cli("top", "--once").stdout
    assert "$0.00" not in shown and "unpriced this week" in shown

    def budget(exit_code=0):
        (row,) = json.loads(cli("budget", "--format", "json", exit_code=exit_code).stdout)
        return row["cost_usd"], row["used_rate"], row["status"]

    assert budget() == (None, None, "unknown")
    session.reply(2, dimes=5)
    assert budget() == (0.5, 0.5, "unknown")
    assert "$0.50 + unpriced" in cli("top", "--once").stdout
    session.reply(3, dimes=15)
    assert budget(exit_code=1) == (2, 2, "over")


@freeze_time("2026-06-10 10:05")
def test_the_overview_and_tables_show_it_unless_it_is_negligible(session, cli):
    uncounted(session, 1)
    assert "$0.05  1 turn, about $0.25 more not recorded" in cli().stdout
    assert "undercount" in cli("cost").stdout
    session.reply(2, dimes=300)
    assert "not recorded" not in cli().output and "undercount" not in cli("cost").stdout
    assert "undercount_usd" in cli("cost", "--format", "csv").stdout
