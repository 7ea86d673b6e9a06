"""`ccwatch query`: run or list the saved queries."""

from contextlib import suppress

import click

from ccwatch.api import Filters, History, Result
from ccwatch.cli import output
from ccwatch.cli.options import Listing, listing
from ccwatch.config import ADVICE_GIVEN, Home
from ccwatch.errors import UsageError
from ccwatch.query import saved
from ccwatch.utils import extras


def _complete(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    return [query.name for query in History().queries() if query.name.startswith(typed)]


@click.command("query")
@click.argument("name", required=False, shell_complete=_complete)
@click.option("--show-sql", is_flag=True, help="Print the query's SQL instead of running it.")
@click.option(
    "--dialect",
    type=click.Choice(["sqlite", "duckdb", "spark"]),
    default="sqlite",
    help="With --show-sql: the engine that is to run it on the files of `db export`.",
)
@click.option(
    "--from",
    "tree",
    metavar="DIR",
    help="The export's folder or URL. Default: this machine's last.",
)
@listing
def command(
    given: Listing, name: str | None, show_sql: bool, dialect: str, tree: str | None
) -> None:
    """Run a saved query, or list them.

    A file NAME.sql in $CCWATCH_HOME/sql/ becomes a query too, with the same filters.

    \b
    ccwatch query agent-latency
    ccwatch query tool-errors --since 7d --project .
    """
    history = given.history
    if dialect != "sqlite" or tree:
        if not (name and show_sql and dialect != "sqlite"):
            raise UsageError("give them together: query NAME --show-sql --dialect duckdb|spark")
        click.echo(_translated(given, name, dialect, tree))
    elif name is None:
        rows = [(query.name, next(iter(query.comment()), "")) for query in history.queries()]
        output.show(Result(["name", "question"], rows[: given.limit]), given.format)
    elif show_sql:
        click.echo(saved.find(history.home, name).sql(), nl=False)
    else:
        result = history.query(name, given.filters, limit=given.limit)
        add_up = given.limit is None and saved.find(history.home, name).is_built_in
        output.show(result, given.format, given.filters.tz, add_up=add_up)
        _mention_install_once(history.home)


def _translated(given: Listing, name: str, dialect: str, tree: str | None) -> str:
    extras.require("parquet", "sqlglot", "--dialect")
    from ccwatch.query import dialects

    if given.filters != Filters(tz=given.filters.tz) or given.limit is not None:
        raise UsageError("--dialect takes --tz, but no filter: add a WHERE to what it prints")
    home = given.history.home
    tree = dialects.located(home, tree)
    statements = dialects.translate(saved.find(home, name), dialect, tree, given.filters.tz)
    return "\n\n".join(f"{statement};" for statement in statements)


def _mention_install_once(home: Home) -> None:
    with suppress(OSError):
        (home.path / ADVICE_GIVEN).touch(exist_ok=False)
        output.note(
            "Claude Code deletes transcripts after 30 days, and what ccwatch has not read by then "
            "is lost. To have it read them as they are written: ccwatch install"
        )
