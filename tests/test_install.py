import json
import os
import plistlib
import stat
import subprocess
import sys

import pytest
from builder import Transcript
from support import count, fire, select, wait_until

from ccwatch import resources
from ccwatch.service.install import services

THEIRS = {
    "env": {"API_KEY": "secret", "NAME": "Zoë"},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "ding"}]}], "PreToolUse": []},
}


def put_client_on_path(scratch, version):
    """As the native installer lays it out. It is never run."""
    program = scratch / "versions" / version
    program.parent.mkdir(exist_ok=True)
    program.touch(0o755)
    (scratch / "bin" / "claude").unlink(missing_ok=True)
    (scratch / "bin" / "claude").symlink_to(program)


@pytest.fixture
def settings(claude, scratch):
    claude.mkdir(exist_ok=True)
    put_client_on_path(scratch, "2.1.358")
    return claude / "settings.json"


@pytest.fixture
def manager(scratch):
    """Stands in for systemctl and launchctl, and returns a reader of the calls that change anything."""
    script = f"""#!/bin/sh
        case "$*" in
            *is-active*) test -e {scratch}/active ;;
            "print gui/"*/*)
                test -e {scratch}/loaded || exit 113
                test -e {scratch}/active && echo "state = running" || echo "state = not running" ;;
            *show-environment | print*) ;;
            bootout*)
                echo "$*" >> {scratch}/calls
                rm -f {scratch}/loaded {scratch}/active; touch {scratch}/unloading ;;
            bootstrap*)
                if rm {scratch}/unloading || test -e {scratch}/loaded; then exit 5; fi
                echo "$*" >> {scratch}/calls; touch {scratch}/loaded ;;
            *restart* | kickstart*) echo "$*" >> {scratch}/calls; touch {scratch}/active ;;
            *) echo "$*" >> {scratch}/calls ;;
        esac"""
    for program in ("systemctl", "launchctl"):
        (scratch / "bin" / program).write_text(script)
    (scratch / "calls").touch()
    return lambda: (scratch / "calls").read_text().splitlines()


def commands(settings, event):
    groups = json.loads(settings.read_bytes())["hooks"][event]
    return [hook["command"] for group in groups for hook in group["hooks"]]


def run_hook(command, payload):
    """With nothing of the user's shell."""
    done = subprocess.run(
        ["/bin/sh", "-c", command],
        input=json.dumps(payload),
        env={"PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(
    "text",
    [
        None,
        "{}",
        json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n",
        "\ufeff" + json.dumps(THEIRS, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
        '{\n    "hooks": {}\n}\n',
    ],
)
def test_uninstall_takes_out_exactly_what_install_added(cli, settings, text):
    if text is not None:
        settings.write_bytes(text.encode())
    cli("install")
    installed = settings.read_bytes()
    assert "feed.sh" in commands(settings, "PostToolUse")[0]
    assert "Nothing to change" in cli("install").stdout
    assert settings.read_bytes() == installed
    cli("uninstall")
    assert (settings.read_bytes().decode() if settings.exists() else None) == text


def test_a_symlink_its_mode_and_other_hooks_survive(cli, settings, scratch):
    real = scratch / "dotfiles.json"
    real.write_text(json.dumps(THEIRS))
    real.chmod(0o640)
    settings.symlink_to(real)
    cli("install")
    assert settings.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert commands(settings, "Stop")[0] == "ding"
    changed = json.loads(real.read_text())
    changed["hooks"]["SessionEnd"][0]["hooks"].append({"type": "command", "command": "later"})
    real.write_text(json.dumps(changed))
    cli("uninstall")
    assert (commands(settings, "Stop"), commands(settings, "SessionEnd")) == (["ding"], ["later"])


@pytest.mark.parametrize("text", ['{"a": 1,}', "[]", '{"hooks": {"Stop": {}}}', '{"a": 1, "a": 2}'])
def test_settings_that_do_not_parse_are_left_alone(cli, settings, manager, text):
    settings.write_text(text)
    (line,) = cli("install", exit_code=1).stderr.splitlines()
    assert str(settings) in line
    assert (settings.read_text(), manager()) == (text, [])


def test_a_dry_run_shows_the_change_and_makes_none(cli, settings, home, manager):
    text = json.dumps(THEIRS)
    settings.write_text(text)
    shown = cli("install", "--dry-run").stdout
    assert "feed.sh" in shown and "ccwatch" in shown and "secret" not in shown
    assert (settings.read_text(), home.exists(), manager()) == (text, False, [])


def test_installed_hooks_alone_keep_the_database_current(
    cli, session, settings, scratch, monkeypatch
):
    home = scratch / "it's a $HOME"
    monkeypatch.setenv("CCWATCH_HOME", str(home))
    session.reply(0)
    cli("install", "--no-service")
    assert count(home, "turns") == 1
    session.reply(1)
    run_hook(commands(settings, "Stop")[0], {"session_id": session.id})
    wait_until(lambda: count(home, "turns") == 2)


def test_a_hook_is_silent_after_ccwatch_is_removed(cli, settings):
    cli("install")
    command = commands(settings, "Stop")[0].replace(str(resources.HOOKS), "/removed")
    run_hook(command, {"padding": "x" * 200_000})


def test_the_systemd_service(cli, manager, home, monkeypatch):
    monkeypatch.setattr(services, "for_this_system", services.Systemd)
    unit = services.Systemd().path
    cli("install", "--no-service")
    assert (unit.exists(), manager()) == (False, [])
    cli("install")
    cli("install")
    assert f'ExecStart="{sys.executable}" -P -m ccwatch daemon' in unit.read_text()
    assert f'Environment="CCWATCH_HOME={home}"' in unit.read_text()
    cli("uninstall")
    assert [call.split()[1] for call in manager()] == [
        "daemon-reload",
        "enable",
        "restart",
        "disable",
    ]
    assert not unit.exists() and (home / "ccwatch.db").exists()


def test_the_launchd_service(cli, manager, home, monkeypatch):
    monkeypatch.setattr(services, "for_this_system", services.Launchd)
    cli("install")
    job = plistlib.loads(services.Launchd().path.read_bytes())
    assert job["Label"] == "ccwatch.daemon"  # uninstall finds an earlier install's job by this
    assert job["ProgramArguments"][0] == sys.executable
    assert job["EnvironmentVariables"] == {"CCWATCH_HOME": str(home)}
    cli("uninstall")
    assert [call.split()[0] for call in manager()] == ["bootstrap", "kickstart", "bootout"]


def test_install_starts_a_launchd_job_that_has_exited(cli, manager, scratch, monkeypatch):
    monkeypatch.setattr(services, "for_this_system", services.Launchd)
    cli("install")
    assert "already running" in cli("install").stdout
    (scratch / "active").unlink()
    assert "Daemon started" in cli("install").stdout
    assert (scratch / "active").exists()


def test_purge_asks_stops_the_daemon_and_spares_other_files(cli, home, start):
    cli("install")
    daemon = start("daemon")
    wait_until(lambda: (home / "daemon.pid").exists())
    (home / "reports").mkdir()
    (home / "reports" / "notes.txt").write_text("mine")
    cli("uninstall", "--purge", input="n\n", exit_code=1)
    assert (home / "ccwatch.db").exists()
    cli("uninstall", "--purge", input="y\n")
    assert daemon.wait() == 0
    assert [path.name for path in home.rglob("*")] == ["reports", "notes.txt"]


def test_status_names_each_problem_with_its_remedy(cli, session, home, settings):
    def status(*options):
        return json.loads(cli("status", "--format", "json", *options).stdout)

    assert status()["problems"][0]["remedy"] == "Run: ccwatch install"
    assert not home.exists()

    session.reply(0)
    cli("install")
    healthy = status("--integrity")
    assert (healthy["problems"], healthy["integrity"], healthy["rows"]["turns"]) == ([], "ok", 1)
    assert healthy["hooks"] == {str(settings): "installed"}

    session.reply(1, model="local-llm")
    session.append({"type": "weather"}, "junk")
    assert status()["unread_files"] == 1
    cli("ingest")
    settings.write_text(settings.read_text().replace(sys.executable, "/old/python"))
    ailing = status()
    assert (ailing["damaged_lines"], ailing["unknown_rows"]) == (1, {"weather": 1})
    assert (ailing["unpriced_models"], len(ailing["problems"])) == (["local-llm"], 3)
    assert all(trouble["remedy"] in cli("status").stdout for trouble in ailing["problems"])


FIRST_EVENTS = {"PreToolUse", "PostToolUse", "Stop", "SubagentStop"}
ALL_EVENTS = FIRST_EVENTS | {"SessionEnd", "PermissionRequest", "PostToolUseFailure"}


def events(settings):
    return set(json.loads(settings.read_bytes())["hooks"])


@pytest.mark.parametrize(
    ("on_path", "in_transcripts", "expected"),
    [
        ("2.1.358", [], ALL_EVENTS),
        ("unknown", [], FIRST_EVENTS),
        ("unknown", ["2.0.56"], ALL_EVENTS),
        ("1.0.84", ["2.1.358"], FIRST_EVENTS),
        ("2.1.358", ["2.0.55", "2.1.358"], ALL_EVENTS - {"PostToolUseFailure"}),
        ("2.0.44", [], FIRST_EVENTS | {"SessionEnd"}),
    ],
)
def test_only_events_that_every_client_accepts_are_written(
    cli, settings, scratch, claude, on_path, in_transcripts, expected
):
    put_client_on_path(scratch, on_path)
    for version in in_transcripts:
        Transcript(claude, version=version).reply(0)
    assert ("Left out" in cli("install").stdout) == (expected != ALL_EVENTS)
    assert events(settings) == expected


def test_an_npm_client_counts_and_a_long_unused_one_does_not(cli, settings, scratch, claude):
    package = scratch / "node_modules" / "@anthropic-ai" / "claude-code"
    package.mkdir(parents=True)
    (package / "package.json").write_text(
        '{"name": "@anthropic-ai/claude-code", "version": "2.0.45"}'
    )
    (package / "cli.js").touch(0o755)
    (scratch / "bin" / "claude").unlink()
    (scratch / "bin" / "claude").symlink_to(package / "cli.js")
    old, new = Transcript(claude, version="1.0.60"), Transcript(claude)
    old.reply(0)
    new.reply(0)
    os.utime(old.path, (0, 0))
    cli("install")
    assert events(settings) == ALL_EVENTS - {"PostToolUseFailure"}


@pytest.mark.parametrize("repair", ["install", "cost", "daemon"])
def test_the_hook_that_disables_settings_is_removed(cli, settings, start, repair):
    settings.write_text(json.dumps(THEIRS))
    cli("install")
    healthy = json.loads(settings.read_text())
    old = healthy | {"hooks": healthy["hooks"] | {"StopFailure": healthy["hooks"]["SessionEnd"]}}
    settings.write_text(json.dumps(old))
    assert "permission rules" in cli("status").stdout
    assert "StopFailure" in events(settings)
    (start if repair == "daemon" else cli)(repair)
    wait_until(lambda: json.loads(settings.read_text()) == healthy)


def test_uninstall_stores_and_deletes_spooled_events(cli, session, settings, home):
    call = session.call(0)
    cli("install")
    payload = {"session_id": session.id, "tool_use_id": call, "duration_ms": 7}
    fire("PostToolUse", payload | {"tool_response": "secret"})
    fire("PostToolUse", b'{"tool_response": "secret, and cut sh')
    cli("uninstall")
    fire("PostToolUse", payload)  # from a session that is still open
    assert list((home / "spool").iterdir()) == []
    assert select(home, "SELECT run_ms FROM tool_calls") == [(7,)]
