import csv
import io
import json
import subprocess
import sys

import pytest
from builder import Transcript
from freezegun import freeze_time
from rich.cells import cell_len

from ccwatch.errors import UsageError
from ccwatch.render import cells

UNSAFE_TEXT = "=1+1 \x1b[31m<b>[red](x)|\u202e"


def test_one_command_is_enough_on_a_new_machine(session, cli):
    session.run_agent(0, 72, dimes=42)
    first, second = cli("query", "agent-latency"), cli("query", "agent-latency")
    assert first.stdout.splitlines()[2].split("  ")[0] == "Explore"
    assert "1m 12s" in first.stdout and "$4.20" in first.stdout
    assert "ccwatch install" in first.stderr
    assert second.stderr == ""


def test_no_ingest_answers_from_what_is_stored(session, cli):
    session.reply(0)
    assert cli("ingest").stdout.startswith("Added 1 turn and 0 prompts from 1 file")
    assert cli("ingest").stdout == "Nothing new in 1 file.\n"
    session.reply(1)
    count = ("sql", "SELECT count(*) AS n FROM turns", "--format", "json")
    assert json.loads(cli(*count, "--no-ingest").stdout) == [{"n": 1}]
    assert json.loads(cli("--no-ingest", *count).stdout) == [{"n": 1}]
    assert json.loads(cli(*count).stdout) == [{"n": 2}]


def test_without_transcripts_it_says_where_it_looked(cli, claude):
    result = cli("query", "agent-latency", "--format", "json")
    assert json.loads(result.stdout) == []
    assert f"{claude}/projects" in result.stderr and "ccwatch demo" in result.stderr


def test_a_config_folder_is_remembered_and_a_single_file_is_not(cli, scratch, history):
    whole, single = Transcript(scratch / "work"), Transcript(scratch / "other")
    whole.reply(0)
    single.reply(0)
    cli("ingest", scratch / "work", single.path)
    whole.reply(1)
    single.reply(1)
    assert {row["account"]: row["turns"] for row in history.cost("account")} == {
        str(scratch / "work"): 2,
        str(scratch / "other"): 1,
    }


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["query", "agent-latncy"], "Did you mean agent-latency?"),
        (["agent-latency"], "Did you mean query agent-latency?"),
        (["cost", "--by", "day,projet"], "Did you mean project?"),
        (["cost", "--since", "2026-02-30"], "'2026-02-30'"),
        (["cost", "--since", "01/02/2026"], "'01/02/2026'"),
        (["cost", "--since", "99999999999d"], "'99999999999d'"),
        (["cost", "--since", "today", "--until", "yesterday"], "is not after"),
        (["cost", "--tz", "Europe/Berln"], "Did you mean Europe/Berlin?"),
        (["cost", "--tz", "../../etc/passwd"], "unknown time zone"),
        (["cost", "--session", "zz"], "no session starts with 'zz'"),
        (["sql", "SELECT nope FROM turns"], "no such column: nope"),
        (["sql", "DELETE FROM turns"], "may only read"),
        (["sql", ""], "holds no query"),
        (["db", "schema", "turn"], "Did you mean turns?"),
        (["ingest", "/no/such"], "/no/such"),
        (["demo", "install"], "leave out `demo`"),
    ],
)
def test_wrong_usage_gets_one_line_and_exit_code_2(cli, arguments, named):
    (line,) = cli(*arguments, exit_code=2).stderr.splitlines()
    assert named in line


def test_text_stays_text_in_every_format(session, cli):
    session.run_agent(0, 1, UNSAFE_TEXT)
    shown = {
        format: cli("query", "agent-latency", "--format", format).stdout
        for format in ("table", "json", "jsonl", "csv", "markdown")
    }
    assert not any("\x1b" in text or "\u202e" in text for text in shown.values())
    assert json.loads(shown["json"]) == [json.loads(shown["jsonl"])]
    assert json.loads(shown["jsonl"])["agent_type"] == UNSAFE_TEXT
    assert next(csv.DictReader(io.StringIO(shown["csv"])))["agent_type"].startswith("'=1+1")
    assert r"\<b\>\[red\](x)\|" in shown["markdown"]
    assert r"\x1b[31m<b>[red](x)" in shown["table"]


def test_json_survives_any_sql_value(cli):
    result = cli("sql", "SELECT 1 AS a, 2 AS a, x'ff' AS b, 1e999 AS c", "--format", "json")
    assert json.loads(result.stdout) == [{"a": 1, "a_2": 2, "b": "ff", "c": None}]


@pytest.mark.parametrize("width", [50, 80, 160])
def test_tables_fit_the_terminal_and_keep_the_money(claude, cli, width):
    Transcript(claude, "/srv/" + "在庫" * 40 + "/end").reply(0, dimes=12)
    Transcript(claude).reply(0)
    lines = cli("query", "cost-by-cwd", env={"COLUMNS": str(width)}).stdout.splitlines()
    assert max(map(cell_len, lines)) <= width
    assert any("/end" in line and "$1.20" in line for line in lines)
    assert lines[-1].split()[:3] == ["Total", "2", "$1.30"]


@pytest.mark.parametrize(
    ("column", "value", "text"),
    [
        ("a_ms", 999.6, "1.0s"),
        ("a_ms", 59_990, "1m 00s"),
        ("a_ms", 3_599_900, "1h 00m"),
        ("a_usd", 1234.5, "$1,234.50"),
        ("a_usd", 0.004, "$0.004"),
        ("a_usd", 0.00001, "<$0.001"),
        ("a_usd", None, "-"),
        ("a_tokens", 999_990, "1.0M"),
        ("a_rate", 0.125, "12.5%"),
    ],
)
def test_cells(column, value, text):
    assert cells.formatter(column)(value) == text


@freeze_time("2026-06-11 12:00")
def test_at_a_glance(session, cli):
    for days, dimes in ((-5, 4), (0, 1), (1, 2)):
        session.reply(days * 86400, dimes)
    assert [line.split() for line in cli().stdout.splitlines()[:3]] == [
        ["Today", "$0.20", "1", "turn"],
        ["This", "week", "$0.30", "2", "turns"],
        ["Last", "week", "$0.40", "1", "turn"],
    ]


@pytest.mark.parametrize("command", [[], ["report"]], ids=str)
def test_a_period_without_turns_points_to_the_last_one(command, session, cli):
    session.reply(0)
    with freeze_time("2026-09-01"):
        assert "ccwatch report --week 2026-06-10" in cli(*command).output


def test_the_demo_leaves_the_users_data_alone(start, home):
    stdout, _ = start("demo", "query", "agent-latency", "--format", "json").communicate()
    assert {row["agent_type"] for row in json.loads(stdout)} >= {"Explore", "reviewer"}
    assert not home.exists()


def test_completion_offers_queries_and_projects(session, cli):
    session.reply(0)
    cli("ingest")

    def offered(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return cli(env={"_CCWATCH_COMPLETE": "bash_complete", **words}).stdout.split()

    assert offered("ccwatch query agent-la") == ["plain,agent-latency"]
    assert offered("ccwatch cost --project s") == ["plain,shop"]
    assert "_ccwatch_completion" in cli("completion", "bash").stdout


def test_a_closed_pipe_ends_quietly(start):
    process = start(
        "sql", "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 99999) SELECT i FROM n"
    )
    process.stdout.close()
    assert process.stderr.read() == ""


def test_an_answer_with_nothing_new_imports_nothing_heavy(session, cli):
    session.reply(0)
    cli("ingest")
    command = [sys.executable, "-X", "importtime", "-m", "ccwatch", "query", "daily-cost"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imports
    assert not [name for name in ("msgspec", "sqlite_utils", "rich", "watchdog") if name in imports]


def test_a_top_level_config_key_inside_a_table_is_refused(configure, cli):
    configure('[accounts]\nwork = "/w"\nsync_dir = "/sync"')
    assert "`sync_dir` is under [accounts]" in cli("cost", exit_code=1).stderr


@pytest.mark.parametrize("group", ["profile", "context"])
def test_a_group_takes_a_session_but_not_a_mistyped_command(session, cli, group):
    session.reply(0)
    assert session.id[:8] in cli(group, session.id[:8], "--tz", "Asia/Tokyo").stdout
    assert "No such command 'comprae'" in cli(group, "comprae", exit_code=2).stderr


def test_closed_stdout_is_an_error_and_closed_stderr_is_not(session):
    session.reply(0)

    def run(redirection):
        command = ["/bin/sh", "-c", f'"$0" -m ccwatch cost {redirection}', sys.executable]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    done = run(">&-")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "standard output is closed" in line
    done = run("2>&-")
    assert done.returncode == 0 and "$0.10" in done.stdout


@pytest.mark.parametrize("limit", [-1, 1.5, "3", 2**63])
def test_the_api_refuses_a_wrong_limit(history, limit):
    with pytest.raises(UsageError, match="limit must be"):
        history.cost(limit=limit)


def test_the_api_refuses_a_wrong_unit(history):
    with pytest.raises(UsageError, match="'week' or 'month', not 'year'"):
        history.report(unit="year")
