"""The user, ticket and pull request dimensions."""

import gzip
import json
import re

import duckdb
import pytest
from builder import Transcript, new_uuid, stamp
from support import REPOSITORY

from ccwatch import Filters, History


def by(history, name, **filters):
    rows = history.cost([name], Filters(**filters))
    return {row[name]: round(row["cost_usd"] * 10) for row in rows}


def link(session, at, number):
    row = {"type": "pr-link", "sessionId": session.common["sessionId"], "timestamp": stamp(at)}
    session.append(row | {"prNumber": number, "prRepository": "acme/shop"})


@pytest.fixture
def colleague(scratch):
    """Another machine's history, with $0.30 of work by Bodil."""
    home = scratch / "other"
    home.mkdir()
    (home / "config.toml").write_text('user = "bodil"\nmachine = "desk"')
    session = Transcript(scratch / "other-claude", gitBranch="fix/OPS-7-login")
    session.reply(1, dimes=3)
    link(session, 2, 41)
    History(home).ingest(scratch / "other-claude")
    return home


def test_the_user_is_the_first_login_name_until_one_is_configured(
    session, history, configure, monkeypatch
):
    session.reply(1)
    monkeypatch.setenv("LOGNAME", "ana")
    assert by(history, "user") == {"ana": 1}
    monkeypatch.setenv("LOGNAME", "root")
    configure('machine = "laptop"')
    assert by(history, "user") == {"ana": 1}
    configure('user = "Ana B"')
    assert by(history, "user") == {"Ana B": 1}


def test_tickets_follow_the_pattern(claude, history, configure):
    for dimes, branch in enumerate(["feature/ABC-123-cart", "ana/eng-9-tax", "release-2"], 1):
        Transcript(claude, gitBranch=branch).reply(1, dimes=dimes)
    assert by(history, "ticket") == {"ABC-123": 1, None: 5}
    configure("ticket = '/(eng-[0-9]+)'")
    assert by(history, "ticket") == {"eng-9": 2, None: 4}
    assert by(history, "ticket", ticket="eng-9") == {"eng-9": 2}


def test_links_divide_a_session_and_the_rows_add_up(session, claude, history):
    session.reply(1, dimes=1)
    link(session, 2, 7)
    session.reply(3, dimes=2)
    link(session, 4, 17)
    link(session, 4, 18)
    session.reply(5, dimes=4)
    Transcript(claude).reply(1, dimes=8)
    assert by(history, "pr") == {"acme/shop#7": 1, "acme/shop#17": 6, None: 8}
    for typed in ("7", "#7", "acme/shop#7", "https://github.com/acme/shop/pull/7"):
        assert by(history, "pr", pr=typed) == {"acme/shop#7": 1}
    assert sum(by(history, "model", pr="17").values()) == 6


def test_merge_and_export_keep_all_three(
    session, history, configure, colleague, cli, scratch, home
):
    configure('user = "ana"')
    session.reply(1)
    history.merge(colleague)
    assert by(history, "user") == {"ana": 1, "bodil": 3}
    assert by(history, "ticket", user="bodil") == {"OPS-7": 3}
    query = "SELECT user, ticket, pr FROM '{}/spend/*/*/*.parquet' WHERE machine = 'desk'"
    cli("db", "export", scratch / "plain")
    plain = duckdb.sql(query.format(scratch / "plain")).fetchall()
    assert plain == [("bodil", "OPS-7", "acme/shop#41")]
    sql = cli("query", "weekly-cost", "--show-sql", "--dialect", "duckdb").stdout
    with duckdb.connect() as engine:
        engine.execute(sql).fetchall()
        assert (
            engine.sql("SELECT user, ticket, pr FROM spend WHERE pr NOT NULL").fetchall() == plain
        )
    cli("db", "export", "--pseudonyms", scratch / "hidden")
    (hidden,) = duckdb.sql(query.format(scratch / "hidden")).fetchall()
    assert all(hidden)
    assert not set(hidden) & set(plain[0])


def test_a_forgotten_user_leaves_no_trace(session, history, configure, colleague, cli, home):
    configure('user = "ana"')
    session.reply(1)
    history.merge(colleague)
    cli("db", "backup")
    assert "Did you mean bodil" in cli("db", "forget", "--user", "bodl", exit_code=2).stderr
    assert "1 turn in 1 session" in cli("db", "forget", "--user", "bodil", "--yes").stdout
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert not [name for name in (b"bodil", b"OPS-7", b"acme/shop") if name in stored]
    history.merge(colleague)
    assert by(history, "user") == {"ana": 1}
    assert history.sql("SELECT user FROM roots").rows == [("ana",)]


@pytest.mark.parametrize("command", ["report", "why"])
def test_reports_have_a_section_by_user_only_with_several(
    command, session, history, colleague, cli
):
    session.reply(1)
    day = stamp(1)[:10]
    arguments = (command, "--since", day, "--until", day)
    assert "By user" not in cli(*arguments).stdout
    history.merge(colleague)
    assert re.search(r"By user.*\n(.*\n){1,4}\s*bodil +\$0.30", cli(*arguments).stdout)


def test_format_1_gets_a_user_only_for_its_own_work(history, configure, scratch):
    old = scratch / "old"
    old.mkdir()
    fixture = REPOSITORY / "tests" / "formats" / "1.db.gz"
    (old / "ccwatch.db").write_bytes(gzip.decompress(fixture.read_bytes()))
    configure('user = "ana"\nmachine = "accounts"')
    history.merge(old)
    assert set(by(history, "user")) == {None}
    (old / "config.toml").write_text('user = "bodil"')
    owners = """SELECT DISTINCT machine = (SELECT value FROM settings WHERE name = 'machine'), user
        FROM roots"""
    assert set(History(old).sql(owners).rows) - {(0, None)} == {(1, "bodil")}
    history.merge(old)
    assert set(by(history, "user")) - {None} == {"bodil"}


def test_a_run_keeps_its_user_in_a_shared_root_and_through_sync(
    session, claude, history, configure, cli, scratch
):
    shared = f'sync_dir = "{scratch}/shared"'
    (scratch / "shared").mkdir()
    configure(f'user = "ana"\n{shared}')
    session.reply(1)
    read_before = Transcript(claude)
    read_before.reply(1, dimes=2)
    assert by(history, "user") == {"ana": 3}
    new, piped = Transcript(claude), Transcript(scratch / "runner")
    new.reply(1, dimes=4)
    piped.reply(1, dimes=8)
    cli("ingest", "--user", "bot", read_before.path, new.path, "-", input=piped.path.read_bytes())
    configure(f'user = "ana b"\n{shared}')
    assert by(history, "user") == {"ana b": 1, "bot": 14}
    cli("db", "sync")
    lead = History(scratch / "lead", auto_ingest=False)
    lead.merge(*(scratch / "shared").glob("*.db"))
    assert by(lead, "user") == {"ana b": 1, "bot": 14}
    assert "needs a PATH" in cli("ingest", "--user", "bot", exit_code=2).stderr
    assert "not empty" in cli("ingest", "--user", "", new.path, exit_code=2).stderr
    cli("db", "forget", "--user", "bot", "--yes")
    assert by(history, "user") == {"ana b": 1}


def test_printed_output_that_was_read_before_takes_the_user(history, cli, scratch):
    usage = {"input_tokens": 20_000, "output_tokens": 0}
    message = {"id": "msg_1", "model": "claude-opus-5", "content": [], "usage": usage}
    rows = [
        {"type": "system", "subtype": "init", "cwd": "/srv/shop"},
        {"type": "assistant", "message": message, "parent_tool_use_id": None},
    ]
    common = {"session_id": new_uuid(), "timestamp": stamp(1)}
    run = scratch / "run.jsonl"
    run.write_text("".join(json.dumps(row | common | {"uuid": new_uuid()}) + "\n" for row in rows))
    cli("ingest", run)
    cli("ingest", "--user", "bot", run)
    assert by(history, "user") == {"bot": 1}
