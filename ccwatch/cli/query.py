"""`ccwatch query`: run or list the saved queries."""

from contextlib import suppress

import click

from ccwatch.api import Filters, History, Result
from ccwatch.cli import output
from ccwatch.cli.options import Listing, listing
from ccwatch.config import ADVICE_GIVEN, Home
from ccwatch.errors import UsageError
from ccwatch.query import arrange, saved
from ccwatch.render.cells import escape_control
from ccwatch.utils import extras


def _complete(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    return [query.name for query in History().queries() if query.name.startswith(typed)]


@click.command("query", add_help_option=False)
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
@click.option(
    "-h",
    "--help",
    "wants_help",
    is_flag=True,
    help="Show this message, or explain the columns of NAME.",
)
def command(
    given: Listing,
    name: str | None,
    show_sql: bool,
    dialect: str,
    tree: str | None,
    wants_help: bool,
) -> None:
    """Run a saved query, or list them.

    A file NAME.sql in $CCWATCH_HOME/sql/ becomes a query too, with the same filters.

    \b
    ccwatch query agent-latency
    ccwatch query tool-errors --since 7d --project .
    ccwatch query agent-runs --status error --sort cost --limit 5
    """
    history = given.history
    if wants_help:
        context = click.get_current_context()
        click.echo(_explanation(context, history.home, name) if name else context.get_help())
    elif dialect != "sqlite" or tree:
        if not (name and show_sql and dialect != "sqlite"):
            raise UsageError("give them together: query NAME --show-sql --dialect duckdb|spark")
        click.echo(_translated(given, name, dialect, tree))
    elif name is None:
        rows = [(query.name, next(iter(query.comment()), "")) for query in history.queries()]
        result = Result(["name", "question"], [*rows])
        arrange.arrange_rows(result, given.filters, given.limit, "the list of queries")
        arrange.choose_columns(result, given.filters)
        output.show_listing(result, given)
    elif show_sql:
        click.echo(saved.find(history.home, name).sql(), nl=False)
    else:
        result = history.query(name, given.filters, limit=given.limit)
        output.show_listing(result, given, add_up=saved.find(history.home, name).is_built_in)
        _mention_install_once(history.home)


def _explanation(context: click.Context, home: Home, name: str) -> str:
    """Describe a query from its opening comment, and explain each of its columns."""
    from ccwatch.db.glossary import meaning

    query = saved.find(home, name)
    columns = History(home.path, auto_ingest=False).query(name, limit=0).columns
    question, *details = map(escape_control, query.comment() or [""])
    formatter = context.make_formatter()
    formatter.write_usage(f"{context.command_path} {escape_control(query.name)}", "[OPTIONS]")
    with formatter.indentation():
        for paragraph in filter(None, (question, " ".join(details))):
            formatter.write_paragraph()
            formatter.write_text(paragraph)
    with formatter.section("Columns"):
        formatter.write_dl(
            [
                (escape_control(column), meaning(query.name, column) if query.is_built_in else "")
                for column in columns
            ]
        )
    return f"{formatter.getvalue()}\nFor the options: {context.command_path} --help"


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
