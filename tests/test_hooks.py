import json
import os
import stat
import sys
import time

import pytest
from builder import START, Transcript, new_id, seconds_now
from support import count, fire, wait_until

TIMES = "SELECT run_ms, wait_ms FROM tool_calls ORDER BY at"


@pytest.fixture(autouse=True)
def spool(history, home):
    history.ingest()
    return home / "spool"


@pytest.fixture
def event(session, spool):
    """Fires a hook, and dates its event as the transcript builder does."""

    def send(name, at, tool_use_id=None, command="git push", **fields):
        before = set(spool.iterdir())
        payload = {"session_id": session.id, "transcript_path": str(session.path), **fields}
        payload |= {
            "hook_event_name": name,
            "tool_name": "Bash",
            "tool_input": {"command": command},
        }
        fire(
            name, payload | ({"tool_use_id": tool_use_id} if tool_use_id else {}), "", "/no/python"
        )
        (file,) = set(spool.iterdir()) - before
        os.utime(file, (START.timestamp() + at,) * 2)

    return send


def waiting(spool):
    return [path for path in spool.iterdir() if path.name.isdigit()]


@pytest.mark.parametrize("order", ["rows, events", "events, rows", "events, events, rows"])
def test_events_join_their_rows_in_any_order_and_count_once(session, event, history, order):
    call = new_id("toolu")
    for part in order.split(", "):
        if part == "rows":
            session.result(9.1, session.call(0, input={"command": "git push"}, tool_use_id=call))
        else:
            event("PostToolUse", 9, call, duration_ms=800)
            history.ingest()
            event("PermissionRequest", 0.2)
            history.ingest()
            event("PreToolUse", 0.1, call)
        history.ingest()
    assert history.sql(TIMES).rows == [(800, 8000)]
    assert history.query("permission-waits").rows == [("Bash", "git", 1, 8000, 8000, 8000, 0, 1)]
    (row,) = history.query("tool-latency")
    assert (row["total_ms"], row["wait_ms"], row["measured_rate"]) == (800, 8000, 1)


def test_a_request_finds_its_call_among_parallel_ones(session, event, history):
    asked, other = session.call(0), session.call(0.1)
    event("PreToolUse", 0.2, asked, "rm a")
    event("PreToolUse", 0.3, other, "ls")
    event("PermissionRequest", 0.4, command="rm a")
    event("PostToolUseFailure", 1, other, "ls", duration_ms=20)
    session.result(1, other, error=True)
    session.result(5.4, asked, "The user doesn't want to proceed", error=True)
    assert history.sql(TIMES).rows == [(None, 5000), (20, None)]


def test_running_shows_a_call_before_its_transcript_does(session, event, history):
    def running():
        return [(row["state"], row["program"]) for row in history.query("running")]

    now, first, second = seconds_now() - 60, new_id("toolu"), new_id("toolu")
    event("PreToolUse", now, first)
    assert running() == [("running", "git")]
    event("PermissionRequest", now + 1)
    session.call(now, input={"command": "git push"}, tool_use_id=first)
    assert running() == [("waiting", "git")]
    event("PostToolUse", now + 2, first, duration_ms=5)
    event("PreToolUse", now + 3, second, "make")
    assert running() == [("running", "make")]
    event("SessionEnd", now + 4)
    assert running() == []


def test_running_needs_no_hooks(session, history):
    now = seconds_now() - 60
    session.call(now - 86400, "Read")
    session.call(now, "Agent", {"subagent_type": "Plan"})
    assert [(row["tool"], row["agent_type"]) for row in history.query("running")] == [
        ("Agent", "Plan")
    ]
    session.total(started=now, dimes=1)
    assert history.query("running").rows == []


def test_a_huge_payload_is_cut_but_keeps_its_timing(session, history, spool):
    call = session.call(0)
    payload = {"tool_response": "x" * 50_000_000, "tool_use_id": call, "duration_ms": 1234}
    fire("PostToolUse", payload, CLAUDE_CODE_SESSION_ID=session.id)
    (file,) = waiting(spool)
    assert file.stat().st_size < 70_000
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert history.sql(TIMES).rows == [(1234, None)]


@pytest.mark.parametrize(
    "payload", [b"", b"{broken", b"[]", b"\xff\x00" * 40_000, b'{"session_id": 5}']
)
def test_bad_input_is_silent_and_later_deleted(history, spool, payload):
    fire("PreToolUse", payload)
    history.ingest()
    for file in waiting(spool):
        os.utime(file, (time.time() - 120,) * 2)
    history.ingest()
    assert waiting(spool) == []


def test_a_payload_still_being_written_is_left_for_later(session, history, spool):
    text = "Stop \n" + json.dumps({"session_id": session.id})
    (spool / "7").write_text(text[:-5])
    assert history.ingest().hook_events == 0
    (spool / "7").write_text(text)
    assert history.ingest().hook_events == 1


@pytest.mark.parametrize("home_given", ["/no/such/folder", "/dev/null", "/proc"])
def test_a_missing_or_unwritable_spool_is_silent(home_given):
    fire("Stop", {"padding": "x" * 200_000}, home_given, "/no/python")


def test_nothing_is_written_once_nobody_has_collected_for_a_week(spool):
    marker = spool / ".open-until"
    assert marker.stat().st_mtime == pytest.approx(time.time() + 7 * 86400, abs=600)
    os.utime(marker, (time.time() - 1,) * 2)
    fire("PreToolUse", {})
    assert waiting(spool) == []


def test_a_full_spool_accepts_no_more_events(spool):
    for slot in range(16384):
        (spool / str(slot)).touch()
    fire("PreToolUse", {})
    assert len(waiting(spool)) == 16384
    assert not any(file.stat().st_size for file in waiting(spool))


def test_without_a_daemon_stop_catches_up_even_under_an_unknown_root(scratch, home):
    session = Transcript(scratch / "second")
    session.reply(0)
    payload = {"session_id": session.id, "transcript_path": str(session.path)}
    fire("Stop", payload, home, sys.executable)
    wait_until(lambda: count(home, "turns") == 1)
