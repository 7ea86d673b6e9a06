"""Results go to stdout; progress and caveats go to stderr."""

import os
import sys
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, TextIO

import click

from ccwatch.api import Result, Summary
from ccwatch.query.arrange import find_column
from ccwatch.query.times import in_zone
from ccwatch.render import cells

if TYPE_CHECKING:
    from ccwatch.cli.options import Listing
    from ccwatch.render.page import Page

_PROGRESS_FROM_BYTES = 20_000_000
_ERASE_LINE_AND_SHOW_CURSOR = "\r\x1b[K\x1b[?25h"
# A table leaves these out when they are zero in every row.
_SHOWN_IF_ANY = ("unlogged_usd", "unpriced_turns", "cache_write_1h_tokens")


def styler(stream: TextIO, **style: Any) -> Callable[[str], str]:
    """Return a function that styles text, or leaves it plain if the stream takes no colour."""
    is_plain = not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return str if is_plain else partial(click.style, **style)


def note(text: str) -> None:
    """Print a dimmed message to stderr."""
    sys.stdout.flush()
    print(styler(sys.stderr, dim=True)(cells.escape_control(text, keep="\n")), file=sys.stderr)


def notes(texts: Iterable[str]) -> None:
    """Print each message to stderr."""
    for text in texts:
        note(text)


def terminal_width() -> int | None:
    """Return the terminal's width, or None for a pipe or a file, where nothing is cut."""
    if sys.stdout.isatty() or os.environ.get("COLUMNS"):
        from shutil import get_terminal_size

        return get_terminal_size().columns
    return None


def show(
    result: Result,
    format: str,
    tz: str | None = None,
    *,
    add_up: bool = False,
    keep: Collection[str] = (),
) -> None:
    """Print a result and its caveats.

    With `add_up`, a cost table ends with a total. A narrow table drops the columns in `keep` last.
    """
    with in_zone(tz):
        if format != "table":
            from ccwatch.render.formats import WRITERS

            WRITERS[format](result.columns, result.rows, sys.stdout)
        elif result.rows:
            _show_table(result, keep, add_up=add_up)
        else:
            note("No rows.")
    notes(result.caveats)


def show_listing(result: Result, given: "Listing", *, add_up: bool = False) -> None:
    """Print a result as the shared options ask. A table keeps the column it is sorted by."""
    filters = given.filters
    keep = [*result.columns] if filters.columns else []
    if filters.sort and not keep:
        keep = [find_column(result.columns, filters.sort)]
    show(result, given.format, filters.tz, add_up=add_up and given.limit is None, keep=keep)


def page_lines(page: "Page") -> list[str]:
    """Render a page for this terminal."""
    from ccwatch.render.text import Styles, terminal

    out = sys.stdout
    styles = Styles(styler(out, bold=True), styler(out, dim=True), styler(out, fg="cyan"))
    return list(terminal(page, terminal_width(), styles))


def show_report(data: Any, layout: Callable[[Any], "Page"], format: str, tz: str | None) -> None:
    """Print a report and its caveats.

    `data` is a dataclass with `caveats`. JSON is made from it, and other formats from `layout(data)`.
    """
    with in_zone(tz):
        if format == "json":
            import json
            from dataclasses import asdict

            print(json.dumps(asdict(data), indent=2))
        elif format == "html":
            from ccwatch.render.html import html

            sys.stdout.buffer.write(html(layout(data)).encode(errors="replace"))
        elif format == "markdown":
            from ccwatch.render.text import markdown

            print("\n\n".join(markdown(layout(data))))
        else:
            print("\n".join(page_lines(layout(data))))
    notes(data.caveats)


def _total(result: Result) -> list[Any]:
    total: list[Any] = []
    for index, name in enumerate(result.columns):
        if name.endswith(("turns", "_usd", "_tokens")):
            known = [value for value in result.column(name) if value is not None]
            total.append(sum(known) if known else None)
        else:
            total.append("" if index else "Total")
    return total


def _is_worth_showing(result: Result, column: str) -> bool:
    """False for a column beside the cost that is zero, or negligible, in every row."""
    if not {"cost_usd", "undercount_usd"} <= set(result.columns):
        return True
    if column == "undercount_usd":
        pairs = zip(result.column(column), result.column("cost_usd"), strict=True)
        return any(str in map(type, pair) or cells.is_noticeable(*pair) for pair in pairs)
    return column not in _SHOWN_IF_ANY or any(result.column(column))


def _show_table(result: Result, keep: Collection[str], *, add_up: bool) -> None:
    from ccwatch.render import table

    is_cost_table = {"turns", "cost_usd", *_SHOWN_IF_ANY} <= set(result.columns)
    has_total = add_up and is_cost_table and len(result.rows) > 1
    hidden = {
        name for name in result.columns if not (name in keep or _is_worth_showing(result, name))
    }
    rows = [*result.rows, _total(result)] if has_total else result.rows
    columns = table.formatted_columns(result.columns, rows, without=hidden)
    shown = table.fit(columns, terminal_width(), keep)
    bold, dim = styler(sys.stdout, bold=True), styler(sys.stdout, dim=True)
    print("\n".join(table.lines(shown, has_total=has_total, bold=bold, dim=dim)))
    if dropped := [cells.heading(column.name) for column in columns if column not in shown]:
        note(f"No room for: {', '.join(dropped)}. Widen the terminal, or use --format csv.")


class ProgressBar:
    """Shows a long catch-up on a terminal, and removes itself when that ends."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, summary: Summary) -> None:
        if not sys.stderr.isatty():
            return
        if summary.step is not None:
            print(_ERASE_LINE_AND_SHOW_CURSOR + summary.step, end="", file=sys.stderr, flush=True)
            return
        if summary.backlog_bytes < _PROGRESS_FROM_BYTES:
            return
        if summary.is_finished:
            self._bar = None
            print(_ERASE_LINE_AND_SHOW_CURSOR, end="", file=sys.stderr, flush=True)
            return
        if self._bar is None:
            label = f"Reading {cells.size(summary.backlog_bytes)} of transcripts"
            self._bar = click.progressbar(
                length=summary.backlog_bytes, label=label, file=sys.stderr, width=24
            )
            self._bar.render_progress()
        self._bar.update(summary.read_bytes - self._bar.pos)
