import json
import shutil
import subprocess
from datetime import timedelta
from random import Random

import pytest
from builder import START, Transcript, new_id, seconds_now, stamp
from freezegun import freeze_time
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import tangled_history

from ccwatch import History, UsageError
from ccwatch.reports.profile.window import Window

KEYS = """version name tags note marks session_id transcript_path cwd git env started_at stopped_at models
wall_time_s active_time_user_s active_time_cli_s idle_or_wait_time_s api_time_sum_s api_time_critical_path_s
api_time_by_model_s api_time_by_query_source_s api_call_count api_call_count_by_source api_error_count
retry_count tool_time_sum_s tool_time_critical_path_s tool_time_by_bucket_s tool_time_by_bucket_by_source_s
tool_time_by_tool_s tool_time_by_tool_note tool_count_by_tool tool_exact_count_by_tool
tool_approx_count_by_tool tool_success_count_by_tool tool_failure_count_by_tool bash_time_s
docker_pull_time_s docker_build_time_s dataset_download_time_s checkpoint_download_time_s
benchmark_run_time_s test_time_s total_input_tokens total_output_tokens cache_read_tokens
cache_creation_tokens cache_creation_5m_tokens cache_creation_1h_tokens cache_hit_ratio
tool_result_tokens_est thinking_blocks thinking_text_chars estimated_token_cost_usd cost_uncovered_models
cost_disclaimer tokens_cost_by_model tokens_cost_by_query_source tokens_cost_by_agent_type turns user_prompts
debug_turns sidechain_turns tool_calls subagent_calls subagent_files stop_reason_counts
server_tool_use_counts service_tier_counts speed_counts compaction_count compaction_time_s
pre_compaction_tokens post_compaction_tokens lines_added lines_removed wall_breakdown_s""".split()


def at(seconds):
    return freeze_time(START + timedelta(seconds=seconds))


@pytest.fixture
def profile(cli):
    return lambda *arguments: json.loads(cli("profile", *arguments, "--format", "json").stdout)


@pytest.fixture
def worked(session, monkeypatch):
    """0-2 API. 2-10 a wait, 10-14 tests. 14-15 API. 15-35 two agents. 35-36 API. A prompt at 436; 1 s API."""
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", session.id)
    session.prompt(0, "zebra-marker")
    call = session.call(2, input={"command": "pytest"})
    session.row("call-started", 10, toolUseId=call)
    session.result(14, call, permissionDecision={"source": "user_temporary"})
    message_id = new_id("msg")
    calls = {seconds: session.call(15, "Agent", id=message_id) for seconds in (8, 20)}
    for seconds, call in calls.items():
        agent = session.agent()
        agent.prompt(15)
        agent.result(15 + seconds - 1, agent.call(16, input={"command": "make"}))
        agent.reply(15 + seconds)
        session.result(15 + seconds, call, toolUseResult={"agentId": agent.agent_id})
    session.reply(36)
    session.prompt(436)
    session.reply(437)
    return session


def test_parallel_work_counts_once(worked, profile, history):
    figures = profile("retro", "--until", stamp(440))
    assert set(KEYS) <= figures.keys()
    parts = {"api": 8, "permission": 8, "tool": 21, "overhead": 0, "user": 303, "idle": 100}
    assert (figures["wall_time_s"], figures["wall_breakdown_s"]) == (440, parts)
    assert (figures["api_time_sum_s"], figures["tool_time_sum_s"]) == (9, 28)
    assert (figures["api_time_critical_path_s"], figures["tool_time_critical_path_s"]) == (7, 22)
    assert figures["tool_time_by_bucket_by_source_s"] == {
        "main": {"test": 4},
        "subagent": {"infra": 24},
    }
    assert figures["tokens_cost_by_agent_type"]["general-purpose"]["agents"] == 2
    assert figures["estimated_token_cost_usd"] == pytest.approx(0.8)
    assert figures["time_basis"]["tool"] == "partly measured"

    (day,) = history.query("time-breakdown")
    assert {part: day[f"{part}_ms"] / 1000 for part in parts} == parts | {"user": 300}
    assert history.report("2026-06-10").time_ms["tool"] == 21_000


def test_a_background_agent_is_on_the_critical_path_only_if_it_was_waited_for(session, history):
    for start, is_prompted in ((0, False), (100, True)):
        agent = session.agent()
        session.prompt(start)
        launch = {"status": "async_launched", "agentId": agent.agent_id}
        session.result(start + 1, session.call(start + 1, "Agent"), toolUseResult=launch)
        agent.prompt(start + 1)
        agent.reply(start + 21)
        session.notify(start + 21, agent.agent_id)
        if is_prompted:
            session.prompt(start + 30)
        session.reply(start + (31 if is_prompted else 22))
    paths = [
        history.profiles.retro(stamp(s), stamp(s + 50)).figures["critical_path_s"] for s in (0, 100)
    ]
    assert paths == [22, 2]


@settings(max_examples=40)
@given(
    seed=st.integers(0, 50),
    start=st.integers(-500_000, 2_500_000),
    length=st.integers(1, 3_000_000),
    idle=st.integers(0, 1000),
)
def test_the_parts_add_up_to_the_wall_for_any_window(seed, start, length, idle, claude, home):
    for folder in (claude, home):
        shutil.rmtree(folder, ignore_errors=True)
    tangled_history(claude, Random(seed))
    history = History()
    profiles = history.profiles
    profiles.idle_after = timedelta(seconds=idle)
    for (session_id,) in history.sql("SELECT session_id FROM sessions").rows:
        window = Window("x", session_id, None, stamp(start / 1000), stamp((start + length) / 1000))
        figures = profiles.report(window).figures
        parts = [round(seconds * 1000) for seconds in figures["wall_breakdown_s"].values()]
        assert min(parts) >= 0 and sum(parts) == length
        assert figures["critical_path_s"] <= figures["wall_time_s"]


def test_start_mark_stop(worked, cli, profile, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "zebra-marker")
    monkeypatch.setenv("CLAUDE_CODE_SOMETHING_NEW", "zebra-marker")
    monkeypatch.setenv("MAX_THINKING_TOKENS", "9")
    with at(1):
        cli("profile", "start", "tidy", "--tag", "try=a=b", "--note", "First go")
        assert "open profile already" in cli("profile", "start", exit_code=1).stderr
    with at(14):
        cli("profile", "mark", "agents")
        assert (
            "open for 13.0s: 1 turn, 0 prompts. Marks: agents." in cli("profile", "status").stdout
        )
    with at(40):
        cli("profile", "stop", "--prices", "nosuch:1,2,3,4", exit_code=2)
        figures = profile("stop")
    assert (figures["name"], figures["tags"], figures["wall_time_s"]) == (
        "tidy",
        {"try": "a=b"},
        39,
    )
    assert figures["env"]["MAX_THINKING_TOKENS"] == "9" and "zebra" not in json.dumps(figures)
    assert [(s["label"], s["wall_time_s"], s["turns"]) for s in figures["stretches"]] == [
        ("(start)", 13, 1),
        ("agents", 26, 6),
    ]

    shutil.rmtree(worked.path.parent)
    assert profile("show", "tidy") == profile("show", figures["id"][:6]) == figures
    assert "agents" in cli("profile", "show").stdout
    for command in (["stop"], ["mark", "x"]):
        assert "no profile is open" in cli("profile", *command, exit_code=1).stderr
    cli("profile", "start")
    assert cli("profile", "reset").stdout == "Profile abandoned.\n"
    assert [row["name"] for row in profile("list")] == ["tidy"]


def test_a_window_records_the_git_state(claude, scratch, history):
    git = [
        "git",
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
        "-C",
        scratch / "home",
    ]
    for command in ("init -b work", "commit --allow-empty -m Start"):
        subprocess.run([*git, *command.split()], check=True, capture_output=True)
    (scratch / "home" / "new").touch()
    Transcript(claude, str(scratch / "home")).reply(0)
    sha = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert history.profiles.start().git == {"sha": sha, "branch": "work", "dirty": True}


@at(500)
@pytest.mark.parametrize(
    ("options", "wall_s"),
    [
        ([], 500),
        (["--since", "last-prompt"], 64),
        (["--until", "last"], 437.001),
        (["--since", "1m30s"], 90),
        (["--since", str(int(START.timestamp()) + 10), "--until", stamp(20)], 10),
    ],
)
def test_time_forms(worked, profile, options, wall_s):
    assert profile("retro", *options)["wall_time_s"] == wall_s


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--since", stamp(100), "--until", stamp(200)], "nothing happened"),
        (["--since", "last-prompt", "--until", "first"], "is not after"),
        (["--prices", "opus:1,2"], "MODEL:INPUT,OUTPUT,WRITE,READ"),
        (["--prices", "opus:-1,2,3,4"], "cannot read"),
        (["--session", "zz"], "no session"),
        (["--tag", "x"], "KEY=VALUE"),
        (["--with-transcript"], "goes with --export"),
    ],
)
def test_wrong_usage(worked, cli, options, named):
    assert named in cli("profile", "retro", *options, exit_code=2).stderr


def test_a_guess_is_stated_and_no_transcript_is_refused(session, cli, history):
    with pytest.raises(UsageError, match="no transcript"):
        history.profiles.start()
    session.reply(0)
    assert f"Guessed session {session.id[:8]}" in cli("profile").stderr


def test_other_prices_and_another_idle_threshold_hold_for_one_report(worked, profile):
    figures = profile(
        "retro", "--until", stamp(437), "--prices", "opus:1,5,0,0", "--idle-after", "60"
    )
    assert figures["estimated_token_cost_usd"] == pytest.approx(7 * 0.02)
    assert (figures["wall_breakdown_s"]["user"], figures["wall_breakdown_s"]["idle"]) == (60, 340)
    assert profile("show")["estimated_token_cost_usd"] == pytest.approx(0.7)


def test_compare_by_tag_takes_the_mean(worked, cli, profile):
    for tag, until in (("v=1", 10), ("v=1", 30), ("v=2", 40)):
        cli("profile", "retro", "--until", stamp(until), "--tag", tag)
    compared = profile("compare", "v=1", "v=2")
    assert (compared["a_runs"], compared["b_runs"]) == (2, 1)
    assert compared["rows"][0] == {
        "figure": "wall_time_s",
        "a": 20,
        "b": 40,
        "change": 20,
        "change_rate": 1,
    }
    assert "+20.0s (+100%)" in cli("profile", "compare", "v=1", "v=2").stdout


def test_the_bundle_holds_the_conversation_only_on_request(worked, cli, scratch):
    def export(*options):
        cli("profile", "retro", "--until", stamp(40), "--export", scratch / "out", *options)
        return {path.name: path.read_text() for path in (scratch / "out").iterdir()}

    snippet = export("--with-transcript")["transcript.snippet.jsonl"]
    assert "zebra-marker" in snippet and stamp(436) not in snippet
    files = export()
    assert not any("zebra-marker" in text for text in files.values())
    events = [json.loads(line)["event"] for line in files["events.jsonl"].splitlines()]
    assert (events.count("turn_end"), events.count("tool_end")) == (7, 5)
    assert files["profile.html"].count('<svg role="img"') == 3
    spans = [
        event for event in json.loads(files["trace.json"])["traceEvents"] if event["ph"] == "X"
    ]
    assert [span["dur"] for span in spans if span["name"] == "Bash (make)"] in (
        [6e6, 18e6],
        [18e6, 6e6],
    )


def test_work_that_has_not_ended_is_not_the_users_time(session, profile):
    now = seconds_now()
    session.prompt(now - 101)
    agent = session.agent(agentType="Plan", toolUseId=session.call(now - 100, "Agent"))
    agent.prompt(now - 100)
    agent.call(now - 60, input={"command": "pytest"})
    figures = profile("retro", "--until", "2999-01-01")
    assert figures["wall_breakdown_s"]["tool"] == pytest.approx(
        figures["wall_time_s"] - 41, abs=0.01
    )
    assert profile("--session", session.id[:8])["critical_path_s"] == pytest.approx(41, abs=0.01)
