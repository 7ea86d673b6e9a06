"""Prepares a table for HTML: each cell's text, link and style."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ccwatch.render import cells, table
from ccwatch.render.page import Table

#: Gives the address behind a row's column, if it has one.
CellLink = Callable[[str, Mapping[str, Any]], str | None]

_MAX_UNWRAPPED = 22


class Cell(NamedTuple):
    """One value of a table."""

    text: str
    value: Any
    href: str | None


class Column(NamedTuple):
    """One column of a table."""

    name: str
    #: CSS classes.
    style: str
    cells: list[Cell]


def columns(block: Table, link: CellLink) -> list[Column]:
    """Format a table's columns. Projects are named by the end of their path."""
    result = []
    for column in table.formatted_columns(block.columns, block.values()):
        name, texts = column.name, column.texts
        if name == "project":
            short = distinct_ends(texts)
            texts = [short[text] for text in texts]
        elif name.endswith(("session_id", "prompt_id", "run_id")):
            texts = [text[:8] for text in texts]
        is_long = max(map(len, texts)) > _MAX_UNWRAPPED
        style = "number" if column.is_numeric else "prose" if is_long else ""
        own = [
            Cell(text, row.get(name), link(name, row))
            for text, row in zip(texts, block.rows, strict=True)
        ]
        result.append(Column(name, f"{style} cost" if name == "cost_usd" else style, own))
    return result


def distinct_ends(paths: Iterable[str]) -> dict[str, str]:
    """Map each path to its shortest ending, in whole parts, that no other path has."""
    parts = {path: path.replace("\\", "/").split("/") for path in paths}
    ends = Counter(tuple(own[nth:]) for own in parts.values() for nth in range(len(own)))

    def shortest(path: str, own: list[str]) -> str:
        unique = (own[nth:] for nth in reversed(range(len(own))) if ends[tuple(own[nth:])] == 1)
        return "/".join(next(unique, [path])) or cells.last_part(path)

    return {path: shortest(path, own) for path, own in parts.items()}
