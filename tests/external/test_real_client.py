"""Claude Code itself, against a mock API in a network namespace, with ccwatch installed beside it."""

import json

import ledger
import pytest
from builder import Transcript
from support import (
    HARNESS,
    ONLY_HOOKS_KNOW,
    REPOSITORY,
    count,
    select,
    tables,
    wait_until,
)
from test_install import put_client_on_path

from ccwatch import History
from ccwatch.db import locks

SCENARIOS = (
    "parallel-tools tool-errors denied subagents-parallel subagent-background subagent-nested "
    "subagent-api-error subagent-fork subagent-resumed workflow retries compact resume-fork mcp "
    "web-search interactive rewind-branch-move"
).split()


def run_times(out):
    """Each finished `sleep` and MCP call: the milliseconds in its script, and those the client reported."""
    times = {}
    for line in (out / "hooks.jsonl").read_text().splitlines():
        payload = json.loads(line)["payload"]
        if payload.get("hook_event_name") == "PostToolUse":
            given = payload["tool_input"]
            words = given.get("command", "").replace(";", " ").split()
            if words[:1] == ["sleep"] and not {"timeout", "run_in_background"} & given.keys():
                times[payload["tool_use_id"]] = float(words[1]) * 1000, payload["duration_ms"]
            elif "seconds" in given:
                times[payload["tool_use_id"]] = given["seconds"] * 1000, payload["duration_ms"]
    return times


def check(out, home, scratch):
    """Reads the database as it is: a query here would catch up, and prove nothing."""
    billed = ledger.billed_by_session(out)

    def spend():
        return {
            row[0]: row[1:] for row in select(home, ledger.SPEND_BY_SESSION) if row[0] in billed
        }

    wait_until(lambda: spend() == billed and not locks.is_held(home / "hook.lock"))
    measured = dict(select(home, "SELECT tool_use_id, run_ms FROM tool_calls"))
    times = run_times(out)
    assert len(times) >= 2
    # A busy machine makes a call longer, so its script gives only the least that it can take.
    for name, (scripted_ms, reported_ms) in times.items():
        assert scripted_ms <= measured[name] == reported_ms
    History(scratch / "clean").ingest()
    assert tables(home, ONLY_HOOKS_KNOW) == tables(scratch / "clean", ONLY_HOOKS_KNOW)
    assert select(home, "SELECT * FROM running") == []


@pytest.mark.parametrize("with_daemon", [True, False], ids=["daemon", "hooks alone"])
def test_installed(with_daemon, cli, record, home, scratch):
    put_client_on_path(scratch, "2.1.358")
    cli("install", "--no-service")
    beside = ["--alongside", "ccwatch daemon"] if with_daemon else []
    out = record(SCENARIOS, *beside, "--after", "sleep 3")
    check(out, home, scratch)
    assert (home / "hook.lock").exists() != with_daemon

    events = [json.loads(line) for line in (out / "hooks.jsonl").read_text().splitlines()]
    asked, ran = (
        next(e for e in events if e["scenario"] == "interactive" and e["event"] == name)
        for name in ("PermissionRequest", "PostToolUse")
    )
    waited_ms = (ran["ts_ns"] - asked["ts_ns"]) / 1e6 - ran["payload"]["duration_ms"]
    waits = "SELECT measured_wait_ms, status FROM tool_calls WHERE wait_ms IS NOT NULL ORDER BY at"
    approved, refused = select(home, waits)
    # The wait is about 8 s. Our hook and the harness's each read the clock when they get to run.
    assert approved == (pytest.approx(waited_ms, abs=1000), "ok")
    assert refused[0] > 0 and refused[1] == "denied"


@pytest.mark.parametrize("also_installed", [False, True])
def test_as_a_plugin(also_installed, cli, record, home, scratch):
    put_client_on_path(scratch, "2.1.358")
    cli(*(["install", "--no-service"] if also_installed else ["ingest"]))
    marketplace = {"source": {"source": "directory", "path": str(REPOSITORY)}}
    settings = {"extraKnownMarketplaces": {"ccwatch": marketplace}}
    settings["enabledPlugins"] = {"ccwatch@ccwatch": True}
    (scratch / "plugin.json").write_text(json.dumps(settings))
    out = record(
        ["plain", "parallel-tools"], "--settings", scratch / "plugin.json", "--after", "sleep 3"
    )
    check(out, home, scratch)
    assert count(home, "tool_timings") == count(home, "tool_calls") == 4
    stop_hooks = "SELECT count(*) FROM hook_runs WHERE event = 'Stop' GROUP BY at ORDER BY at DESC"
    assert select(home, stop_hooks)[0] == (2 + also_installed,)  # one is the harness's recorder


def scenario_script(scratch, scenario):
    """A harness script that runs one Scenario, given as source text."""
    (scratch / "scenario.py").write_text(
        f"""
import sys
sys.path.insert(0, {str(HARNESS)!r})
import run
from mock_api import Reply, text, tool
from scenarios import Print, Scenario

sys.exit(run.main([{scenario}]))
"""
    )
    return scratch / "scenario.py"


def test_the_profile_skill(record, scratch, history):
    prompts = [
        "/ccwatch:profile start live",
        "Wait. [[work]]",
        "/ccwatch:profile stop --format json",
    ]
    step = f"Print({prompts!r}, ['--plugin-dir', {str(REPOSITORY)!r}])"
    work = "[Reply([tool('Bash', command='sleep 1')]), Reply([text('Done.')]), Reply([text('Shown.')])]"
    script = scenario_script(scratch, f"Scenario('profile', [{step}], {{'work': {work}}})")
    out = record(["profile"], "--keep-requests", script=script)
    figures = history.profiles.show("live").figures
    assert figures["tool_exact_count_by_tool"] == {"Bash": 1}
    ((_, reported_ms),) = run_times(out).values()
    assert 1 <= figures["tool_time_sum_s"] < reported_ms / 1000 + 0.5
    requests = ledger.requests(out)[:-1]
    true_s = sum(r["block_stop_ns"][-1] - r["received_ns"] for r in requests) / 1e9
    # The client's clock also runs while it sends and reads. The tool's second must stay out.
    assert true_s - 0.05 <= figures["api_time_sum_s"] < true_s + 1
    last_request = sorted((out / "requests").iterdir())[-1].read_text()
    assert "wall_breakdown_s" in last_request and "character for" in last_request


@pytest.mark.parametrize("client", ["2.1.358", "2.1.77"])
def test_the_skill_passes_text_on_as_it_is(record, scratch, history, client_home, client):
    labels = ["it's slow", "issue #12", "a; touch ran", "$(touch ran) $HOME", "`touch ran`", 'a "b']
    prompts = ["Hello. [[work]]", "/ccwatch:profile start my run"]
    prompts += [*(f"/ccwatch:profile mark {label}" for label in labels), "/ccwatch:profile"]
    step = f"Print({prompts!r}, ['--plugin-dir', {str(REPOSITORY)!r}])"
    replies = f"[Reply([text('Shown.')])] * {len(prompts)}"
    script = scenario_script(scratch, f"Scenario('skill', [{step}], {{'work': {replies}}})")
    record(["skill"], script=script, client=client)
    (window,) = history.profiles.list()
    assert (window.name, [mark["label"] for mark in window.marks]) == ("my run", labels)
    assert not list(client_home.rglob("ran"))


@pytest.mark.parametrize("how", ["install", "plugin", "earlier install", "repaired"])
def test_an_old_client_keeps_its_permission_rules(how, cli, record, scratch, client_home, home):
    settings = client_home / ".claude" / "settings.json"
    Transcript(settings.parent, version="2.1.77").reply(0)
    settings.write_text('{"permissions": {"deny": ["Read(./private.txt)"]}}')
    cli(*(["ingest"] if how == "plugin" else ["install", "--no-service"]))
    if how in ("earlier install", "repaired"):
        values = json.loads(settings.read_text())
        values["hooks"]["StopFailure"] = values["hooks"]["Stop"]
        settings.write_text(json.dumps(values))
    if how == "repaired":
        cli("cost")

    options = ["--plugin-dir", str(REPOSITORY)] if how == "plugin" else []
    reads = "[Reply([tool('Read', file_path=f'@HOME@/shop/{n}')]) for n in ('private.txt', 'README.md')]"
    scenario = f"""Scenario("deny", [Print("Read. [[work]]", {options!r})],
        {{"work": [*{reads}, Reply([text("Done.")])]}}, files={{"shop/private.txt": "swordfish"}})"""
    script = scenario_script(scratch, scenario)
    out = record(["deny"], "--keep-requests", "--after", "sleep 3", script=script, client="2.1.77")
    last_request = sorted((out / "requests").iterdir())[-1].read_text()
    assert "A small web shop" in last_request
    is_ignored = how == "earlier install"  # which shows that this client has the fault
    assert ("swordfish" in last_request) == is_ignored
    if not is_ignored:
        wait_until(lambda: count(home, "tool_calls") == 2)
