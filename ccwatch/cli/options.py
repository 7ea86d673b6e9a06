"""The options that every listing shares."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import wraps
from typing import Any, NamedTuple

import click

from ccwatch.api import Filters, History
from ccwatch.cli import output
from ccwatch.errors import CcwatchError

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


def _completing(sql: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
        known = History(auto_ingest=False)
        try:
            rows = known.sql(sql).rows if known.home.database.exists() else []
        except CcwatchError:
            return []
        return [name for (name,) in rows if name and name.startswith(typed) and name.isprintable()]

    return complete


_OPTIONS: dict[str, Decorator] = {
    "since": click.option(
        "--since", metavar="TIME", help="today, yesterday, 7d, a date or an ISO time."
    ),
    "until": click.option("--until", metavar="TIME", help="The same forms. A date is included."),
    "tz": click.option(
        "--tz", metavar="ZONE", help="The time zone for days and times, such as Europe/Berlin."
    ),
    "project": click.option(
        "--project",
        metavar="NAME",
        help="A project's name or path, or . for this one.",
        shell_complete=_completing("SELECT DISTINCT name FROM projects"),
    ),
    "session": click.option(
        "--session",
        metavar="ID",
        help="A session's id, or a unique prefix.",
        shell_complete=_completing("SELECT session_id FROM sessions ORDER BY ended_at DESC"),
    ),
    "agent": click.option(
        "--agent",
        metavar="TYPE",
        help="An agent type, or main.",
        shell_complete=_completing("SELECT DISTINCT agent_type FROM turn_totals"),
    ),
    "model": click.option(
        "--model",
        metavar="ID",
        help="A model id.",
        shell_complete=_completing("SELECT DISTINCT model FROM turn_totals"),
    ),
    "limit": click.option(
        "--limit", type=click.IntRange(0, 2**31 - 1), metavar="N", help="Show the first N rows."
    ),
}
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
