"""`ccwatch context`: show, compare and trend."""

import json
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from ccwatch.api import Result
from ccwatch.cli import output
from ccwatch.cli.defaulting import DefaultingGroup
from ccwatch.cli.options import FORMATS, PAGE_FORMATS, Listing, shared
from ccwatch.cli.subjects import context_subject
from ccwatch.errors import UsageError

if TYPE_CHECKING:
    from ccwatch.render.page import Page
    from ccwatch.reports.context.allocation import Allocation

_FILTERS = ("since", "until", "tz", "project", "session", "agent", "model")
_FOR_CI = ("check", "lock")
_SHOWN_SOURCES = 20
_CUT_CANDIDATES = 5
_WINDOW_MAX = click.option(
    "--window-max",
    type=click.IntRange(1, 10**10),
    metavar="TOKENS",
    help="The window's size. Default: what the session shows, else the model's.",
)


class _Group(DefaultingGroup):
    """Imports the CI commands only when they are run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *_FOR_CI]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _FOR_CI:
            found: click.Command = getattr(import_module("ccwatch.cli.context_check"), cmd_name)
            return found
        return super().get_command(ctx, cmd_name)


@click.group("context", cls=_Group, default="show")
def command() -> None:
    """Show what fills the context window, and what each source costs.

    \b
    ccwatch context
    ccwatch context --since 30d --project .
    ccwatch context 5637d220 --tree
    """


def _print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


@command.command()
@click.argument("what", required=False)
@click.option("--steps", is_flag=True, help="List what entered before each turn.")
@click.option("--versions", is_flag=True, help="Name the commit of each instruction file loaded.")
@click.option("--tree", is_flag=True, help="Show six buckets against the window.")
@click.option("--all", "show_all", is_flag=True, help=f"List more than {_SHOWN_SOURCES} sources.")
@click.option(
    "--cut-candidates",
    type=click.IntRange(0),
    metavar="N",
    help="With --tree, how many of the largest items to name. Default: 5.",
)
@_WINDOW_MAX
@shared(*_FILTERS, "limit", formats=(*FORMATS, "html"))
def show(
    given: Listing,
    what: str | None,
    steps: bool,
    versions: bool,
    tree: bool,
    show_all: bool,
    cut_candidates: int | None,
    window_max: int | None,
) -> None:
    """Rank the sources of the context by what they cost.

    WHAT is a session's id, a day, a range DAY..DAY, an age such as 7d, a project's folder, or a
    transcript or folder of them, which is read without being added to your history.
    Default: the current or latest session.

    \b
    ccwatch context --since 30d --format html > context.html
    ccwatch context 5637d220 --steps
    """
    from ccwatch.reports.context import page

    format, tz = given.format, given.filters.tz
    if steps + versions + tree > 1:
        raise UsageError("give only one of --steps, --versions and --tree")
    if cut_candidates is not None and not tree:
        raise UsageError("--cut-candidates goes with --tree")
    cuts = _CUT_CANDIDATES if cut_candidates is None else cut_candidates
    if (format == "html" and (steps or versions)) or (tree and format in ("jsonl", "csv")):
        view = "--tree" if tree else "--steps" if steps else "--versions"
        raise UsageError(f"{view} cannot be written as {format}; try --format json")
    with context_subject(given, what) as (name, contexts, filters):
        if steps or versions:
            result = contexts.steps(filters) if steps else contexts.versions(filters)
            result.rows = result.rows[: given.limit]
            if format == "table":  # without the ids, or the sizes in bytes
                result = Result(
                    result.columns[:-2], [row[:-2] for row in result.rows], result.caveats
                )
            output.show(result, format, tz)
        elif tree and format != "html":
            whole = contexts.allocation(filters, window_max)
            if format == "json":
                _print_json(whole.as_json(cuts))
                output.notes(whole.caveats + whole.window_caveats())
            else:
                output.show_report(whole, lambda _: page.tree(whole, name, cuts), format, tz)
        elif format in ("jsonl", "csv"):
            output.show(contexts.ranking(filters, given.limit), format, tz)
        else:
            found = contexts.sources(filters)
            limit = given.limit if show_all or given.limit is not None else _SHOWN_SOURCES
            if format == "json":
                found.sources = found.sources[: given.limit]

            def layout(_: object) -> "Page":
                ranking = page.ranking(found, name, limit)
                if format != "html" or not found.turns:
                    return ranking
                whole = contexts.allocation(filters, window_max)
                if whole.session_id:
                    ranking.zoomables = lambda: [contexts.chart(filters)]
                return page.with_pictures(ranking, whole, contexts.growth(filters))

            output.show_report(found, layout, format, tz)


@command.command()
@click.argument("old", metavar="A")
@click.argument("new", metavar="B")
@click.option(
    "--top-items",
    type=click.IntRange(0),
    default=10,
    metavar="N",
    help="How many changed items to list. Default: 10.",
)
@_WINDOW_MAX
@shared("tz", "project", "agent", "model", formats=PAGE_FORMATS)
def compare(given: Listing, old: str, new: str, top_items: int, window_max: int | None) -> None:
    """Compare the context of two sessions, ranges or transcripts.

    \b
    ccwatch context compare 5637d220 yesterday
    ccwatch context compare 2026-06-01..2026-06-07 2026-06-08..2026-06-14
    """
    from ccwatch.reports.context import allocation
    from ccwatch.reports.context.page import comparison

    sides = []
    for what in (old, new):
        with context_subject(given, what) as (_, contexts, filters):
            sides.append(contexts.allocation(filters, window_max))
    before, after = sides
    if given.format == "json":
        whole = {"old": before.as_json(), "new": after.as_json()}
        deltas = allocation.compare(before, after, top_items)
        _print_json({"schema_version": allocation.SCHEMA_VERSION, **whole, **deltas})
        notes = (note for side in sides for note in side.caveats + side.window_caveats())
        output.notes(dict.fromkeys(notes))
    else:
        page = comparison((old, new), before, after, top_items)
        output.show_report(page, lambda _: page, given.format, given.filters.tz)


@command.command()
@click.argument("subjects", nargs=-1, metavar="[WHAT]...")
@_WINDOW_MAX
@shared(*_FILTERS, "limit", formats=(*FORMATS, "html"))
def trend(given: Listing, subjects: tuple[str, ...], window_max: int | None) -> None:
    """Show each session's buckets, oldest first.

    WHAT is as for `show`. Default: the last 7 days.

    \b
    ccwatch context trend --since 30d --project .
    """
    from ccwatch.reports.context import page

    filters = given.filters
    is_unbounded = not (filters.since or filters.until or filters.session)
    sessions: dict[tuple[str, str], Allocation] = {}
    for what in subjects or ["7d" if is_unbounded else None]:
        with context_subject(given, what) as (_, contexts, chosen):
            found = contexts.trend(chosen, window_max)
            sessions |= {(each.started_at, each.session_id): each for each in found}
    ordered = [sessions[start] for start in sorted(sessions)][: given.limit]
    table = page.trend(ordered)
    if given.format == "json":
        _print_json([each.as_json() for each in ordered])
        assumed = (note for each in ordered for note in each.window_caveats())
        output.notes(dict.fromkeys([*table.caveats, *assumed]))
    elif given.format in ("jsonl", "csv"):
        rows = [tuple(row.values()) for row in page.trend_rows(ordered)]
        output.show(Result(page.TREND_COLUMNS, rows, [*table.caveats]), given.format, filters.tz)
    else:
        output.show_report(table, lambda _: table, given.format, filters.tz)
