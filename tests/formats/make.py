"""Adds the fixture for a new format. Run it once, at the release: python tests/formats/make.py

It holds a made-up history, and every kind of row that a user can have stored.
"""

import gzip
import json
import os
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from random import Random

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "helpers"))

from builder import Transcript, new_id, stamp  # noqa: E402
from conversation import Conversation  # noqa: E402
from replay import tangled_history  # noqa: E402
from support import select  # noqa: E402

from ccwatch import History  # noqa: E402
from ccwatch.cli import cli  # noqa: E402

QUERIES = (
    "daily-cost cost-by-session agent-latency agent-errors tool-latency context-cost cache-rebuilds"
).split()


def write_history(claude):
    for seed in range(3):
        tangled_history(claude, Random(seed))
    talk = Conversation(Transcript(claude))
    talk.load(8000, Bash=4000, mcp__tracker__find=2000)
    talk.instruct("/home/dev/shop/CLAUDE.md", "." * 2000)
    talk.say()
    talk.read(4100, "/home/dev/shop/cart.py", "." * 4000)
    talk.turn(5200, read=0, pause=900)
    session = talk.transcript
    session.row("system", 950, subtype="api_error", error={"status": 529}, retryInMs=500)
    session.row(
        "system",
        951,
        subtype="stop_hook_summary",
        hookInfos=[{"command": "lint", "durationMs": 80}],
    )
    session.append({"type": "custom-title", "sessionId": session.id, "customTitle": "Fix the cart"})
    link = {"type": "pr-link", "sessionId": session.id, "timestamp": stamp(960)}
    session.append(link | {"prNumber": 7, "prRepository": "acme/shop"})
    session.result(970, new_id("toolu"))  # its call is in no file
    return session


def spool_events(home, session):
    call = {"tool_use_id": new_id("toolu"), "tool_name": "Bash", "duration_ms": 40}
    limit = {"used_percentage": 40, "resets_at": datetime(2026, 6, 10, 15, tzinfo=UTC).timestamp()}
    payload = call | {"transcript_path": str(session.path), "rate_limits": {"five_hour": limit}}
    for nth, event in enumerate(
        ["PreToolUse", "PermissionRequest", "PostToolUse", "Stop", "StatusLine"]
    ):
        (home / "spool" / str(nth)).write_text(f"{event} {session.id}\n{json.dumps(payload)}")


def main(folder):
    claude, home = folder / "claude", folder / "ccwatch"
    os.environ.clear()
    os.environ.update(
        HOME=str(folder), CLAUDE_CONFIG_DIR=str(claude), CCWATCH_HOME=str(home), TZ="UTC"
    )
    os.chdir(folder)
    home.mkdir()
    (home / "config.toml").write_text('machine = "laptop"\nuser = "dev"')
    session, secret = write_history(claude), Transcript(claude, "/home/dev/secret")
    secret.reply(0)
    History().ingest()
    cli(["ingest", "--user", "ci", str(session.path)], standalone_mode=False)
    spool_events(home, session)
    for command in ("profile start first", "profile mark halfway", "profile stop"):
        cli([*command.split(), "--session", session.id], standalone_mode=False)
    cli(["db", "forget", "--project", "secret", "--yes"], standalone_mode=False)

    ((version,),) = select(home, "PRAGMA user_version")
    answers = {name: list(History().query(name)) for name in QUERIES}
    with open(HERE / f"{version}.json", "x") as file:
        json.dump(answers, file, separators=(",", ":"))
    (HERE / f"{version}.db.gz").write_bytes(gzip.compress((home / "ccwatch.db").read_bytes()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
