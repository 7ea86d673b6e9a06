"""A newer parser replaces what an older one read, wherever the transcripts still exist."""

import shutil
import sqlite3
from contextlib import closing
from random import Random

import pytest
from builder import Transcript
from conformance import bring_to
from conversation import Conversation
from replay import tangled_history
from support import CASES, select, tables

from ccwatch import History

# What a faulty parser might have left, in every table that facts go into.
SPOILING = """
UPDATE sessions SET title = 'wrong', title_rank = 1 << 50, route = 'zzz';
UPDATE places SET at = '2001-01-01T00:00:00.000Z', entrypoint = 'a';
INSERT INTO places (id, session_id, root_id, cwd, at)
    SELECT id + 1, session_id, root_id, '/wrong', at FROM places;
UPDATE threads SET description = 'zzz', agent_type = 'zzz', ended_at = '2090-01-01T00:00:00.000Z';
INSERT INTO threads (id, session_id, agent_id) SELECT id + 1, session_id, 'wrong' FROM threads;
UPDATE agent_calls SET description = 'zzz', is_background = 1, task_id = coalesce(task_id, 'zzz');
INSERT OR IGNORE INTO task_endings (task_id, at, tool_use_id, status)
    SELECT task_id, '2080-01-01T00:00:00.000Z', '', 'error' FROM agent_calls;
UPDATE client_totals SET total_usd = 99, api_ms = 1 << 40;
UPDATE client_usage SET input_tokens = input_tokens + 1000000;
INSERT INTO client_usage SELECT id, 'wrong', '', 1, 1, 1, 1, 1, 1 FROM client_totals;
UPDATE context_parts SET name = 'wrong', hash = 0;
INSERT INTO later_rows SELECT id, thread_id FROM turns WHERE message_id NOT GLOB 'msg_*';
INSERT INTO pull_requests SELECT session_id, 'wrong/wrong', 1, '2026' FROM sessions;
UPDATE turns SET output_tokens = output_tokens + 7, copy_rank = 0, doubt = 0, parser_version = 1;
UPDATE tool_calls SET status = 'error', parser_version = 1;
INSERT INTO prompts SELECT id + 1, session_id, thread_id, place_id, at, kind, command, bytes, uuid,
    answered_at, copy_rank, doubt, 1 FROM prompts;
UPDATE prompts SET parser_version = 1;
UPDATE files SET parser_version = 1;
UPDATE settings SET value = '1' WHERE name = 'parser_version';
"""


def spoil(home):
    with closing(sqlite3.connect(home / "ccwatch.db")) as db:
        db.executescript(SPOILING)


@pytest.fixture
def untidy(claude, scratch):
    tangled_history(claude, Random(1))
    for name in ("teammate-in-own-session", "gateway-zero-usage-first", "unlogged-spend"):
        bring_to(max((CASES / name).glob("step-*")), scratch / name)
        shutil.copytree(scratch / name, claude, dirs_exist_ok=True)
    talk = Conversation(Transcript(claude))
    talk.load(8000, Bash=4000)
    talk.say()
    talk.turn(5200)


def test_an_upgraded_database_equals_a_fresh_one(untidy, history, home, scratch):
    history.ingest()
    spoil(home)
    history.ingest()
    History(scratch / "fresh").ingest()
    assert tables(home) == tables(scratch / "fresh")
    assert select(home, "PRAGMA foreign_key_check") == []


def test_a_moved_transcript_counts_as_read_again(session, history, home):
    session.prompt(0)
    session.reply(1)
    history.ingest()
    spoil(home)
    session.path.parent.rename(session.path.parent.with_name("-elsewhere"))
    history.ingest()
    assert select(home, "SELECT title, (SELECT count(*) FROM prompts) FROM sessions") == [(None, 1)]


def test_what_only_a_deleted_file_said_stays(session, history, home):
    session.run_agent(0, 5)
    session.agent("a1", agentType="planner", description="Plan").reply(2)
    history.ingest()
    with closing(sqlite3.connect(home / "ccwatch.db")) as db:
        db.executescript(SPOILING[SPOILING.index("UPDATE files") :])
    before = tables(home)
    for path in session.path.with_suffix("").glob("subagents/*"):
        if path.name != "agent-a1.jsonl":
            path.unlink()
    history.ingest()
    assert tables(home) == before


def test_merging_an_older_reading_brings_nothing_back(untidy, claude, history, home, scratch):
    History(scratch / "old").ingest()
    spoil(scratch / "old")
    history.ingest()
    before = tables(home)
    history.merge(scratch / "old")
    after = tables(home)
    for table in ("turns", "prompts", "tool_calls", "agent_calls", "client_usage", "pull_requests"):
        assert after[table] == before[table], table


def test_merging_an_older_reading_adds_the_turns_that_only_it_has(session, history, home, scratch):
    session.reply(0)
    history.ingest()
    session.reply(5)
    History(scratch / "old").ingest()
    spoil(scratch / "old")
    assert history.merge(scratch / "old")[0].turns == 1
