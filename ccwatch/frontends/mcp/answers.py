"""Formats answers to fit a context window: rows as compact JSON, pages as Markdown."""

import json
from dataclasses import replace
from typing import Any

from ccwatch.api import Result
from ccwatch.render.page import Page, Table
from ccwatch.render.text import markdown

#: Claude Code warns of a result over 10,000 tokens.
MAX_CHARACTERS = 25_000

_MAX_TABLE_ROWS = 40


def _json_value(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 6) if abs(value) < 1e300 else None  # JSON has no infinity
    return value.hex() if isinstance(value, bytes) else value


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def rows(result: Result, limit: int) -> str:
    """Format up to `limit` rows as JSON, with a caveat if any were left out.

    The caller fetches one row more than `limit`, which shows whether there are more.
    """
    shown = []
    characters_left = MAX_CHARACTERS
    for row in result.rows[:limit]:
        values = [_json_value(value) for value in row]
        if (characters_left := characters_left - len(_json(values))) < 0:
            break
        shown.append(values)
    caveats = list(result.caveats)
    if len(shown) < len(result.rows):
        why = (
            f"an answer holds {MAX_CHARACTERS} characters"
            if characters_left < 0
            else "that is the limit"
        )
        caveats.append(f"Only the first {len(shown)} rows are shown: {why}.")
    return _json({"columns": result.columns, "rows": shown, "caveats": caveats})


def page(layout: Page) -> str:
    """Format a page as Markdown. Long tables lose their last rows, which are the smallest."""
    blocks = [
        replace(
            block,
            title=f"{block.title} (the first {_MAX_TABLE_ROWS} of {len(block.rows)})",
            rows=block.rows[:_MAX_TABLE_ROWS],
        )
        if isinstance(block, Table) and len(block.rows) > _MAX_TABLE_ROWS
        else block
        for block in layout.blocks
    ]
    return "\n\n".join(markdown(replace(layout, blocks=blocks)))
