"""What is running, what is wrong and how to mend it. Looks at everything and changes nothing."""

import json
import os
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ccwatch import config
from ccwatch.config import Config, Home
from ccwatch.db import locks, reader, schema
from ccwatch.db.failures import explained
from ccwatch.errors import CcwatchError
from ccwatch.ingest import catch_up, discovery, heartbeat, spool
from ccwatch.ingest.summary import Summary
from ccwatch.installer import services, steps
from ccwatch.installer.settings import Settings
from ccwatch.sharing import forget
from ccwatch.store import projects

_COUNTED_TABLES = ("sessions", "prompts", "turns", "tool_calls", "agent_invocations")
_LATE_SECONDS = 120
_MOST_NAMED = 5


@dataclass
class Trouble:
    problem: str
    remedy: str


@dataclass
class Status:
    database: str
    size_bytes: int = 0
    #: watching, backfilling, polling, failing, stuck or stopped.
    daemon: str = "stopped"
    daemon_pid: int | None = None
    #: active, inactive or none.
    service: str = "none"
    #: Settings file to installed, outdated, plugin, disabled, unreadable or none.
    hooks: dict[str, str] = field(default_factory=dict)
    #: Root to the number of transcript files in it.
    roots: dict[str, int] = field(default_factory=dict)
    unread_files: int = 0
    #: How long ago the oldest unread file was written.
    lag_ms: int = 0
    spooled_events: int = 0
    rows: dict[str, int] = field(default_factory=dict)
    last_turn_at: str | None = None
    #: Those whose work is in the database.
    machines: list[str] = field(default_factory=list)
    sync_dir: str | None = None
    damaged_lines: int = 0
    oversized_lines: int = 0
    unknown_rows: dict[str, int] = field(default_factory=dict)
    unpriced_models: list[str] = field(default_factory=list)
    #: ok or what is wrong, if it was checked.
    integrity: str | None = None
    problems: list[Trouble] = field(default_factory=list)

    def flag(self, problem: str, remedy: str) -> None:
        self.problems.append(Trouble(problem, remedy))


def check(home: Home, *, with_integrity: bool) -> Status:
    status = Status(str(home.database))
    settings = Config()
    known = catch_up.Known()
    try:
        settings = config.load(home)
    except CcwatchError as error:
        status.flag(str(error), "Mend the file; until then no other command runs.")
    try:
        known = catch_up.look(home, settings, with_files=True)
        if known.is_readable:
            with explained(home.database, "read"), closing(reader.connect(home.database)) as db:
                _check_contents(db, home, status)
                _check_sharing(db, settings, status)
                if with_integrity:
                    _check_integrity(db, status)
    except CcwatchError as error:
        status.integrity = "unreadable"
        status.flag(str(error), "Nothing is stored until the database can be opened.")
    _check_daemon(home, status)
    _check_hooks(home, status)
    _check_lag(home, settings, known, status)
    return status


def _check_contents(db: sqlite3.Connection, home: Home, status: Status) -> None:
    files = (home.database, Path(f"{home.database}-wal"))
    status.size_bytes = sum(file.stat().st_size for file in files if file.exists())
    for table in _COUNTED_TABLES:
        status.rows[table] = db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    status.last_turn_at = db.execute(
        """SELECT max(at) FROM turns WHERE thread_id IN (
            SELECT thread_id FROM turn_totals WHERE at = (SELECT max(at) FROM turn_totals))"""
    ).fetchone()[0]
    status.unknown_rows = dict(
        db.execute(
            """SELECT key, sum(value) FROM files, json_each(unknown_rows)
            WHERE unknown_rows IS NOT NULL GROUP BY key ORDER BY 2 DESC"""
        )
    )
    damaged = db.execute(
        """SELECT path, damaged_lines, oversized_lines FROM files
        WHERE damaged_lines OR oversized_lines ORDER BY mtime_ns DESC"""
    ).fetchall()
    status.damaged_lines = sum(row[1] for row in damaged)
    status.oversized_lines = sum(row[2] for row in damaged)
    if damaged:
        status.flag(
            f"Lines are damaged or too long in {_some([row[0] for row in damaged])}.",
            "Nothing to do: every whole record was read. If you mend a file, it is read again.",
        )
    query = "SELECT DISTINCT model FROM spend_totals WHERE cost_usd IS NULL OR unpriced_turns"
    status.unpriced_models = sorted(model for (model,) in db.execute(query))
    if status.unpriced_models:
        status.flag(
            f"No price for {_some(status.unpriced_models)}, so costs leave that out.",
            f"Add prices to {home.config}; `ccwatch query cost-by-model` prints the lines.",
        )


def _check_sharing(db: sqlite3.Connection, settings: Config, status: Status) -> None:
    query = "SELECT DISTINCT machine FROM roots WHERE id IN (SELECT root_id FROM places) ORDER BY 1"
    status.machines = [machine for (machine,) in db.execute(query)]
    status.sync_dir = settings.sync_dir
    if settings.sync_dir:
        if not os.path.isdir(os.path.dirname(settings.sync_dir)):
            status.flag(f"{settings.sync_dir} is not there.", "Mount it, or mend `sync_dir`.")
        for reason in json.loads(schema.setting(db, "postponed_snapshots") or "[]"):
            status.flag(f"Not merged: {reason.rstrip('.')}.", "It is tried again when it changes.")
    if schema.setting(db, forget.UNFINISHED):
        status.flag("Traces of something forgotten remain.", "Run: ccwatch db forget")
    stored = {
        project
        for cwd, project in db.execute("SELECT DISTINCT cwd, project FROM places")
        if any(projects.matches(cwd, glob) for glob in settings.exclude)
    }
    if stored:
        status.flag(
            f"Work in {_some(sorted(stored))} was stored before it was excluded.",
            "To remove it: ccwatch db forget --project NAME",
        )


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _check_integrity(db: sqlite3.Connection, status: Status) -> None:
    status.integrity = db.execute("PRAGMA integrity_check(1)").fetchone()[0]
    if status.integrity != "ok":
        status.flag(
            f"The database is damaged: {status.integrity}",
            "Restore a backup, or run the sqlite3 shell's .recover on a copy. Do not delete it: "
            "expired transcripts cannot be read again.",
        )


def _check_daemon(home: Home, status: Status) -> None:
    service = services.for_this_system()
    if service.path.exists():
        status.service = "active" if service.is_active() else "inactive"
    if beat := heartbeat.read(home):
        status.daemon, status.daemon_pid = beat.state, beat.pid
        if beat.state == "failing":
            status.flag(
                f"The daemon cannot work: {beat.problem}", "It goes on once that is mended."
            )
        elif beat.problem:
            status.flag(
                f"The daemon {beat.problem}, so new rows take a few seconds.",
                "Nothing is lost. If a watch limit is the cause, raise fs.inotify.max_user_watches.",
            )
    elif locks.is_held(home.daemon_lock):
        status.daemon = "stuck"
        status.flag("A daemon is running but does not answer.", f"See {home.log}, and restart it.")
    elif status.service != "none":
        status.flag(
            "The service is installed, but no daemon is running.",
            f"Run `ccwatch install` to start it. If it stops again, see {home.log}.",
        )


def _check_hooks(home: Home, status: Status) -> None:
    for path in dict.fromkeys([*steps.settings_files(), *map(Path, steps.recorded(home))]):
        try:
            settings = Settings(path)
        except (CcwatchError, OSError) as error:
            status.hooks[str(path)] = "unreadable"
            status.flag(str(error), "Claude Code cannot read it either.")
            continue
        state = status.hooks[str(path)] = _hook_state(settings, home)
        if state == "outdated":
            status.flag(f"The hooks in {path} are of another ccwatch.", "Run: ccwatch install")
        elif state == "disabled":
            status.flag(f"{path} turns all hooks off.", "Remove `disableAllHooks` from it.")
    if status.daemon == "stopped" and set(status.hooks.values()) == {"none"}:
        status.flag(
            "Nothing reads transcripts by itself, and Claude Code deletes them after 30 days.",
            "Run: ccwatch install",
        )


def _hook_state(settings: Settings, home: Home) -> str:
    plugins = settings.values.get("enabledPlugins")
    has_plugin = isinstance(plugins, dict) and any(
        name.startswith("ccwatch@") and is_on for name, is_on in plugins.items()
    )
    if not (has_plugin or settings.our_hooks()):
        return "none"
    if settings.values.get("disableAllHooks"):
        return "disabled"
    if not settings.our_hooks():
        return "plugin"
    return "installed" if settings.has_hooks(home) else "outdated"


def _check_lag(home: Home, settings: Config, known: catch_up.Known, status: Status) -> None:
    unread = []
    for root in catch_up.all_roots(settings, known.watched_roots):
        summary = Summary()
        unread += catch_up.changed_files([discovery.root_target(root)], known, summary)
        if os.path.isdir(root) or root in settings.roots:
            status.roots[root] = summary.found_files
        if root in settings.roots and not os.path.isdir(f"{root}/projects"):
            status.flag(f"{root} has no projects/ folder.", f"Check `roots` in {home.config}.")
        for path, reason in summary.problems[:_MOST_NAMED]:
            status.flag(f"Cannot read {path}: {reason}.", "Mend its permissions, or remove it.")
    status.unread_files = len(unread)
    status.spooled_events = len(spool.waiting(home))
    if unread:
        status.lag_ms = max(time.time_ns() - min(file.mtime_ns for file in unread), 0) // 10**6
    if status.lag_ms > _LATE_SECONDS * 1000 and status.daemon != "backfilling":
        status.flag("Some transcripts have not been read yet.", "Run: ccwatch ingest")
    if not any(status.roots.values()) and not status.rows.get("turns"):
        status.flag("No transcripts found.", "Set CLAUDE_CONFIG_DIR, or `roots` in config.toml.")
