import os
import shutil
import sqlite3
from contextlib import closing
from itertools import permutations
from random import Random

import pytest
from builder import new_id
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import Machine, checkout, scatter
from replay import contents, tangled_history
from support import SAMPLED_CASES, fire, tables

from ccwatch import resources
from ccwatch.db import schema
from ccwatch.sharing import merge
from ccwatch.store import synced
from ccwatch.store.forget import erasure
from ccwatch.store.store import Store


@pytest.fixture
def laptop(scratch):
    return Machine(scratch, "laptop")


@pytest.fixture
def desktop(scratch):
    return Machine(scratch, "desktop")


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_merge_equals_ingest(files, folder, random):
    """All go by one name, so that one of them can ingest the same roots."""
    *machines, merged, union = (Machine(folder, name, machine="one") for name in "abcde")
    scatter(files, machines, random)
    sources = [machine.ingested() for machine in machines]
    merged.run("db", "merge", *random.sample(sources, 3), random.choice(sources))
    union.configure(machine="one", roots=[machine.claude for machine in machines])
    union.ingested()
    assert tables(merged.home, {"is_watched"}) == tables(union.home, {"is_watched"})


@pytest.mark.parametrize("case", SAMPLED_CASES, ids=lambda case: case.name)
def test_merged_conformance_cases_equal_one_ingest(case, scratch):
    files = contents(sorted(case.glob("step-*"))[-1])
    assert_merge_equals_ingest(files, scratch, Random(case.name))


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), batch_rows=st.sampled_from([2, 5000]))
def test_merged_tangled_histories_equal_one_ingest(seed, batch_rows, scratch, monkeypatch):
    monkeypatch.setattr(merge, "_BATCH_ROWS", batch_rows)
    monkeypatch.setattr(merge, "_COMMIT_SECONDS", 0)
    folder = scratch / "example"
    shutil.rmtree(folder, ignore_errors=True)
    tangled_history(folder / "all", Random(seed))
    assert_merge_equals_ingest(contents(folder / "all"), folder, Random(seed))


def test_every_table_and_column_is_accounted_for(laptop):
    """A new table is carried by a rule, derived from a session's facts, or this machine's alone."""
    derived = {"agent_invocations", "unlogged_spend", "turn_totals", "time_totals"}
    derived |= {"stretches", "context_totals", "rebuilds"}
    local = {"projects", "price_periods", "budgets", "files", "settings", "tombstones"}
    local |= {"pending_context", "pending_times"}
    # Forgetting knows these by name, or they hold nothing of a session.
    unlinked = {"roots", "directories", "task_endings", "context_parts"}
    unlinked |= {"limit_readings"}
    worked_out = {
        "sessions": {"project", "cwd", "started_at", "ended_at"},
        "places": {"project", "ticket"},
        "turns": {"cost_usd", "invocation_id", "undercount_usd"},
        "tool_calls": {"run_ms", "measured_wait_ms", "agent_work_ms", "agent_wait_ms"},
        "permission_requests": {"timing_id"},
        "client_totals": {"growth_usd"},
        "roots": {"is_watched"},
    }
    laptop.ingested()
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlite%'"
    names = {name for (name,) in laptop.select(query)}
    assert names == synced.SYNCED_TABLES.keys() | derived | local
    for table in names - local:
        columns = {row[1] for row in laptop.select(f"PRAGMA table_info({table})")}
        assert bool(erasure.links(columns)) != (table in unlinked), table
        if table not in derived:
            assert columns - {*synced.columns(table)} == worked_out.get(table, set()), table


def test_a_session_on_two_machines_counts_once(laptop, desktop):
    session = laptop.session()
    session.prompt(0)
    session.run_agent(1, 5)
    session.total(started=0, dimes=5)
    desktop.copy(session)
    desktop.session("/srv/blog").reply(0)
    laptop.ingested()
    assert "Added 1 turn and 0 prompts" in laptop.run("db", "merge", desktop.ingested())
    assert laptop.dimes() == {"/home/dev/shop": 5, "/srv/blog": 1}
    assert laptop.select("SELECT runs FROM agent_latency") == [(1,)]
    assert "desktop, laptop" in laptop.run("status")
    assert laptop.select("SELECT path FROM roots WHERE is_watched") == [(str(laptop.claude),)]


def test_a_source_is_not_changed_and_a_repeat_writes_nothing(laptop, desktop):
    desktop.session().run_agent(0, 5)
    desktop.ingested()
    before = files_in(desktop.home)
    laptop.run("db", "merge", desktop.home)
    assert files_in(desktop.home) == before and laptop.dimes() == {"/home/dev/shop": 2}
    merged = laptop.database.read_bytes()
    laptop.run("db", "merge", desktop.database, laptop.database)
    assert laptop.database.read_bytes() == merged


def test_costs_are_by_the_prices_of_the_machine_that_merges(laptop, desktop):
    with (desktop.home / "config.toml").open("a") as config:
        config.write('[[prices]]\nmodel = "claude-opus-4-8"\ninput = 500')
    desktop.session().reply(0)
    laptop.run("db", "merge", desktop.ingested())
    assert (laptop.dimes(), desktop.dimes()) == ({"/home/dev/shop": 1}, {"/home/dev/shop": 51})


def test_hook_timings_and_finished_profiles_come_along(laptop, desktop):
    desktop.ingested()
    session, call = desktop.session(), new_id("toolu")
    session.prompt(0)
    session.result(9, session.call(1, tool_use_id=call))
    payload = {"session_id": session.id, "tool_use_id": call, "duration_ms": 1234}
    fire("PostToolUse", payload, **desktop.environment)
    for step in (["start", "done"], ["mark", "half"], ["stop"], ["start", "open"], ["mark", "x"]):
        desktop.run("profile", *step, "--session", session.id)
    laptop.run("db", "merge", desktop.database)
    assert laptop.select("SELECT run_ms FROM tool_calls") == [(1234,)]
    assert laptop.select("SELECT name FROM profiles") == [("done",)]
    assert laptop.select("SELECT label FROM profile_marks") == [("half",)]


def test_the_latest_names_win_in_any_order(scratch, desktop):
    desktop.session().reply(0)
    desktop.run("db", "backup", scratch / "before.db")
    desktop.configure(machine="tower")
    for number, sources in enumerate(permutations([scratch / "before.db", desktop.ingested()])):
        merged = Machine(scratch, f"merged-{number}")
        merged.run("db", "merge", *sources)
        assert merged.dimes("machine") == {"tower": 1}


def test_a_newer_parser_wins_in_any_order(scratch, laptop, desktop):
    session = laptop.session()
    session.reply(0, dimes=4)
    desktop.copy(session)
    execute(laptop.ingested(), "UPDATE turns SET parser_version = 0, input_tokens = 999999")
    for number, sources in enumerate(permutations([laptop.database, desktop.ingested()])):
        merged = Machine(scratch, f"merged-{number}")
        merged.run("db", "merge", *sources)
        assert merged.select("SELECT input_tokens, parser_version FROM turns") == [
            (40_000, resources.PARSER_VERSION)
        ]


def test_one_remote_is_one_project_in_any_order(scratch, laptop, desktop):
    here = checkout(scratch / "b" / "shop", "git@example.com:Team/shop.git")
    there = checkout(scratch / "a" / "webshop", "https://me:secret@example.com/team/shop/")
    other = checkout(scratch / "c" / "shop", "https://example.com/others/shop")
    laptop.session(here).reply(0)
    laptop.session(other).reply(0, dimes=4)
    desktop.session(there / "src").reply(0, dimes=2)
    desktop.ingested()
    laptop.run("db", "backup", scratch / "laptop.db")
    laptop.run("db", "merge", desktop.database)
    desktop.run("db", "merge", scratch / "laptop.db")
    assert laptop.dimes() == desktop.dimes() == {str(there): 3, str(other): 4}
    assert "0.30" in laptop.run("cost", "--project", here)
    with (laptop.home / "config.toml").open("a") as config:
        config.write(f'[aliases]\nmine = "{here}"')
    laptop.ingested()
    assert laptop.dimes() == {"mine": 3, str(other): 4}


def test_two_repositories_at_one_path_stay_apart(scratch, laptop, desktop):
    for dimes, machine in enumerate((laptop, desktop), 1):
        shutil.rmtree(scratch / "work", ignore_errors=True)
        folder = checkout(scratch / "work", f"https://example.com/{machine.name}.git")
        machine.session(folder).reply(0, dimes)
        machine.ingested()
    laptop.run("db", "merge", desktop.database)
    assert laptop.dimes() == {"example.com/laptop": 1, "example.com/desktop": 2}
    assert len(laptop.select("SELECT * FROM projects")) == 2


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("text", "not a ccwatch database"),
        ("empty", "not a ccwatch database"),
        ("foreign", "not a ccwatch database"),
        ("newer", "newer ccwatch"),
        ("cut", "not been copied to its end"),
        ("pipe", "not a file"),
        ("missing", "no such file"),
    ],
)
def test_a_bad_source_stops_the_merge_before_it_starts(scratch, laptop, desktop, kind, message):
    desktop.session().reply(0)
    good, bad = desktop.ingested().read_bytes(), scratch / "bad.db"
    content = {"text": b"notes\n" * 99, "empty": b"", "newer": good, "cut": good[:-8192]}
    if kind in content:
        bad.write_bytes(content[kind])
    if kind in ("foreign", "newer"):
        execute(bad, "CREATE TABLE recipes (name); PRAGMA user_version = 999")
    if kind == "pipe":
        os.mkfifo(bad)
    laptop.ingested()
    output = laptop.run("db", "merge", desktop.database, bad, exit_code=1 + (kind == "missing"))
    assert message in output and str(bad) in output and len(output.splitlines()) == 1
    assert laptop.dimes() == {}


def test_an_interrupted_merge_leaves_whole_sessions_and_goes_on(laptop, desktop, monkeypatch):
    for _ in range(4):
        desktop.session().run_agent(0, 5, dimes=2)
    source = desktop.ingested()
    monkeypatch.setattr(merge, "_BATCH_ROWS", 1)
    monkeypatch.setattr(merge, "_COMMIT_SECONDS", 0)

    def add_until_third_session(store, rows, add=Store.add_synced):
        added = add(store, rows)
        if rows["turns"] and len(laptop.dimes("session_id")) == 2:
            raise KeyboardInterrupt
        return added

    with monkeypatch.context() as patched:
        patched.setattr(Store, "add_synced", add_until_third_session)
        laptop.run("db", "merge", source, exit_code=130)
    assert list(laptop.dimes("session_id").values()) == [3, 3]
    assert laptop.select("SELECT count(*) FROM sessions") == [(2,)]
    laptop.run("db", "merge", source)
    assert tables(laptop.home, {"is_watched"}) == tables(desktop.home, {"is_watched"})


@pytest.fixture
def upgrade(scratch, monkeypatch):
    """Turns this ccwatch into one with a format more."""

    def add_step():
        step = scratch / "9999_more.sql"
        step.write_text("ALTER TABLE turns ADD COLUMN mood TEXT;")
        steps = [*schema._steps(), step]
        monkeypatch.setattr(schema, "_steps", lambda: steps)

    return add_step


def test_a_source_in_an_older_format(laptop, desktop, upgrade):
    desktop.session().reply(0)
    before = desktop.ingested().read_bytes()
    upgrade()
    laptop.run("db", "merge", desktop.database)
    assert laptop.select("SELECT input_tokens, mood FROM turns") == [(10_000, None)]
    assert desktop.database.read_bytes() == before


def test_a_backup_is_taken_before_a_migration(laptop, upgrade):
    kept, forgotten = laptop.session(), laptop.session()
    kept.reply(0)
    forgotten.reply(0)
    laptop.ingested()
    assert not (laptop.home / "backups").exists()
    upgrade()
    laptop.run("db", "forget", "--session", forgotten.id, "--yes")
    (backup,) = (laptop.home / "backups").iterdir()
    with closing(sqlite3.connect(backup)) as db:
        assert db.execute("SELECT session_id FROM turns").fetchall() == [(kept.id,)]
        assert "mood" not in [row[1] for row in db.execute("PRAGMA table_info(turns)")]
    laptop.run("uninstall", "--purge", "--yes")
    assert not laptop.home.exists()


def test_a_backup_holds_what_is_only_in_the_log_and_replaces_nothing(scratch, laptop):
    laptop.ingested()
    (scratch / "copy").mkdir()
    copy = scratch / "copy" / "ccwatch.db"
    with closing(sqlite3.connect(laptop.database)) as other:  # keeps the log from being folded in
        other.execute("SELECT * FROM turns")
        laptop.session().run_agent(0, 5)
        laptop.run("db", "backup", copy)
        assert tables(copy.parent) == tables(laptop.home) and laptop.dimes()
    assert os.listdir(copy.parent) == ["ccwatch.db"] and copy.stat().st_mode & 0o077 == 0

    copy.write_text("mine")
    assert "exists" in laptop.run("db", "backup", copy, exit_code=2)
    assert copy.read_text() == "mine"
    assert "itself" in laptop.run("db", "backup", laptop.database, "--force", exit_code=2)
    laptop.run("db", "backup", copy, "--force")
    assert tables(copy.parent) == tables(laptop.home)


def test_a_newer_parser_keeps_what_a_session_did_on_another_machine(laptop, desktop):
    session = desktop.session()
    session.reply(0)
    laptop.copy(session)
    session.reply(1, dimes=2)
    laptop.ingested()
    laptop.run("db", "merge", desktop.ingested())
    execute(
        laptop.database,
        """UPDATE turns SET parser_version = 0; UPDATE files SET parser_version = 0;
        UPDATE settings SET value = 0 WHERE name = 'parser_version'""",
    )
    laptop.ingested()
    assert laptop.dimes() == {"/home/dev/shop": 3}
