"""Finds out whether collection has stopped. Cheap enough for every command and the status line."""

import os
from collections.abc import Iterator
from pathlib import Path

from ccwatch.config import INSTALL_RECORD, Home
from ccwatch.errors import CcwatchError
from ccwatch.ingest import failures, heartbeat

_INSTALL = "Run: ccwatch install"


def stop_reasons(home: Home) -> Iterator[tuple[str, str]]:
    """Yield each reason why transcripts are not read automatically, with its remedy."""
    if reason := failures.read(home, failures.INGEST):
        yield reason.rstrip("."), "Fix that, then run: ccwatch ingest"
    if heartbeat.read(home):
        return  # a daemon needs no hooks
    problems = list(_hook_problems(home)) if os.path.exists(home.path / INSTALL_RECORD) else []
    yield from problems
    if not problems and (reason := failures.read(home, failures.HOOK)):
        yield reason, _INSTALL


def _hook_problems(home: Home) -> Iterator[tuple[str, str]]:
    """Yield the problems in the settings files. A hook that never runs cannot report its own."""
    from ccwatch.service.install.settings import Settings, recorded

    for path in map(Path, recorded(home)):
        if not os.path.isdir(path.parent):
            continue
        try:
            settings = Settings(path)
        except (CcwatchError, OSError):
            yield f"{path} cannot be read, so its hooks do not run", "Fix the file."
            continue
        target = settings.hook_target()
        if settings.values.get("disableAllHooks"):
            yield f"{path} turns all hooks off", "Remove `disableAllHooks` from it."
        elif settings.has_plugin():
            continue
        elif target is None:
            yield f"the hooks are gone from {path}", f"{_INSTALL} (or: ccwatch uninstall)"
        elif not target.feeds(home):
            yield f"the hooks in {path} now feed {target.home}", f"{_INSTALL} --replace"
        elif gone := [f for f in (target.python, target.script) if f and not os.path.exists(f)]:
            yield f"the hooks need {gone[0]}, which is gone", _INSTALL
