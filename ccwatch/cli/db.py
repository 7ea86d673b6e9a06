import click

from ccwatch.api import History
from ccwatch.config import Home
from ccwatch.errors import UsageError, did_you_mean
from ccwatch.render.cells import plain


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
    """Print every table and view with its comments, or those named."""
    rows = (
        History(auto_ingest=False)
        .sql("SELECT tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY type = 'view'")
        .rows
    )
    known = [name for name, _ in rows]
    for name in names:
        if name not in known:
            raise UsageError(f"no table or view {name!r}.{did_you_mean(name, known)}")
    statements = (f"{sql.strip()};" for name, sql in rows if name in (names or known))
    click.echo(plain("\n\n".join(statements), keep="\n\t"))
