"""Rows as JSON, JSON lines, CSV or Markdown. In each, text stays text."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO

from ccwatch.render import cells

Rows = Sequence[Sequence[Any]]

_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~!]|(?<![^\W_])_|_(?![^\W_])")
_encode = json.JSONEncoder(default=bytes.hex, allow_nan=False, check_circular=False).encode


def _objects(columns: Sequence[str], rows: Rows) -> Iterator[str]:
    for row in rows:
        try:
            yield _encode(dict(zip(columns, row, strict=True)))
        except ValueError:  # JSON has no infinity
            finite = [None if value in (math.inf, -math.inf) else value for value in row]
            yield _encode(dict(zip(columns, finite, strict=True)))


def write_json(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    """Write an array of objects, one per line."""
    out.write("[")
    out.writelines(
        f",\n {text}" if nth else text for nth, text in enumerate(_objects(columns, rows))
    )
    out.write("]\n")


def write_jsonl(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    """Write one JSON object per line."""
    out.writelines(f"{text}\n" for text in _objects(columns, rows))


def _csv_value(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float):
        return float(
            f"{value:.14g}"
        )  # without the noise of adding floats, as in 0.9712371319999998
    if not isinstance(value, str):
        return value
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    guard = "'" if _FORMULA_START.match(value) else ""
    return guard + cells.escape_control(value, keep="\t\n")


def write_csv(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    """Write CSV with a header row."""
    import csv

    writer = csv.writer(out, lineterminator="\n")
    writer.writerows(map(_csv_value, row) for row in [columns, *rows])


def markdown_text(text: str) -> str:
    """Escape the characters that Markdown treats as markup."""
    return _MARKUP.sub(r"\\\g<0>", text)


def write_markdown(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    """Write a Markdown table, with values rounded as in the terminal."""
    from ccwatch.render.table import formatted_columns

    formatted = formatted_columns(columns, rows)
    out.write(f"| {' | '.join(markdown_text(cells.heading(name)) for name in columns)} |\n")
    out.write(f"|{'|'.join('--:' if column.is_numeric else '---' for column in formatted)}|\n")
    for row in zip(*(column.texts for column in formatted), strict=True):
        out.write(f"| {' | '.join(map(markdown_text, row))} |\n")


WRITERS: dict[str, Callable[[Sequence[str], Rows, TextIO], None]] = {
    "json": write_json,
    "jsonl": write_jsonl,
    "csv": write_csv,
    "markdown": write_markdown,
}
