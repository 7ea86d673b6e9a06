"""The options that every listing shares."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import wraps
from typing import Any, NamedTuple

import click

from ccwatch.api import Filters, History
from ccwatch.cli import output
from ccwatch.config import Home
from ccwatch.errors import CcwatchError
from ccwatch.query.caveats import known_values
from ccwatch.query.dimensions import BY_FILTER, option_name
from ccwatch.query.run import open_scope

FORMATS = ("table", "json", "jsonl", "csv", "markdown")
PAGE_FORMATS = ("table", "markdown", "json", "html")
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Listing(NamedTuple):
    """The values of the shared options, as a command receives them."""

    history: History
    filters: Filters
    limit: int | None
    format: str


def history(no_ingest: bool = False) -> History:
    """Return the History for a command. --no-ingest also counts before the command's name."""
    no_ingest = no_ingest or click.get_current_context().find_root().params.get("no_ingest", False)
    return History(auto_ingest=not no_ingest, progress=output.ProgressBar(), may_spawn=True)


def _completing(name: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
        home = Home.find()
        if not home.database.exists():
            return []
        try:
            with open_scope(home, Filters()) as scope:
                if name == "project":
                    values = [
                        row[0] for row in scope.db.execute("SELECT DISTINCT name FROM projects")
                    ]
                else:
                    values = known_values(scope.db, name)
        except CcwatchError:
            return []
        return [each for each in values if each and each.startswith(typed) and each.isprintable()]

    return complete


_OPTIONS: dict[str, Decorator] = {
    "since": click.option(
        "--since", metavar="TIME", help="today, monday, last week, 7d, 2026-06, a date or a time."
    ),
    "until": click.option(
        "--until", metavar="TIME", help="The same forms. A day, week or month is included."
    ),
    "tz": click.option(
        "--tz", metavar="ZONE", help="The time zone for days and times, such as Europe/Berlin."
    ),
    **{
        name: click.option(
            option_name(name),
            metavar=each.metavar,
            help=each.help,
            shell_complete=_completing(name),
        )
        for name, each in BY_FILTER.items()
    },
    "status": click.option(
        "--status", metavar="STATUS", help="Only rows with this status, such as error."
    ),
    "sort": click.option("--sort", metavar="COLUMN", help="Sort by it, largest or latest first."),
    "reverse": click.option("--reverse", is_flag=True, help="Reverse the order."),
    "columns": click.option("--columns", metavar="A,B", help="Show only these columns."),
    "limit": click.option(
        "--limit", type=click.IntRange(0, 2**31 - 1), metavar="N", help="Show the first N rows."
    ),
}
#: The filters that every report can apply, because all its events have a place.
PLACE_FILTERS = tuple(name for name, each in BY_FILTER.items() if each.level == "place")
LIMIT = _OPTIONS["limit"]
NO_INGEST = click.option("--no-ingest", is_flag=True, help="Answer from the database as it is.")


def format_option(formats: Sequence[str]) -> Decorator:
    """Return a --format option with those choices."""
    return click.option(
        "--format", type=click.Choice(formats), default="table", help="Default: table."
    )


def shared(*names: str, formats: Sequence[str] = FORMATS) -> Decorator:
    """Add the named options, --format and --no-ingest to a command.

    The command receives their values as one `Listing`.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def wrapper(no_ingest: bool, **given: Any) -> None:
            format = given.pop("format") if formats else "table"
            limit = given.pop("limit") if "limit" in names else None
            root = click.get_current_context().find_root().params
            given["tz"] = given.get("tz") or root.get("tz")
            taken = [field.name for field in fields(Filters) if field.name in (*names, "tz")]
            filters = Filters(**{name: given.pop(name) for name in taken})
            function(Listing(history(no_ingest), filters, limit, format), **given)

        command: Callable[..., None] = wrapper
        options = [
            *(_OPTIONS[name] for name in names),
            *([format_option(formats)] if formats else []),
            NO_INGEST,
        ]
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


listing = shared(*_OPTIONS)
