"""A table fitted to the terminal. It does not use rich, which takes a millisecond per row."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from textwrap import wrap
from typing import Any

from ccwatch.render import cells

_GAP = "  "
_PATH = re.compile(r"~?/|[A-Za-z]:\\|\S+/\S+$")
_NARROWEST_TEXT = 16
_NEVER_DROPPED = 6
#: The columns that answer a query's question, wherever they stand.
_ANSWERS = frozenset(
    "agent_type avg_cost_usd difference_usd status verdict used_rate resets_at "
    "left_ms work_ms subagent_type title rebuilt_tokens user_ms".split()
)
#: Columns that are dropped before those to their right.
_DETAILS = frozenset(["source", "unlogged_usd", "last_used_at", "started_at"])


@dataclass
class Column:
    """A formatted column and its current width."""

    name: str
    texts: list[str]
    is_numeric: bool
    width: int
    #: The first column names the row, so it is cut last.
    is_first: bool

    @property
    def heading(self) -> list[str]:
        """The heading, wrapped to the width."""
        return wrap(cells.heading(self.name), self.width) or [""]

    def narrowest(self) -> int:
        """Return the minimum width. Numbers, times and ids are never cut."""
        is_time = self.name in ("at", "ts") or self.name.endswith("_at")
        if self.is_numeric or is_time or cells.is_id(self.name):
            return self.width
        return min(self.width, _NARROWEST_TEXT * 3 // 2 if self.is_first else _NARROWEST_TEXT)

    def fit(self, text: str) -> str:
        room = self.width - width_of(text)
        if room < 0:
            # A path keeps its end, which says more than its start.
            is_path = cells.is_path(self.name) or _PATH.match(text) is not None
            text = _cut(text, self.width, from_start=is_path)
            room = self.width - width_of(text)
        return " " * room + text if self.is_numeric else text + " " * room


def width_of(text: str) -> int:
    """Return the width of `text` in terminal cells."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _cut(text: str, width: int, *, from_start: bool) -> str:
    """Shorten `text` to `width`, with an ellipsis where it was cut."""
    text = text[-width:] if from_start else text[:width]
    while width_of(text) >= width and text:
        text = text[1:] if from_start else text[:-1]
    return f"…{text}" if from_start else f"{text}…"


def formatted_columns(
    names: Sequence[str], rows: Sequence[Sequence[Any]], without: Collection[str] = ()
) -> list[Column]:
    """Format rows as columns of text, each at its full width."""
    columns = []
    for index, name in enumerate(names):
        if name in without:
            continue
        values = list(map(itemgetter(index), rows))
        texts = list(map(cache(cells.formatter(name)), values))
        is_numeric = {str, bytes}.isdisjoint(map(type, values))
        distinct = {*texts, *(cells.heading(name).split() or [""])}
        width = max(map(len if "".join(distinct).isascii() else width_of, distinct))
        columns.append(Column(name, texts, is_numeric, max(width, 1), index == 0))
    return columns


def _importance(column: Column, keep: Collection[str]) -> int:
    """Rank a column. When a table is too wide, the lowest rank is dropped first."""
    if cells.is_id(column.name) or (column.is_first and column.name != "at"):
        return _NEVER_DROPPED
    if column.name in keep:
        return 5
    if column.name in ("cost_usd", "excess_usd"):
        return 4
    if set(column.texts) <= {cells.MISSING} and not column.is_first:
        return 0
    if column.name in _ANSWERS:
        return 3
    if column.is_first or column.name == "cause":
        return 2
    return 0 if column.name in _DETAILS else 1


def fit(columns: list[Column], width: int | None, keep: Collection[str] = ()) -> list[Column]:
    """Return the columns that fit, narrowed as needed.

    The least important are dropped first, from the right. Those named in `keep` are dropped last.
    Ids are never dropped, and neither is the first column unless it is only a time.
    """
    if width is not None:

        def spare(measure: Callable[[Column], int]) -> int:
            return width - sum(map(measure, columns)) - len(_GAP) * (len(columns) - 1)

        from_the_right = columns[::-1]
        for column in sorted(from_the_right, key=lambda column: _importance(column, keep)):
            if (
                spare(Column.narrowest) >= 0
                or _importance(column, keep) == _NEVER_DROPPED
                or len(columns) == 1
            ):
                break
            columns = [other for other in columns if other is not column]
        for _ in range(-spare(lambda column: column.width)):
            widest = max(columns, key=lambda column: column.width - column.narrowest())
            if widest.width == widest.narrowest():
                break
            widest.width -= 1
    # Headings go on one line if all of them can.
    wanted = [max(column.width, width_of(cells.heading(column.name))) for column in columns]
    if width is None or sum(wanted) + len(_GAP) * (len(columns) - 1) <= width:
        for column, column_width in zip(columns, wanted, strict=True):
            column.width = column_width
    return columns


def lines(
    columns: list[Column], *, has_total: bool, bold: Callable[[str], str], dim: Callable[[str], str]
) -> Iterator[str]:
    """Yield the lines of the table. With `has_total`, the last row is set apart."""
    headings = [column.heading for column in columns]
    height = max(map(len, headings))
    for words in zip(*([""] * (height - len(each)) + each for each in headings), strict=True):
        yield bold(_GAP.join(map(Column.fit, columns, words)).rstrip())
    rule = dim(_GAP.join("─" * column.width for column in columns))
    yield rule
    fitted = [map(cache(column.fit), column.texts) for column in columns]
    body = list(map(str.rstrip, map(_GAP.join, zip(*fitted, strict=True))))
    yield from [*body[:-1], rule, bold(body[-1])] if has_total else body
