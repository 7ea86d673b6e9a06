"""Answers small enough for a context window: rows as compact JSON, pages as Markdown."""

import json
from dataclasses import replace
from typing import Any

from ccwatch.api import Result
from ccwatch.render.page import Page, Table
from ccwatch.render.text import markdown

#: Claude Code warns of a result over 10,000 tokens.
MAX_CHARACTERS = 25_000

_PAGE_ROWS = 40


def _tidy(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 6) if abs(value) < 1e300 else None  # JSON has no infinity
    return value.hex() if isinstance(value, bytes) else value


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def rows(result: Result, limit: int) -> str:
    """`result` holds a row beyond the limit if there is one."""
    shown = []
    room = MAX_CHARACTERS
    for row in result.rows[:limit]:
        values = [_tidy(value) for value in row]
        if (room := room - len(_json(values))) < 0:
            break
        shown.append(values)
    caveats = list(result.caveats)
    if len(shown) < len(result.rows):
        why = f"an answer holds {MAX_CHARACTERS} characters" if room < 0 else "that is the limit"
        caveats.append(f"Only the first {len(shown)} rows are shown: {why}.")
    return _json({"columns": result.columns, "rows": shown, "caveats": caveats})


def page(laid_out: Page) -> str:
    """A long table loses its last rows, which are its smallest."""
    blocks = [
        replace(
            block,
            title=f"{block.title} (the first {_PAGE_ROWS} of {len(block.rows)})",
            rows=block.rows[:_PAGE_ROWS],
        )
        if isinstance(block, Table) and len(block.rows) > _PAGE_ROWS
        else block
        for block in laid_out.blocks
    ]
    return "\n\n".join(markdown(replace(laid_out, blocks=blocks)))
