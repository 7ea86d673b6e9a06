"""`ccwatch hook EVENT [CCWATCH_HOME]`: the hook for Windows, which may have no POSIX shell.

It does what hooks/feed.sh does, and one set of rules holds for both: never fail, and print nothing
except to stop a session. Claude Code waits for it, so it imports little.
"""

import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from ccwatch.config import Home
from ccwatch.ingest import heartbeat, spool
from ccwatch.resources import COMMAND
from ccwatch.utils import system

# The call's id and duration are at the end of a long payload.
_KEPT_BYTES = 65536
_SESSION_ID = re.compile(rb'\{"session_id": *"([\w-]+)"')


def main() -> None:
    """Hand the event on standard input to ccwatch."""
    with suppress(Exception, KeyboardInterrupt):
        payload = sys.stdin.buffer.read()
        event, home = sys.argv[2], Home.find(*sys.argv[3:4])
        session = os.environ.get("CLAUDE_CODE_SESSION_ID", "")
        if event in ("PreToolUse", "PostToolUse", "PostToolUseFailure"):
            with suppress(OSError, ValueError):
                _stop_if_marked(home, event, session, payload)
        spool.put_event(home, f"{event} {session}\n".encode() + payload[-_KEPT_BYTES:])
        if _needs_ingest(home, event) and not heartbeat.read(home):
            os.environ["CCWATCH_HOME"] = str(home.path)
            system.start_detached([*COMMAND, "ingest", "--after-hook"])


def _mtime(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def _stop_if_marked(home: Home, event: str, session: str, payload: bytes) -> None:
    """Tell Claude Code to stop, if the session has passed `stop_session_usd`."""
    # Older clients name the session only in the payload, and do not stop after a denial.
    named = _SESSION_ID.match(payload)
    mark = home.path / "stopped" / (session or (named[1].decode() if named else ""))
    # If the config is newer than the mark, the limit may have been raised.
    if not 0 < _mtime(home.config) <= _mtime(mark):
        return
    reason = json.loads(mark.read_bytes())
    answer = {"continue": False, "stopReason": reason}
    if event == "PreToolUse" and session:
        answer["hookSpecificOutput"] = {
            "hookEventName": event,
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        }
    print(json.dumps(answer), flush=True)


def _needs_ingest(home: Home, event: str) -> bool:
    if event == "PreToolUse":
        # A limit needs the cost during a run. So does one that may have been set since the last ingest.
        is_config_new = 0 < _mtime(home.config) >= _mtime(home.path / "hook.lock")
        return is_config_new or (home.path / "stopped").is_dir()
    return event in ("Stop", "StopFailure", "SessionEnd")
