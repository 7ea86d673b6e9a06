"""Checks the database, its contents and its copies for `ccwatch status`."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from ccwatch.config import Config, Home
from ccwatch.db import reader, schema
from ccwatch.db.failures import find_damage, translate_errors
from ccwatch.errors import CcwatchError
from ccwatch.ingest import catch_up
from ccwatch.service.status.status import Status, short_list
from ccwatch.sharing import backup, forget
from ccwatch.store.derive import projects
from ccwatch.store.forget import old_text

_COUNTED_TABLES = ("sessions", "prompts", "turns", "tool_calls", "agent_invocations")


def check(
    home: Home, settings: Config, status: Status, *, with_integrity: bool
) -> catch_up.DatabaseState:
    """Add the database's counts and problems to `status`, and return its ingest state."""
    known = catch_up.DatabaseState()
    try:
        if damage := _find_damage(home, quick=not with_integrity):
            status.integrity = damage
            status.add_problem(
                f"The database is damaged: {damage}",
                "Do not delete it, since expired transcripts cannot be read again. "
                "Run: ccwatch db restore",
            )
        known = catch_up.read_state(home, settings, with_files=True)
        if known.is_readable:
            with (
                translate_errors(home.database, "read"),
                closing(reader.connect(home.database)) as db,
            ):
                _check_contents(db, home, status)
                _check_sharing(db, settings, status)
            if with_integrity and not damage:
                status.integrity = "ok"
        if not damage:
            _check_backups(home, status)
    except CcwatchError as error:
        if status.integrity is None:
            status.integrity = "unreadable"
            status.add_problem(str(error), "Nothing is stored until the database can be opened.")
    return known


def _find_damage(home: Home, *, quick: bool) -> str | None:
    with translate_errors(home.database, "read"):
        if not home.database.exists():
            return None
        with closing(reader.connect(home.database)) as db:
            return find_damage(db, quick=quick)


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
        status.add_problem(
            f"Lines are damaged or too long in {short_list([row[0] for row in damaged])}.",
            "Nothing to do: every whole record was read. If you fix a file, it is read again.",
        )
    query = "SELECT DISTINCT model FROM spend_totals WHERE cost_usd IS NULL OR unpriced_turns"
    status.unpriced_models = sorted(model for (model,) in db.execute(query))
    if status.unpriced_models:
        status.add_problem(
            f"No price for {short_list(status.unpriced_models)}, so costs leave that out.",
            f"Add prices to {home.config}; `ccwatch query cost-by-model` prints the lines.",
        )


def _check_sharing(db: sqlite3.Connection, settings: Config, status: Status) -> None:
    query = "SELECT DISTINCT machine FROM roots WHERE id IN (SELECT root_id FROM places) ORDER BY 1"
    status.machines = [machine for (machine,) in db.execute(query)]
    status.sync_dir = settings.sync_dir
    if settings.sync_dir:
        if not os.path.isdir(os.path.dirname(settings.sync_dir)):
            status.add_problem(
                f"{settings.sync_dir} does not exist.", "Mount it, or fix `sync_dir`."
            )
        for reason in json.loads(schema.setting(db, "postponed_snapshots") or "[]"):
            status.add_problem(
                f"Not merged: {reason.rstrip('.')}.", "It is tried again when it changes."
            )
    if schema.setting(db, forget.UNFINISHED):
        status.add_problem("Traces of something forgotten remain.", "Run: ccwatch db forget")
    if schema.setting(db, old_text.PENDING):
        status.add_problem(
            "Text that an older version stored is not all removed yet.", "Run: ccwatch ingest"
        )
    for path in filter(os.path.exists, json.loads(schema.setting(db, old_text.DAMAGED) or "[]")):
        status.add_problem(
            f"{path} is damaged, and may hold text that an older version stored.", "Delete it."
        )
    stored = {
        project
        for cwd, project in db.execute("SELECT DISTINCT cwd, project FROM places")
        if any(projects.matches(cwd, glob) for glob in settings.exclude)
    }
    if stored:
        status.add_problem(
            f"Work in {short_list(sorted(stored))} was stored before it was excluded.",
            "To remove it: ccwatch db forget --project NAME",
        )


def _check_backups(home: Home, status: Status) -> None:
    if failure := backup.last_failure(home):
        status.add_problem(f"The daily backup failed: {failure}", "It is tried again every hour.")
