"""Five weeks of a real team's work, against its README and the client's own durations."""

import json
import statistics
import tarfile

import pytest
from support import SHARED

from ccwatch import History
from ccwatch.db import reader
from ccwatch.reports.profile.timeline import Timeline


@pytest.fixture(scope="module")
def claude(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with tarfile.open(SHARED / "data" / "team" / "projects.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def team(claude, tmp_path_factory):
    history = History(tmp_path_factory.mktemp("home"), auto_ingest=False)
    assert history.ingest(claude).problems == []
    return history


def test_totals(team):
    query = """SELECT count(*), sum(input_tokens), sum(output_tokens), sum(cache_write_tokens),
        sum(cache_read_tokens), round(sum(cost_usd), 2) FROM turns"""
    assert team.sql(query).rows == [(8927, 210_127, 469_390, 33_371_637, 758_160_017, 670.85)]


def test_nights_at_a_prompt_are_no_working_time(team):
    agents = {row["agent_type"]: row for row in team.query("agent-latency")}
    # The README's rough estimates allow any command two minutes, so they are upper bounds.
    assert 45_000 < agents["Explore"]["avg_ms"] < 73_000
    assert agents["Explore"]["avg_ms"] + agents["Explore"]["avg_wait_ms"] == pytest.approx(
        1_674_000, abs=1000
    )
    assert 150_000 < agents["dev"]["avg_ms"] < 270_000
    edit = next(row for row in team.query("tool-latency") if row["tool"] == "Edit")
    assert edit["p50_ms"] == pytest.approx(40, abs=5)
    assert edit["total_ms"] < 600_000 < 46 * 3_600_000 < edit["wait_ms"]


def test_nearly_every_error_has_a_cause(team, history):
    history.ingest(*(SHARED / "data" / "public").glob("*/"))
    query = (
        "SELECT avg(error_class IN ('other', 'mcp_error')) FROM tool_calls WHERE status = 'error'"
    )
    assert team.sql(query).rows[0][0] < 0.03
    assert history.sql(query).rows[0][0] < 0.03
    query = """SELECT count(*) FROM tool_calls
        WHERE at LIKE '2026-02-12%' AND program = 'git' AND error_class = 'hook'"""
    assert history.sql(query).rows == [(9,)]


def turn_durations(claude):
    """The client's own time for a prompt, which leaves out permission waits: session, span and ms."""
    for path in claude.glob("projects/*/*.jsonl"):
        began = None
        for row in map(json.loads, path.read_text().splitlines()):
            if row.get("subtype") == "turn_duration" and began:
                yield row["sessionId"], began, row["timestamp"], row["durationMs"]
            elif row["type"] == "user" and not ("toolUseResult" in row or row.get("isMeta")):
                began = row["timestamp"]


def test_working_time_agrees_with_the_clients_turn_durations(team, claude):
    ours, naive, theirs = [], [], []
    db = reader.connect(team.home.database)
    for session_id, began, ended, ms in turn_durations(claude):
        timeline = Timeline(db, session_id, began, ended, 300_000)
        parts = timeline.breakdown_ms(timeline.start, timeline.end)
        ours.append(parts["api"] + parts["tool"] + parts["overhead"])
        naive.append(timeline.end - timeline.start)
        theirs.append(ms)
    db.close()
    errors = sorted(abs(a - b) / b for a, b in zip(ours, theirs, strict=True))
    assert len(errors) > 300
    assert statistics.median(errors) < 0.03
    assert sum(ours) == pytest.approx(sum(theirs), rel=0.1)
    assert sum(naive) > 3 * sum(theirs)
