"""The `db` commands: backups, merging, forgetting, exporting and the schema."""

import os
import re
from contextlib import closing
from typing import TYPE_CHECKING

import click

from ccwatch import config
from ccwatch.api import History
from ccwatch.cli import options, output
from ccwatch.config import Config, Home
from ccwatch.errors import CcwatchError, UsageError, did_you_mean
from ccwatch.render.cells import count_of, dollars, escape_control, size
from ccwatch.utils import extras, system

if TYPE_CHECKING:
    from ccwatch.sharing.merge import Merged


@click.group("db")
def command() -> None:
    """Work with the database itself."""


@command.command()
def path() -> None:
    """Print where the database is.

    \b
    sqlite3 "$(ccwatch db path)"
    """
    click.echo(Home.find().database)


@command.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
def schema(names: tuple[str, ...]) -> None:
    """Print every table and view with its comments, or those named.

    The ones to start from come first, and the internal ones last.
    """
    from ccwatch.db import glossary

    rows = (
        History(auto_ingest=False)
        .sql("SELECT tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY type = 'view'")
        .rows
    )
    known = [name for name, _ in rows]
    for name in names:
        if name not in known:
            raise UsageError(f"no table or view {name!r}.{did_you_mean(name, known)}")
    start = [f"--   {name:<16} {row}" for name, row in glossary.START_HERE.items()]
    statements = [] if names else ["\n".join(["-- Start from these. One row is:", *start])]
    for name, sql in sorted(rows, key=lambda row: glossary.sort_key(row[0])):
        if name in (names or known):
            is_marked = glossary.is_internal(name) and not re.match(r"CREATE (UNIQUE )?INDEX", sql)
            mark = "-- Internal: for ccwatch's own bookkeeping.\n" if is_marked else ""
            statements.append(f"{mark}{glossary.with_overrides(name, sql).strip()};")
    click.echo(escape_control("\n\n".join(statements), keep="\n\t"))


def _caught_up(no_ingest: bool) -> tuple[Home, Config]:
    history = options.history(no_ingest)
    output.notes(history.refresh())
    return history.home, config.load_for_ingest(history.home)


@command.command()
@click.argument("file", required=False, type=click.Path())
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@click.option("--for-daemon", is_flag=True, hidden=True)
@options.NO_INGEST
def backup(file: str | None, force: bool, for_daemon: bool, no_ingest: bool) -> None:
    """Write a verified copy of the database to FILE, even while the daemon runs.

    Without FILE the copy goes to $CCWATCH_HOME/backups/, where `db forget` reaches it.
    """
    from ccwatch.sharing.backup import backup, last_failure, take_if_due

    if for_daemon:
        system.lower_priority()
        copy = take_if_due(Home.find())
        if failure := last_failure(Home.find()):
            raise CcwatchError(f"the daily backup failed: {failure}")
    else:
        copy = backup(_caught_up(no_ingest)[0], file, overwrite=force)
    if copy:
        click.echo(escape_control(f"Copied to {copy} ({size(copy.stat().st_size)})."))


@command.command()
@click.argument("file", required=False, type=click.Path())
def restore(file: str | None) -> None:
    """Restore the newest good backup, or FILE, and read the transcripts again.

    A damaged database is moved to backups/. An undamaged one stays, and gets the rows that it lacks.
    What `db forget` removed stays removed. The daemon may be running.
    """
    from ccwatch.service.install.services import database_released
    from ccwatch.sharing.restore import restore

    history = options.history(no_ingest=False)
    with database_released(history.home):
        done = restore(history.home, config.load_for_ingest(history.home), file)
    if done.kept:
        click.echo(escape_control(f"Moved the damaged database to {done.kept}."))
    if done.source:
        click.echo(escape_control(f"Restored {done.source}."))
    elif done.kept:
        click.echo("There is no good backup, so the history now starts with the oldest transcript.")
    else:
        click.echo("The database is not damaged, so it stays.")
    for merged in done.merged:
        click.echo(_added(merged))
    output.notes(done.notes)
    summary = history.ingest()
    click.echo(f"Added {count_of(summary.turns, 'turn')} from the transcripts.")
    output.notes(summary.caveats())
    if done.kept:
        output.note("Delete the damaged file once you miss nothing: `db forget` cannot clean it.")


@command.command()
@click.option("--drop", type=click.Path(), metavar="DIR", help="Stop reading DIR.")
@click.option(
    "--moved-to", type=click.Path(), metavar="NEW", help="With --drop: count its history under NEW."
)
@options.format_option(["table", "json", "csv"])
def roots(drop: str | None, moved_to: str | None, format: str) -> None:
    """List the Claude config folders that ccwatch remembers, or drop one.

    The history of a dropped folder stays.
    """
    history = History(auto_ingest=False)
    if drop is None:
        if moved_to:
            raise UsageError("--moved-to needs --drop, with the folder's old path")
        query = """SELECT path, account, count(DISTINCT session_id) AS sessions
            FROM roots LEFT JOIN places ON root_id = roots.id
            WHERE (machine, path) IN (SELECT machine, path FROM roots WHERE is_watched)
            GROUP BY path ORDER BY path"""
        return output.show(history.sql(query), format)

    from ccwatch.store import roots
    from ccwatch.store.store import Store

    settings = config.load_for_ingest(history.home)
    new = moved_to and config.real_path(moved_to)
    if new and not os.path.isdir(f"{new}/projects"):
        raise UsageError(f"{new} has no projects/ folder")
    with closing(Store(history.home, settings)) as store:
        old = roots.find_droppable(store.watched_roots(), settings, drop)
        with store.transaction() as db:
            roots.drop(db, settings, store.machine, old, new)
    outcome = f"counts under {new}" if new else "stays"
    return click.echo(escape_control(f"Dropped {old}. Its history {outcome}."))


def _added(merged: "Merged") -> str:
    counts = f"{count_of(merged.turns, 'turn')} and {count_of(merged.prompts, 'prompt')}"
    return escape_control(f"Added {counts} from {merged.source}.")


@command.command()
@click.argument(
    "sources", nargs=-1, required=True, type=click.Path(readable=False), metavar="DB..."
)
def merge(sources: tuple[str, ...]) -> None:
    """Merge other ccwatch databases into this one.

    Order and repeats do not matter: what both databases have counts once. A DB is never changed.
    """
    for merged in History().merge(*sources):
        click.echo(_added(merged))


@command.command()
@click.option("--no-publish", is_flag=True, help="Only merge the others' snapshots.")
@click.option("--for-daemon", is_flag=True, hidden=True)
@options.NO_INGEST
def sync(no_publish: bool, for_daemon: bool, no_ingest: bool) -> None:
    """Leave a snapshot in `sync_dir`, and merge the others there.

    The daemon does this by itself.
    """
    from ccwatch.sharing.sync import sync

    if for_daemon:
        system.lower_priority()
    done = sync(*_caught_up(no_ingest or for_daemon), publish=not no_publish)
    for merged in done.merged:
        click.echo(_added(merged))
    if done.published:
        click.echo(escape_control(f"Wrote {done.published}."))
    elif not (done.merged or for_daemon):
        click.echo("Nothing new.")
    output.notes(f"Left for later: {reason}." for reason in done.postponed)


@command.command()
@click.option("--project", metavar="NAME", help="A project's name or path, or . for this one.")
@click.option("--session", metavar="ID", help="A session's id, or a unique prefix.")
@click.option("--user", metavar="NAME", help="A user's name.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def forget(project: str | None, session: str | None, user: str | None, yes: bool) -> None:
    """Remove a project, a session or a user's sessions for good.

    It goes from the database and from ccwatch's backups, snapshot, reports and log, and neither
    ingest nor merge brings it back. Claude Code's own transcripts stay.
    """
    from ccwatch.reports.weekly.archive import save_reports
    from ccwatch.sharing import forget

    home, settings = _caught_up(no_ingest=False)
    if forget.finish(home, settings):
        click.echo("Removed the traces of what was last forgotten.")
        if project is None and session is None and user is None:
            return
    target = forget.find(home, project=project, session=session, user=user)
    title = f" ({target.title})" if target.title else ""
    name = f"project {target.project}" if target.project else f"session {target.session_id}{title}"
    if target.user:
        name = f"user {target.user}"
    held = f"{count_of(target.turns, 'turn')} in {count_of(target.sessions, 'session')}"
    name += "".join(f" and {other}" for other in target.other_spellings)
    what = escape_control(f"{name}: {held}, {dollars(target.cost_usd)}")
    if not yes:
        click.confirm(f"Forget {what}? This cannot be undone", abort=True, err=True)
    forget.forget(home, settings, target)
    if home.reports.is_dir():
        save_reports(home)
    click.echo(f"Forgot {what}.")
    output.note("Other machines, exports and backups outside ccwatch's folder still have it.")
    if target.user:
        output.note("That user's new sessions are still stored.")
    if target.project:
        output.note(f"New sessions there are stored, unless `exclude` in {home.config} names it.")


@command.command()
@click.argument("folder", type=click.Path(), metavar="DIR")
@click.option("--with-titles", is_flag=True, help="Include session titles and agent descriptions.")
@click.option(
    "--pseudonyms",
    is_flag=True,
    help="Disguise users, accounts, paths, remotes, branches, tickets and pull requests.",
)
@options.NO_INGEST
def export(folder: str, with_titles: bool, pseudonyms: bool, no_ingest: bool) -> None:
    """Write the facts as Parquet, by machine and month.

    Many machines can export into one DIR, and each replaces only its own files.

    \b
    ccwatch db export /mnt/team/ccwatch
    ccwatch query weekly-cost --show-sql --dialect duckdb | duckdb
    """
    extras.require("parquet", "pyarrow", "db export")
    from ccwatch.sharing.export import export

    done = export(*_caught_up(no_ingest), folder, with_titles=with_titles, pseudonyms=pseudonyms)
    rows = count_of(sum(done.rows.values()), "row")
    click.echo(escape_control(f"Wrote {rows} to {count_of(done.files, 'file')} in {done.folder}."))
