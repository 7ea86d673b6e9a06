"""These tests need what .ci/run supplies: data and programs from outside the repository."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import BIN, HARNESS

CLIENTS = {
    "2.1.358": "client/node_modules/@anthropic-ai/claude-code-linux-*/claude",
    "2.1.77": "client-2.1.77/node_modules/@anthropic-ai/claude-code/cli.js",
}


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in its own hook
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.external)
            # One process runs a whole file, so that its expensive fixtures are built once.
            # The test_large_* files share a history of 400,000 calls.
            name = item.path.stem
            group = "large_history" if name.startswith("test_large_") else name
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def tools():
    """The folder that .ci/run installs programs into."""
    return Path(os.environ["CCWATCH_TEST_TOOLS"])


@pytest.fixture
def client_home(scratch, monkeypatch):
    home = scratch / "dev"
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    return home


@pytest.fixture
def record(tools, scratch, client_home, home):
    def run(scenarios, *options, script=HARNESS / "run.py", client="2.1.358"):
        (program,) = tools.glob(CLIENTS[client])
        path = f"{BIN}:/usr/bin:/bin"
        if program.suffix == ".js":
            path += f":{Path(shutil.which('node')).parent}"
        command = [sys.executable, script, "--claude", program, "--out", scratch / "out"]
        command += ["--home", client_home, "--scenario", *scenarios, *options]
        command += ["--env", f"PATH={path}", "--env", f"CCWATCH_HOME={home}"]
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return scratch / "out"

    return run
