import json
import shlex
import subprocess
import sys

import pytest
from support import REPOSITORY

from ccwatch.config import Home
from ccwatch.service.install import services


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, scratch, session, claude):
    if source == "wheel":
        run(
            sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", scratch, cwd=REPOSITORY
        )
        (package,) = scratch.glob("*.whl")
    else:
        package = f"git+{REPOSITORY.as_uri()}"
    run(sys.executable, "-m", "venv", scratch / "venv")
    run(scratch / "venv/bin/pip", "install", package)

    session.run_agent(0, 30)
    ccwatch = scratch / "venv/bin/ccwatch"
    answer = run(ccwatch, "query", "agent-latency", "--format", "json", cwd=scratch).stdout
    assert [(row["agent_type"], row["avg_ms"]) for row in json.loads(answer)] == [
        ("Explore", 30_000)
    ]
    run(ccwatch, "install", "--no-service", cwd=scratch)
    (script,) = scratch.glob("venv/**/feed.sh")
    assert str(script) in (claude / "settings.json").read_text()

    (scratch / "CLAUDE.md").write_text("Be brief. <!-- Please. -->")
    (scratch / "budget.toml").write_text("startup = 100")
    run(ccwatch, "context", "check", "--budget", "budget.toml", cwd=scratch)
    if source == "wheel":
        with pytest.raises(subprocess.CalledProcessError) as failure:
            run(ccwatch, "mcp", input="")
        run(*shlex.split(failure.value.stderr.partition("or run: ")[2]))
        run(ccwatch, "mcp", input="")


def test_systemd_accepts_the_unit(scratch, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(scratch))
    unit = scratch / "ccwatch.service"
    unit.write_text(services.Systemd().definition(Home(scratch / 'a "b" 100% $c')))
    assert "ccwatch" not in run("systemd-analyze", "--user", "verify", unit).stderr
