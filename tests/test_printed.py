"""The output of `claude -p`, alone and beside its transcript. A dime is 10,000 + 2,000 tokens."""

import json
import sqlite3
from contextlib import closing
from itertools import permutations

import pytest
from builder import OPUS, Transcript, new_uuid, stamp
from machines import Machine
from support import count, select

from ccwatch import History
from ccwatch.ingest import spool

SECRET = "zanzibar"


def usage(dimes):
    return {
        OPUS: {"inputTokens": 10_000 * dimes, "outputTokens": 2_000 * dimes, "costUSD": dimes / 10}
    }


def result(session, at, dimes, total=None, index=0, seconds=9):
    return {
        "type": "result",
        "result": SECRET,
        "session_id": session.id,
        "uuid": new_uuid(),
        "duration_ms": seconds * 1000,
        "total_cost_usd": (total or dimes) / 10,
        "modelUsage": usage(total or dimes),
        "model_usage_since_last_result": usage(dimes),
        "result_index": index,
        "written_at": stamp(at),
    }


def printed(session, at, *rows):
    """Return the rows as the client prints them: with a placeholder for the output count."""
    common = {"session_id": session.id}
    init = {"type": "system", "subtype": "init", "cwd": session.common["cwd"]}
    records = [init | common | {"written_at": stamp(at)}]
    for row in json.loads(json.dumps(rows)):
        if row["type"] == "assistant":
            row["message"]["usage"]["output_tokens"] = 2
        records.append(
            common | {name: row[name] for name in ("type", "message", "uuid", "timestamp")}
        )
        if "agentId" in row:
            records[-1] |= {"agent_id": row["agentId"], "parent_tool_use_id": "toolu_1"}
    return records


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def save(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(lines(records))
    return path


def spend(home):
    query = "SELECT round(sum(cost_usd), 6), round(total(undercount_usd), 6) FROM spend_totals"
    return select(home, query)[0]


@pytest.fixture
def run(scratch):
    """Five dimes: two main turns, an agent's turn, its unprinted answer, and one with no row."""
    session = Transcript(scratch / "runner")
    session.prompt(0, SECRET)
    call = session.call(1, "Agent", {"subagent_type": "Explore", "prompt": SECRET})
    agent = session.agent()
    agent.prompt(2, SECRET)
    agent.reply(3)
    agent.reply(4)
    session.result(5, call, SECRET, toolUseResult={"agentId": agent.agent_id})
    session.reply(6, content=[{"type": "text", "text": SECRET * 100}])
    session.total(started=0, dimes=5)
    rows = session.rows[1], *agent.rows[:2], *session.rows[2:4]
    session.records = [*printed(session, 0, *rows), result(session, 7, 5, seconds=7)]
    session.output = save(scratch / "out" / "run.jsonl", session.records)
    return session


FORMS = {
    "stream": lambda records: lines(records).encode(),
    "result": lambda records: json.dumps(records[-1]).encode(),
    "array": lambda records: json.dumps(records, indent=2).encode(),
    "powershell": lambda records: lines(records).replace("\n", "\r\n").encode("utf-16"),
    "log": lambda records: (
        "Warning: slow\n" + lines(records).replace('{"type": "res', '1 {"type": "res')
    ).encode(),
    "twice": lambda records: lines(records * 2).encode(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("way", ["file", "folder", "pipe"])
def test_alone_it_gives_the_whole_cost_and_no_text(run, form, way, scratch, home, cli):
    path = scratch / "artifacts" / "output.json"
    save(path.with_name("package.json"), [{"name": "shop"}])
    path.write_bytes(FORMS[form](run.records))
    for _ in range(2):
        argument = {"file": path, "folder": path.parent, "pipe": "-"}[way]
        assert "Skipped" not in cli("ingest", argument, input=path.read_bytes()).output
        assert spend(home) == (0.5, 0)
    assert select(home, "SELECT session_id FROM sessions") == [(run.id,)]
    assert not any(
        SECRET.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file()
    )


def test_any_order_gives_the_transcripts_rows(run, scratch):
    def rows(home):
        names = ("turns", "tool_calls", "agent_invocations", "unlogged_spend", "reconciliation")
        return [sorted(select(home, f"SELECT * FROM {name}"), key=str) for name in names]

    History(scratch / "alone").ingest(run.claude)
    only_result = save(scratch / "result.json", run.records[-1:])
    for number, order in enumerate(permutations([run.claude, run.output, only_result])):
        for path in order:
            History(scratch / str(number)).ingest(path)
        assert rows(scratch / str(number)) == rows(scratch / "alone")
    assert spend(scratch / "alone") == (0.5, 0)


def test_it_is_read_under_projects_as_it_grows(run, claude, home, history):
    path = claude / "projects" / "ci" / f"{run.id}.jsonl"
    save(path, run.records[:-1])
    history.ingest()
    cost_usd, undercount_usd = spend(home)
    assert cost_usd == pytest.approx(0.15015)
    assert undercount_usd > 0
    save(path, run.records)
    history.ingest()
    assert spend(home) == (0.5, 0)


@pytest.mark.parametrize("first_is_transcript", [False, True])
@pytest.mark.parametrize("with_rows", [False, True])
def test_a_resumed_run_adds_only_its_own_cost(
    run, scratch, history, home, first_is_transcript, with_rows
):
    history.ingest(run.claude if first_is_transcript else run.output)
    reply = run.reply(101)
    records = [*printed(run, 100, reply) * with_rows, result(run, 102, 2, total=7)]
    history.ingest(save(scratch / "second.jsonl", records))
    assert spend(home) == (0.7, 0)
    run.total(started=0, dimes=7)
    history.ingest(run.claude)
    assert spend(home) == (0.7, 0)


def test_a_later_result_alone_counts_its_running_total(run, scratch, history, home):
    last = result(run, 20, 1, total=6, index=1)
    history.ingest(save(scratch / "last.json", [last]))
    assert spend(home) == (0.6, 0)
    history.ingest(run.output)
    assert spend(home) == (0.6, 0)
    history.ingest(save(scratch / "all.jsonl", [*run.records, last]))
    assert spend(home) == (0.6, 0)


def test_an_older_clients_result_joins_a_transcript_without_totals(session, scratch, history, home):
    session.reply(1)
    old = result(session, 2, 3)
    for name in ("written_at", "model_usage_since_last_result", "result_index"):
        del old[name]
    history.ingest(save(scratch / "old.json", [old]), session.claude)
    assert spend(home) == (0.3, 0)


@pytest.mark.parametrize(
    "text",
    [
        b"The tests pass.\n",
        b'{"name": "shop"}',
        b'{"type": "user", "name": "Ada"}\n',
        b'{"session_id": "a", "hook_event_name": "Stop"}\n',
        b'{"display": "hello", "sessionId": "a"}\n',
        "a,b\n".encode("utf-16"),
    ],
)
def test_another_format_is_refused_by_name(text, scratch, home, cli):
    path = scratch / "logs" / "other.jsonl"
    path.parent.mkdir()
    path.write_bytes(text)
    assert "other.jsonl: the whole file" in cli("ingest", path.parent).output
    assert "other.jsonl is not a Claude" in cli("ingest", path, exit_code=2).output
    assert "standard input is not a" in cli("ingest", "-", input=text, exit_code=2).output
    assert count(home, "sessions") == 0


def test_a_cut_array_keeps_its_whole_records_and_says_so(run, scratch, home, cli):
    (scratch / "cut.json").write_text(json.dumps(run.records, indent=2)[:-50])
    assert "1 line damaged" in cli("ingest", scratch / "cut.json").output
    assert count(home, "turns") == 3


@pytest.mark.parametrize(("length", "reason"), [(0, "is empty"), (100, "cut off")])
def test_the_output_of_a_failed_run_is_an_error(run, scratch, cli, length, reason):
    (scratch / "failed.json").write_text(json.dumps(run.records[-1])[:length])
    assert reason in cli("ingest", scratch / "failed.json", exit_code=2).output


def test_a_transcript_can_be_piped(run, home, cli):
    cli("ingest", "-", input=run.path.read_bytes())
    assert spend(home) == (0.5, 0)


def test_merge_joins_it_to_another_machines_transcript(run, scratch):
    runner, laptop, lead = (Machine(scratch, name) for name in ("ci", "laptop", "lead"))
    runner.run("ingest", run.output)
    laptop.copy(run)
    for database in (runner.database, laptop.ingested()):
        lead.run("db", "merge", database)
        assert spend(lead.home) == (0.5, 0)
    assert lead.select("SELECT count(*), min(output_tokens) FROM turns") == [(4, 2000)]
    assert "No transcripts" not in lead.run("cost")


@pytest.mark.parametrize("how", ["forget", "exclude"])
def test_hidden_work_stays_out(run, how, configure, home, cli):
    if how == "forget":
        cli("ingest", run.output)
        cli("db", "forget", "--session", run.id, "--yes")
    else:
        configure('exclude = ["/home/dev/shop"]')
    cli("ingest", run.output)
    cli("ingest", "-", input=run.output.read_bytes())
    for table in (
        "sessions",
        "turns",
        "tool_calls",
        "client_totals",
        "client_usage",
        "unlogged_spend",
    ):
        assert count(home, table) == 0


def as_read_by_an_older_parser(home):
    with closing(sqlite3.connect(home / "ccwatch.db")) as db, db:
        for table in ("turns", "tool_calls", "files"):
            db.execute(f"UPDATE {table} SET parser_version = 1")
        db.execute("UPDATE settings SET value = '1' WHERE name = 'parser_version'")


def test_a_newer_parser_does_not_replace_an_expired_transcript(run, history, home):
    history.ingest(run.path)
    as_read_by_an_older_parser(home)
    history.ingest(run.output)
    assert (
        select(home, "SELECT output_tokens FROM turns WHERE agent_type = 'main'") == [(2000,)] * 2
    )


def test_a_newer_parser_keeps_a_piped_run(run, history, home, cli):
    history.ingest(run.claude)
    cli("ingest", "-", input=lines([result(run, 102, 2, total=7)]))
    as_read_by_an_older_parser(home)
    history.ingest()
    assert spend(home) == (0.7, 0)


def test_sessions_that_only_hooks_saw_are_counted(run, history, home):
    def caveats():
        return [text for text in history.cost("day").caveats if "hook events" in text]

    assert caveats() == []
    spool.put(history.home, "Stop", json.dumps({"session_id": run.id}))
    spool.put(history.home, "SessionEnd", json.dumps({"session_id": new_uuid()}))
    assert "leaves out 1 session with" in caveats()[0]
    history.ingest(run.output)
    assert caveats() == []
