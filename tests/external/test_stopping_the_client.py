"""`stop_session_usd` against Claude Code itself."""

import json

import pytest
from builder import Transcript
from test_real_client import scenario_script

# Each call takes long enough for its cost to be read, and leaves a file.
CALLS = "[Reply([tool('Bash', command=f'sleep 2; echo > step-{n}')]) for n in range(6)]"
AGENT = """Reply([tool("Agent", description="Work", prompt="Work. [[work]]",
    subagent_type="general-purpose", run_in_background=False)])"""


@pytest.mark.parametrize(
    ("client", "with_daemon", "script"),
    [
        ("2.1.358", True, "work"),
        ("2.1.358", False, "work"),
        ("2.1.358", True, "delegate"),
        ("2.1.77", True, "work"),
    ],
)
def test_a_run_is_stopped(
    client, with_daemon, script, cli, configure, record, scratch, client_home, home
):
    Transcript(client_home / ".claude", version=client).reply(0)
    cli("install", "--no-service")
    configure('[alerts]\nstop_session_usd = 0.0001\ncommand = "cat >> received"')
    beside = ["--alongside", "ccwatch daemon"] if with_daemon else []
    scripts = f"{{'work': {CALLS}, 'delegate': [{AGENT}, *{CALLS}]}}"
    step = f"Print('Work. [[{script}]]', ['--allowedTools', 'Bash'])"
    file = scenario_script(scratch, f"Scenario('stop', [{step}], {scripts})")
    # The harness fails when the client does not ask for every reply, which is the aim here.
    with pytest.raises(AssertionError, match=f"replies unused in {script}"):
        record(["stop"], *beside, "--stream", "--after", "sleep 2", script=file, client=client)
    assert len(list(client_home.rglob("step-*"))) <= 2
    (alert,) = map(json.loads, (home / "received").read_text().splitlines())
    shown = "".join(path.read_text() for path in (scratch / "out" / "projects").rglob("*.jsonl"))
    remedy = f"ccwatch alerts allow {alert['session_id']}"
    assert remedy in alert["message"]
    assert remedy in shown or client == "2.1.77"  # which does not write the reason down


def test_an_allowed_session_goes_on(cli, configure, record, scratch, client_home, home):
    Transcript(client_home / ".claude", version="2.1.358").reply(0)
    cli("install", "--no-service")
    configure('[alerts]\nstop_session_usd = 1\ncommand = "true"')
    expensive = "Reply([tool('Bash', command='sleep 3')], usage={'output_tokens': 500_000})"
    refused, allowed = (
        f"Reply([tool('Bash', command='echo > {name}')])" for name in ("refused", "allowed")
    )

    def run(name, options, replies):
        step = f"Print('Work. [[work]]', {['--allowedTools', 'Bash', *options]!r})"
        file = scenario_script(scratch, f"Scenario({name!r}, [{step}], {{'work': [{replies}]}})")
        record([name], "--alongside", "ccwatch daemon", script=file)
        (scratch / "out").rename(scratch / name)

    run("first", [], expensive)
    (session_id,) = [path.name for path in (home / "stopped").iterdir()]
    run("second", ["--resume", session_id], refused)
    assert not list(client_home.rglob("refused"))
    cli("alerts", "allow", session_id)
    run("third", ["--resume", session_id], f"{allowed}, Reply([text('Done.')])")
    assert list(client_home.rglob("allowed"))
