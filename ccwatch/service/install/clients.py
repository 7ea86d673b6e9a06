"""Finds which hook events the user's Claude Code accepts.

Before 2.1.101, a client ignores the whole of a settings file that names an event it does not know,
permission rules included. So an event is written only where every client in use is known to have it.
"""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

Version = tuple[int, ...]

# The first client that accepts each event. Every client with hooks accepts the other events.
_FIRST_VERSION = {
    "SessionEnd": (1, 0, 85),
    "PermissionRequest": (2, 0, 45),
    "PostToolUseFailure": (2, 0, 56),
}
_RECENT_SECONDS = 30 * 86400
_MAX_TRANSCRIPTS = 200
_TAIL_BYTES = 65536


def accepts(version: Version | None, event: str) -> bool:
    """Whether a client version accepts a hook event. An unknown version counts as the oldest."""
    return (version or ()) >= _FIRST_VERSION.get(event, ())


def oldest_version(folder: Path) -> Version | None:
    """Return the oldest client that uses a Claude config folder, or None if none is known.

    An editor or an SDK brings a client of its own, so the one on the PATH is not enough.
    """
    versions = [_version_on_path(), *map(_last_version, _recent_transcripts(folder))]
    return min(filter(None, versions), default=None)


def _parse(text: object) -> Version | None:
    match = re.match(r"(\d{1,6})\.(\d{1,6})\.(\d{1,6})", text) if isinstance(text, str) else None
    return tuple(map(int, match.groups())) if match else None


def _version_on_path() -> Version | None:
    """Read the version of `claude` from its installation, which is faster than running it."""
    found = shutil.which("claude")
    if not found:
        return None
    program = Path(os.path.realpath(found))
    for place in (program, *program.parents[:2]):
        if place.parent.name in ("versions", "claude-code") and (version := _parse(place.name)):
            return version
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            package = json.loads((place / "package.json").read_bytes())
            if package["name"].startswith("@anthropic-ai/claude-code"):
                return _parse(package["version"])
    return None


def _recent_transcripts(folder: Path) -> list[Path]:
    dated = []
    with suppress(OSError):
        for path in folder.glob("projects/*/*.jsonl"):
            with suppress(OSError):
                if path.is_file():
                    dated.append((path.stat().st_mtime, path))
    dated = sorted(dated, reverse=True)[:_MAX_TRANSCRIPTS]
    return [path for mtime, path in dated if mtime > dated[0][0] - _RECENT_SECONDS]


def _last_version(transcript: Path) -> Version | None:
    with suppress(OSError), transcript.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        for line in reversed(file.read().splitlines()):
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                return _parse(json.loads(line)["version"])
    return None
