import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from ccwatch.cli import options, output
from ccwatch.config import Home
from ccwatch.render.cells import count_of, duration, escape_control, local_time, short_path, size

if TYPE_CHECKING:
    from ccwatch.service.status.status import Status


@click.command("status")
@click.option("--integrity", is_flag=True, help="Also check every page of the database.")
@options.format_option(["table", "json"])
def command(integrity: bool, format: str) -> None:
    """Show what is running, what is wrong and how to fix it.

    Changes nothing. Exits with 1 only if the database is damaged or cannot be opened.
    """
    from ccwatch.service.status import checks

    status = checks.check(Home.find(), with_integrity=integrity)
    if format == "json":
        click.echo(json.dumps(asdict(status), indent=2))
    else:
        bold, warn = output.styler(sys.stdout, bold=True), output.styler(sys.stdout, fg="yellow")
        for label, text in _lines(status):
            click.echo(f"{bold(f'{label:<10}')}{escape_control(text)}")
        for found in status.problems:
            click.echo(
                f"\n{warn('! ' + escape_control(found.problem))}\n  {escape_control(found.remedy)}"
            )
    if status.integrity not in (None, "ok"):
        sys.exit(1)


def _lines(status: "Status") -> Iterator[tuple[str, str]]:
    from ccwatch.service.status.status import short_list

    if status.is_stopped:
        yield "Ingest", "stopped"
    yield "Daemon", status.daemon + (f" (process {status.daemon_pid})" if status.daemon_pid else "")
    yield "Service", status.service
    for path, state in status.hooks.items():
        yield "Hooks", f"{state} in {short_path(path)}"
    if status.alerts != "off":
        yield "Alerts", "to your command" if status.alerts == "command" else "to the desktop"
    if status.stopped_sessions:
        yield "Stopped", f"{short_list(status.stopped_sessions)} (see: ccwatch alerts allow -h)"
    for root, files in status.roots.items():
        yield "Root", f"{short_path(root)}, {count_of(files, 'file')}"
    behind = f"{count_of(status.unread_files, 'file')} unread for up to {duration(status.lag_ms)}"
    yield "Lag", behind if status.unread_files else "none"
    yield "Spool", count_of(status.spooled_events, "event")
    if not status.rows:
        yield "Database", f"{short_path(status.database)}, {status.integrity or 'not created yet'}"
        return
    yield "Database", f"{short_path(status.database)}, {size(status.size_bytes)}"
    counts = (count_of(n, table.replace("_", " ")[:-1]) for table, n in status.rows.items())
    yield "Rows", ", ".join(counts)
    if status.sync_dir or len(status.machines) > 1:
        synced = f"; synced through {short_path(status.sync_dir)}" if status.sync_dir else ""
        yield "Machines", f"{', '.join(status.machines) or 'none yet'}{synced}"
    yield "Last turn", local_time(status.last_turn_at) if status.last_turn_at else "none"
    yield "Damage", f"{count_of(status.damaged_lines, 'line')}; {status.oversized_lines:,} too long"
    unknown = ", ".join(f"{name} ({count:,})" for name, count in status.unknown_rows.items())
    yield "Unknown", f"row types {unknown}" if unknown else "no row types"
    yield "Unpriced", ", ".join(status.unpriced_models) or "no models"
    if status.integrity:
        yield "Integrity", status.integrity
