"""Prints Claude Code's status line. It never ingests, and leaves out any part that fails."""

import json
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

from ccwatch.config import Home
from ccwatch.db import reader
from ccwatch.db.failures import primary_code
from ccwatch.ingest import failures, spool
from ccwatch.parse import status_line
from ccwatch.render.cells import dollars, duration, escape_control, total_cost
from ccwatch.reports import budgets
from ccwatch.reports.periods import Period
from ccwatch.service.status import collection

_STOPPED = "ccwatch is not collecting: run ccwatch status"


def main() -> None:
    """Read Claude Code's JSON from standard input and print the line."""
    payload: dict[str, Any] = {}
    parts: list[str] = []
    with suppress(Exception):
        if not sys.stdin.isatty():
            payload = dict(json.loads(sys.stdin.buffer.read().decode(errors="replace")))
    for source in (_spend_or_warning, _limits, _context):
        with suppress(Exception):
            for part in source(payload):
                parts.append(part)  # one at a time, so that a failure keeps those before it
    with suppress(OSError, AttributeError):  # stdout is None if it was closed
        sys.stdout.buffer.write(f"{' · '.join(parts) or 'ccwatch: no data yet'}\n".encode())
        sys.stdout.flush()


def _spend_or_warning(payload: dict[str, Any]) -> Iterator[str]:
    """Yield the spend, or a warning if collection has stopped and the spend would be too low."""
    home = Home.find()
    if any(collection.stop_reasons(home)):
        yield _STOPPED
        return
    if failures.read(home, failures.CONFIG):
        yield "ccwatch: mistake in config.toml"
    try:
        yield from _spend(home, payload)
    except sqlite3.DatabaseError as error:
        if primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            yield "ccwatch's database is damaged: run ccwatch status"


def _spend(home: Home, payload: dict[str, Any]) -> Iterator[str]:
    now = datetime.now(UTC)
    with closing(reader.connect(home.database, timeout=0.1)) as db:
        if (usd := budgets.spent_in(db, str(payload.get("session_id")))) is not None:
            yield f"{dollars(usd)} session"
        today = budgets.spent(db, Period.around("day", now.astimezone().date()))
        yield f"{total_cost(today.cost_usd, today.unpriced_turns)} today"
        known = [each for each in budgets.check(db, now) if each.used_rate is not None]
        if most_used := max(known, key=lambda each: each.used_rate or 0, default=None):
            project = f"{escape_control(most_used.project)} " if most_used.project else ""
            yield f"{most_used.used_rate:.0%} of {project}{most_used.period} budget"


def _limits(payload: dict[str, Any]) -> Iterator[str]:
    limits = status_line.limits(payload)
    for limit in limits:
        left_seconds = (limit.resets_at or 0) - time.time()
        resets = f" ({duration(left_seconds // 60 * 60_000)})" if 60 < left_seconds < 86400 else ""
        yield f"{'5h' if limit.hours == 5 else 'week'} {limit.used_rate:.0%}{resets.replace(' 00s', '')}"
    if limits:
        readings = {name: payload.get(name) for name in ("transcript_path", "rate_limits")}
        spool.put(Home.find(), "StatusLine", json.dumps(readings))


def _context(payload: dict[str, Any]) -> Iterator[str]:
    if (rate := status_line.context_rate(payload)) is not None:
        yield f"context {rate:.0%}"
