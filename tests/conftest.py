import os
import subprocess
import sys
import time

import pytest
from builder import Transcript
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from ccwatch import History
from ccwatch.cli import cli as ccwatch_cli

settings.register_profile(
    "long",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("short", settings.get_profile("long"))
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "short"))


@pytest.hookimpl(trylast=True)  # after Hypothesis has marked its tests
def pytest_collection_modifyitems(items):
    """Cut each property test to a fifth of its examples in the short profile.

    A test's own `max_examples` overrides any profile, and Hypothesis has no public way to scale it.
    """
    if settings.get_current_profile_name() != "short" or "CCWATCH_FUZZ_EXAMPLES" in os.environ:
        return
    for test in {item.function for item in items if item.get_closest_marker("hypothesis")}:
        full = test._hypothesis_internal_use_settings
        examples = max(full.max_examples // 5, 1)
        test._hypothesis_internal_use_settings = settings(full, max_examples=examples)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Isolate every test from the real home, Claude folder and service manager."""
    for name in (
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "XDG_CACHE_HOME",
        "COLUMNS",
        "CLAUDE_CODE_SESSION_ID",
    ):
        monkeypatch.delenv(name, raising=False)
    for folder in ("home", "bin"):
        (tmp_path / folder).mkdir()
    for program in ("systemctl", "launchctl"):
        (tmp_path / "bin" / program).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / "bin" / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    monkeypatch.setenv("CCWATCH_HOME", str(tmp_path / "ccwatch"))
    monkeypatch.setenv("TZ", "UTC")
    if sys.platform == "win32":  # the registry has no scratch copy
        monkeypatch.setattr("ccwatch.service.install.services.RunKey.is_available", lambda _: False)
    else:
        time.tzset()
    return tmp_path


@pytest.fixture
def claude(scratch):
    return scratch / "claude"


@pytest.fixture
def home(scratch):
    return scratch / "ccwatch"


@pytest.fixture
def history():
    return History()


@pytest.fixture
def session(claude):
    """A transcript that is on disk as soon as a row is added."""
    return Transcript(claude)


@pytest.fixture
def configure(home):
    def write(text):
        home.mkdir(exist_ok=True)
        (home / "config.toml").write_text(text, encoding="utf-8")

    return write


@pytest.fixture
def cli():
    """Runs a command in this process, and checks its exit code."""

    def invoke(*arguments, exit_code=0, **options):
        arguments = [str(argument) for argument in arguments]
        result = CliRunner().invoke(ccwatch_cli, arguments, catch_exceptions=False, **options)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke


@pytest.fixture
def start():
    """Starts a command in a process of its own, which does not outlive the test."""
    processes = []

    def popen(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-P", "-m", "ccwatch", *map(str, arguments)]
        processes.append(subprocess.Popen(command, **pipes | options))
        return processes[-1]

    yield popen
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def browse(start):
    """Starts `ccwatch browse` on a free port, and returns its address."""
    return lambda: start("browse", "--port", "0").stdout.readline().split()[2]
