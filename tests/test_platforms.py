"""Tests macOS and Windows behaviour on any POSIX system, with stand-ins where ccwatch meets them."""

import json
import os
import sqlite3
import subprocess
import sys
from queue import SimpleQueue

import pytest
from builder import Transcript
from support import select
from watchdog.events import FileModifiedEvent

from ccwatch import config, resources
from ccwatch.service.daemon import watches
from ccwatch.service.status import checks
from ccwatch.store import roots
from ccwatch.utils import system


def test_cowork_and_xcode_are_found_on_a_mac(scratch, history, home, monkeypatch):
    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    monkeypatch.setitem(config._APP_FOLDERS, sys.platform, config._APP_FOLDERS["darwin"])
    library = scratch / "home" / "Library"
    tasks = library / "Application Support/Claude/local-agent-mode-sessions/one/two"
    for name, cwd in (("local_a", "/sessions/calm-eager-noether"), ("local_b", None)):
        Transcript(tasks / name / ".claude", cwd=cwd or f"{tasks / name}/outputs").reply(0)
        Transcript(None, path=tasks / name / "audit.jsonl").reply(0, dimes=50)
    Transcript(library / "Developer/Xcode/CodingAssistant/ClaudeAgentConfig").reply(0)
    history.ingest()
    query = "SELECT project, round(cost_usd, 6) FROM cost_by_project ORDER BY 1"
    assert select(home, query) == [("/home/dev/shop", 0.1), ("Cowork", 0.2)]
    assert select(home, "SELECT DISTINCT account FROM spend WHERE project = 'Cowork'") == [
        (str(tasks),)
    ]


def test_roots_take_globs(scratch, history, configure, cli):
    configure(f'roots = ["{scratch}/each/*/.claude", "{scratch}/[old]"]')
    for folder in ("each/a/.claude", "[old]", "each/b/other"):
        Transcript(scratch / folder).reply(0)
    assert history.ingest().turns == 2
    Transcript(scratch / "each/later/.claude").reply(0)
    assert history.ingest().turns == 1
    assert "no projects/" not in cli("status").stdout


def test_a_config_folder_with_a_comma_is_one_path(scratch, history, cli, monkeypatch):
    folder = scratch / "Acme, Inc" / ".claude"
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder))
    monkeypatch.chdir(scratch)
    Transcript(folder).reply(0)
    assert history.ingest().turns == 1
    cli("install", "--no-service")
    assert list(scratch.rglob("settings.json")) == [folder / "settings.json"]


def test_events_with_resolved_paths_keep_the_name_of_the_link(scratch, monkeypatch):
    class FSEvents(watches.Observer):
        def schedule(self, handler, path, **options):
            handler.dispatch(FileModifiedEvent(f"{os.path.realpath(path)}/shop/a.jsonl"))

    monkeypatch.setattr(watches, "Observer", FSEvents)
    (scratch / "disk").mkdir()
    (scratch / "projects").symlink_to(scratch / "disk")
    hints = SimpleQueue()
    watching = watches.Watches(hints)
    watching.update([f"{scratch}/projects"])
    watching.close()
    assert hints.get_nowait() == f"{scratch}/projects/shop/a.jsonl"


def test_macs_with_the_factory_name_stay_apart(scratch, monkeypatch):
    monkeypatch.setattr(system, "host_name", lambda: "MacBook-Pro.local")
    monkeypatch.setattr(roots.schema, "setting", lambda *_: None)
    names = []
    for folder in ("home", "bin", "home"):
        monkeypatch.setenv("HOME", str(scratch / folder))
        names.append(roots.machine_name(None, config.Config()))
    assert names[0] == names[2] != names[1]
    assert names[0].startswith("MacBook-Pro-")


def test_an_old_sqlite_is_named(cli, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "SQLite 3.37 or later" in cli("ingest", exit_code=1).stderr


def test_status_reads_the_cleanup_period_and_managed_settings(cli, claude, scratch, monkeypatch):
    monkeypatch.setattr(checks, "_MANAGED_FOLDER", scratch)
    claude.mkdir()
    (claude / "settings.json").write_text('{"cleanupPeriodDays": 7}')
    assert "after 7 days" in cli("status", "--format", "json").stdout
    cli("install", "--no-service")
    (scratch / "managed-settings.json").write_text('{"allowManagedHooksOnly": true}')
    status = json.loads(cli("status", "--format", "json").stdout)
    assert list(status["hooks"].values()) == ["disabled"]
    assert "allowManagedHooksOnly" in status["problems"][0]["problem"]


@pytest.mark.parametrize(("version", "has_args"), [("2.1.138", False), ("2.1.139", True)])
def test_windows_hooks_suit_the_oldest_client(cli, claude, scratch, monkeypatch, version, has_args):
    home = scratch / "O'Neil $data"
    monkeypatch.setenv("CCWATCH_HOME", str(home))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.setattr(system, "IS_WINDOWS", True)
    Transcript(claude, version=version).reply(0)
    cli("install", "--no-service", "--statusline")
    settings = json.loads((claude / "settings.json").read_bytes())
    (hook,) = settings["hooks"]["PostToolUse"][0]["hooks"]
    assert ("args" in hook) == has_args
    command = [hook["command"], *hook["args"]] if has_args else ["bash", "-c", hook["command"]]
    done = subprocess.run(command, input=b"{}", env={}, capture_output=True, check=True)
    assert done.stdout + done.stderr == b""
    assert [path.read_text() for path in home.glob("spool/[0-9]*")] == ["PostToolUse \n{}"]
    line = ["bash", "-c", settings["statusLine"]["command"]]
    assert b"$" in subprocess.run(line, input=b"{}", capture_output=True, check=True).stdout
    assert "Collection has stopped" not in cli("status").stdout
    cli("uninstall")
    assert not (claude / "settings.json").exists()


def test_in_git_bash_the_plugin_hands_over_to_ccwatch(history, home, scratch):
    history.ingest()
    (scratch / "bin" / "ccwatch").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m ccwatch "$@"')
    (scratch / "bin" / "ccwatch").chmod(0o755)
    (scratch / "bin" / "tail").symlink_to("/bin/false")  # so that only ccwatch can write the event
    hooks = json.loads((resources.HOOKS / "hooks.json").read_bytes())["hooks"]
    command = hooks["PostToolUse"][0]["hooks"][0]["command"]
    environment = {"OS": "Windows_NT", "CLAUDE_PLUGIN_ROOT": str(resources.HOOKS.parent)}
    subprocess.run(["bash", "-c", command], input=b"{}", env=os.environ | environment, check=True)
    assert [path.read_text() for path in home.glob("spool/[0-9]*")] == ["PostToolUse \n{}"]
