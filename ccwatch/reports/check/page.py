"""The verdict of `context check`, as a page and as GitHub's annotations."""

import os
from collections.abc import Iterator

from ccwatch.render.cells import count_of, escape_control
from ccwatch.render.page import Block, Figure, Note, Notes, Page, Table
from ccwatch.reports.check.verdict import Verdict, shown

_IN_A_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_IN_A_PROPERTY = _IN_A_MESSAGE | {":": "%3A", ",": "%2C"}


def headline(verdict: Verdict) -> str:
    """Return the verdict in one line."""
    exceeded = f"Over budget: {count_of(len(verdict.over), 'limit')} exceeded"
    return "Within budget" if verdict.ok else exceeded


def layout(verdict: Verdict) -> Page:
    """Lay out the verdict, with the files and limits that were checked."""
    figures = []
    if startup := verdict.startup:
        of_limit = f"of {startup['limit']:,} " if startup["limit"] else ""
        figures.append(Figure("At start-up", f"{startup['tokens']:,}", f"{of_limit}tokens"))
    files = [
        {
            **row,
            "file": row["name"],
            "loaded": "start-up" if row["startup"] else "on demand",
            "size": row["tokens"],
        }
        for row in verdict.files
    ]
    measures = [
        {
            "of": row["name"],
            "key": row["key"],
            "value": shown(row["key"], row["value"]),
            "limit": shown(row["key"], row["limit"]),
        }
        for row in verdict.measures
    ]
    columns = ["file", "kind", "loaded", "size", "limit", "imported_by"]
    blocks: list[Block] = [
        Notes("Exceeded", [Note(breach.message) for breach in verdict.over]),
        Table("Instruction files, in tokens", columns, files),
        Table("Limits", ["of", "key", "value", "limit"], measures),
    ]
    return Page(headline(verdict), figures=figures, blocks=blocks, caveats=verdict.caveats)


def _escaped(text: str, escapes: dict[str, str]) -> str:
    return escape_control(text.translate(str.maketrans(escapes)))


def annotations(verdict: Verdict, workspace: str) -> Iterator[str]:
    """Yield a GitHub annotation for each breach, with paths relative to the checkout."""
    for breach in verdict.over:
        path = _escaped(os.path.relpath(breach.path, workspace), _IN_A_PROPERTY)
        yield f"::error file={path},title=Context budget::{_escaped(breach.message, _IN_A_MESSAGE)}"
