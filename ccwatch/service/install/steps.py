"""The steps of `install` and `uninstall`. All changes are planned before any is applied."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ccwatch import config
from ccwatch.config import ADVICE_GIVEN, INSTALL_RECORD, Home, claude_folders
from ccwatch.errors import CcwatchError
from ccwatch.ingest import catch_up, failures, spool
from ccwatch.service.install import commands, services
from ccwatch.service.install.changes import Change, read
from ccwatch.service.install.settings import Settings, recorded
from ccwatch.utils import system

# `purge` deletes only these, because the user may keep other files in the folder.
_OWN_FILES = (
    "ccwatch.db ccwatch.db-wal ccwatch.db-shm config.toml daemon.log daemon.log.1 daemon.pid "
    "daemon.pid.new daemon.err daemon.lock write.lock next.lock spool.lock hook.lock hook-next.lock "
    "prices.json .prices.json.tmp alerts.json .alerts.json.tmp alerts.lock alert-failed "
    f"copies.lock .ccwatch.db.tmp .snapshot.tmp id {INSTALL_RECORD} {ADVICE_GIVEN}"
).split() + list(failures.ALL)
_OWN_FILES_BY_FOLDER = {
    "spool": r"\d+|\.open-until",
    "backups": r"\.failure|\.?ccwatch-(format-\d+|(auto-|damaged-)?\d{8}-\d{6})\.db(\.tmp|-wal|-shm)?",
    "stopped": r"\.?[\w-]+(\.tmp)?",
    "captures": r"\.?\d{8}T\d{6}\.\d{6}-\w+(\.json)?(\.tmp)?",
    "reports": r"\.?\d{4}-\d\d-\d\d\.html(\.tmp)?|\.unfinished",
}


def settings_files() -> list[Path]:
    """Return the user settings files that Claude Code reads in this environment."""
    folders = claude_folders() if os.environ.get("CLAUDE_CONFIG_DIR") else claude_folders()[:1]
    return _distinct([Path(folder, "settings.json") for folder in folders])


def _distinct(paths: list[Path]) -> list[Path]:
    """Drop the paths that are links to a file already in the list."""
    return list({os.path.realpath(path): path for path in reversed(paths)}.values())[::-1]


def install(
    home: Home, *, with_service: bool, with_status_line: bool, replace: bool, dry_run: bool
) -> Iterator[str]:
    """Install the hooks and the service, yielding a message for each step."""
    record = recorded(home)
    changes = []
    for settings in map(Settings, settings_files()):
        other = settings.hook_target()
        if (
            other
            and not (replace or other.feeds(home))
            and Home(Path(other.home)).database.exists()
        ):
            raise CcwatchError(
                f"the hooks in {settings.path} feed {other.home}, which would stop collecting. "
                f"Set CCWATCH_HOME to that folder, or add --replace to feed {home.path} instead."
            )
        if not settings.our_hooks():
            record[str(settings.path)] = settings.empty_parts()
        record.setdefault(str(settings.path), ["file"])
        if omitted := settings.omitted_events():
            yield (
                f"Left out of {settings.path}: {', '.join(omitted)}. Your Claude Code is not known "
                "to accept them. Run install again once you have used version 2.0.56 or later."
            )
        changes.append(settings.with_hooks(home, status_line=with_status_line))
        if with_status_line and settings.has_other_status_line():
            yield (
                f"{settings.path} already has a status line, which was left as it is. To show "
                f"both, have its script pass its input on to: {commands.plain_status_line()}"
            )
    service = services.for_this_system()
    unit = None
    if with_service and service.is_available():
        unit = Change(service.path, read(service.path), service.definition(home))

    if dry_run:
        yield from _preview([*changes, *([unit] if unit else [])])
    else:
        home.create()
        (home.path / ADVICE_GIVEN).touch()
        _apply(
            Change(
                home.path / INSTALL_RECORD,
                read(home.path / INSTALL_RECORD),
                json.dumps(record, indent=2),
            )
        )
        for change in changes:
            yield f"{'Updated' if _apply(change) else 'Nothing to change in'} {change.path}."
        failures.clear(home, failures.HOOK)
        if unit and (_apply(unit) or not service.is_active()):
            try:
                service.start()
            except CcwatchError as error:
                raise CcwatchError(
                    f"{error}. The hooks are in place, and work without it."
                ) from error
            yield f"Daemon started as a {service.name} user service ({service.path})."
        elif unit:
            yield f"Daemon already running as a {service.name} user service."
    if with_service and not unit:
        yield (
            f"No {service.name} user session here, so no service. The hooks keep the database "
            "current by themselves; for rows as they are written, run: ccwatch daemon"
        )


def uninstall(home: Home, *, dry_run: bool) -> Iterator[str]:
    """Remove the hooks and the service, yielding a message for each step."""
    record = recorded(home)
    paths = _distinct([*settings_files(), *map(Path, record)])
    files = [Settings(path) for path in paths]
    changes = [file.without_hooks(record.get(str(file.path), ["file"])) for file in files]
    service = services.for_this_system()
    unit = Change(service.path, read(service.path), None)
    if dry_run:
        yield from _preview([*changes, unit])
        return
    for change in changes:
        if _apply(change):
            yield f"Hooks removed from {change.path}."
    if unit.is_needed:
        try:
            if service.is_available():
                service.stop()
        except CcwatchError as error:
            yield f"{error}. If a daemon is still running, it ends when you log out."
        unit.apply()
        yield f"Service removed ({service.path})."
    if not any(change.is_needed for change in [*changes, unit]):
        yield "No hooks or service were installed."
    (home.path / INSTALL_RECORD).unlink(missing_ok=True)
    failures.clear(home, *failures.ALL)
    targets = filter(None, (settings.hook_target() for settings in files))
    for hook_home in {home, *(Home(Path(target.home)) for target in targets)}:
        _empty_spool(hook_home)


def _empty_spool(home: Home) -> None:
    """Store the spooled events if possible, then delete them: they hold tool output."""
    spool.close(home)
    if spool.waiting(home) and home.database.exists():
        with suppress(CcwatchError):
            catch_up.drain_spool(home, config.load_for_ingest(home))
    for path in spool.waiting(home):
        Path(path).unlink(missing_ok=True)


def purge(home: Home) -> None:
    """Stop the daemon and delete ccwatch's own files from the data folder."""
    # One that was started by hand would otherwise recreate the database.
    if not services.stop_daemon(home):
        raise CcwatchError("a daemon is still running, so the data was kept: stop it first")
    for name in _OWN_FILES:
        with suppress(FileNotFoundError):
            system.remove(home.path / name)
    for name, pattern in _OWN_FILES_BY_FOLDER.items():
        with suppress(OSError):
            for path in list((home.path / name).iterdir()):
                if re.fullmatch(pattern, path.name):
                    path.unlink()
            (home.path / name).rmdir()
    with suppress(OSError):
        home.path.rmdir()


def _apply(change: Change) -> bool:
    if change.is_needed:
        change.apply()
    return change.is_needed


def _preview(changes: list[Change]) -> Iterator[str]:
    needed = [change.diff() for change in changes if change.is_needed]
    yield from needed or ["Nothing to change."]
