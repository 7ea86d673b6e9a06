"""Creates the schema. Each migration runs once; views are recreated whenever sql/ changes."""

import sqlite3
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ccwatch import resources
from ccwatch.db.failures import foreign
from ccwatch.errors import DatabaseError

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = int.from_bytes(b"ccwt")


@cache
def _steps() -> list[Path]:
    return sorted(resources.MIGRATIONS.glob("*.sql"))


def require_sqlite() -> None:
    """Raise if Python's SQLite is too old for the schema, which has STRICT tables."""
    if sqlite3.sqlite_version_info < (3, 37):
        raise DatabaseError(
            f"ccwatch needs SQLite 3.37 or later, and this Python has {sqlite3.sqlite_version}. "
            "Install ccwatch with a newer Python, such as one from uv or python.org."
        )


def is_current(db: sqlite3.Connection, path: Path) -> bool:
    """Whether no migration is due. Raises for a newer format, or another program's file."""
    (application_id,) = db.execute("PRAGMA application_id").fetchone()
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if application_id != APPLICATION_ID:
        # SQLite takes a file of one byte for an empty database.
        is_stub = path.stat().st_size == 1
        if application_id or is_stub or db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise foreign(path)
        return False
    version = max(version, db.execute("SELECT count(*) FROM _sqlite_migrations").fetchone()[0])
    if version > len(_steps()):
        raise DatabaseError(
            f"{path} was written by a newer ccwatch (format {version}; this one reads up to "
            f"{len(_steps())}). It was left as it is: upgrade ccwatch."
        )
    return bool(version == len(_steps()))


def migrate(db: sqlite3.Connection) -> None:
    """Apply every missing step, or none. The caller holds the write lock."""
    from sqlite_utils import Database, Migrations

    migrations = Migrations("ccwatch")
    for step in _steps():
        migrations(name=step.stem)(_script(step))
    database = Database(db, execute_plugins=False, recursive_triggers=False)
    with db:
        db.execute("BEGIN IMMEDIATE")
        migrations.apply(database)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(_steps())}")


def _script(step: Path) -> Callable[["Database"], None]:
    def run(database: "Database") -> None:
        # sqlite-utils would split the script too, but ten times slower. Each statement ends its line.
        statement = ""
        for line in step.read_text(encoding="utf-8").splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                database.execute(statement)
                statement = ""

    return run


def marked_sql(name: str) -> str:
    """The statements of a migration between `-- begin: NAME` and `-- end: NAME`."""
    scripts = "".join(step.read_text(encoding="utf-8") for step in _steps())
    _, rest = scripts.split(f"-- begin: {name}\n")
    statements, _ = rest.split(f"-- end: {name}\n")
    return statements


def view_name(file: Path) -> str:
    """Name the view that an SQL file defines."""
    return file.stem.replace("-", "_")


@cache
def views() -> dict[str, str]:
    """Each view's SELECT, with its opening comment."""
    files = sorted(resources.SQL.glob("base/*.sql")) + sorted(resources.SQL.glob("*.sql"))
    return {view_name(file): file.read_text(encoding="utf-8") for file in files}


def recreate_views(db: sqlite3.Connection) -> None:
    """Drop and create ccwatch's views. Views that users made themselves stay."""
    for name in {*(setting(db, "view_names") or "").split(), *views()}:
        db.execute(f"DROP VIEW IF EXISTS {name}")
    for name, select in views().items():
        db.execute(f"CREATE VIEW {name} AS\n{select}")
    save_setting(db, "view_names", " ".join(views()))


def setting(db: sqlite3.Connection, name: str) -> str | None:
    """Read a value from the `settings` table."""
    row = db.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
    return row[0] if row else None


def save_setting(db: sqlite3.Connection, name: str, value: str) -> None:
    """Write a value to the `settings` table."""
    db.execute("INSERT OR REPLACE INTO settings (name, value) VALUES (?, ?)", [name, value])


def watched_roots(db: sqlite3.Connection) -> list[str]:
    """List the config folders that every catch-up on this machine reads."""
    query = "SELECT path FROM roots WHERE is_watched AND machine = ? ORDER BY path"
    return [path for (path,) in db.execute(query, [setting(db, "machine")])]


#: The tables that are incomplete while `has_pending_work`.
FILLED_LATER = frozenset({"stretches", "context_totals", "rebuilds", "time_totals"})


def has_pending_work(db: sqlite3.Connection) -> bool:
    """Whether a derivation was left for later: see store/derive/pending.py."""
    query = "SELECT 1 FROM main.pending_context UNION ALL SELECT 1 FROM main.pending_times LIMIT 1"
    return db.execute(query).fetchone() is not None
