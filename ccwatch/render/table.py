"""A table fitted to the terminal. It does not use rich, which takes a millisecond per row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from textwrap import wrap
from typing import Any

from ccwatch.render import cells

_GAP = "  "
_NARROWEST_TEXT = 16
_SHORT_ID = 8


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
        """Return the minimum width. Numbers and times are never cut."""
        is_time = self.name in ("at", "ts") or self.name.endswith("_at")
        if self.is_numeric or is_time:
            return self.width
        return min(self.width, _NARROWEST_TEXT * (2 if self.is_first else 1))

    def fit(self, text: str) -> str:
        room = self.width - width_of(text)
        if room < 0:
            text = _cut(text, self.width, from_start=cells.is_path(self.name))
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


def formatted_columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[Column]:
    """Format rows as columns of text, each at its full width."""
    columns = []
    for index, name in enumerate(names):
        values = list(map(itemgetter(index), rows))
        texts = list(map(cache(cells.formatter(name)), values))
        is_numeric = {str, bytes}.isdisjoint(map(type, values))
        distinct = {*texts, *(cells.heading(name).split() or [""])}
        width = max(map(len if "".join(distinct).isascii() else width_of, distinct))
        columns.append(Column(name, texts, is_numeric, max(width, 1), index == 0))
    return columns


def shorten_session_ids(columns: list[Column]) -> None:
    """--session takes a prefix."""
    for column in columns:
        if column.name.endswith("session_id"):
            column.texts = [text[:_SHORT_ID] for text in column.texts]
            column.width = _SHORT_ID


def fit(columns: list[Column], width: int | None) -> list[Column]:
    """The columns that fit, narrowed as needed. Those on the right go first."""
    if width is not None:

        def spare(measure: Callable[[Column], int]) -> int:
            return width - sum(map(measure, columns)) - len(_GAP) * (len(columns) - 1)

        if spare(lambda column: column.width) < 0:
            shorten_session_ids(columns)
        while len(columns) > 1 and spare(Column.narrowest) < 0:
            columns = columns[:-1]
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
