"""Reads the WHAT argument, which tells a report what to cover."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ccwatch.api import Filters, History
from ccwatch.cli import output
from ccwatch.cli.options import Listing
from ccwatch.errors import UsageError

if TYPE_CHECKING:
    from ccwatch.reports.context.contexts import Contexts

_DAY = re.compile(r"today|yesterday|\d{4}-\d\d-\d\d", re.IGNORECASE)
_AGE = re.compile(r"(\d{1,3}[mhdw])+")


def narrowed(filters: Filters, what: str) -> Filters:
    """Add `what` to the filters. It is a day, a range DAY..DAY, an age such as 7d, or a session id."""
    if filters.since or filters.until or filters.session:
        raise UsageError(f"give either {what} or --since, --until and --session")
    if ".." in what:
        since, _, until = what.partition("..")
        return replace(filters, since=since or None, until=until or None)
    if _DAY.fullmatch(what):
        return replace(filters, since=what, until=what)
    if len(what) < 8 and _AGE.fullmatch(what):
        return replace(filters, since=what)
    return replace(filters, session=what)


class Subject(NamedTuple):
    """What a context report covers: its name in titles, and how to query it."""

    name: str
    contexts: "Contexts"
    filters: Filters


def _holds_transcripts(path: str) -> bool:
    """Tell whether a path is a transcript or a folder of transcripts.

    A folder of code can hold .jsonl files too, so the files must be named like sessions.
    """
    if not os.path.isdir(path):
        return os.path.exists(path) or path.endswith(".jsonl")
    session = "????????-????-????-????-????????????.jsonl"
    patterns = (session, "agent-*.jsonl", f"*/{session}", "projects/*/*.jsonl")
    return any(next(Path(path).glob(pattern), None) for pattern in patterns)


@contextmanager
def context_subject(given: Listing, what: str | None) -> Iterator[Subject]:
    """Resolve the WHAT argument of `ccwatch context`. A transcript gets a temporary history."""
    history, filters = given.history, given.filters
    path = os.path.expanduser(what or "")
    if what and _holds_transcripts(path):
        with history.of_transcripts(path) as temporary:
            if not temporary.sql("SELECT 1 FROM turns LIMIT 1").rows:
                output.notes(note for note in temporary.refresh() if note.startswith("Skipped"))
                raise UsageError(f"{what} holds no turn of a Claude Code transcript")
            yield Subject(what, temporary.context, filters)
        return
    if what and (os.path.isdir(path) or "/" in what):
        filters = replace(filters, project=what)
    elif what:
        filters = narrowed(filters, what)
    filters.period()
    output.notes(history.refresh())
    history = History(history.home.path, auto_ingest=False)
    if not (filters.since or filters.until or filters.project or filters.session):
        filters = replace(filters, session=_default_session(history))
    names = [
        filters.session and f"session {filters.session[:8]}",
        filters.project and f"project {filters.project}",
        f"from {filters.since}" if filters.since else None,
        f"to {filters.until}" if filters.until else None,
    ]
    yield Subject(" ".join(filter(None, names)), history.context, filters)


def _default_session(history: History) -> str:
    from ccwatch.query.run import open_scope
    from ccwatch.reports.sessions import default_session

    with open_scope(history.home, Filters()) as scope:
        session_id, note = default_session(scope.db)
    if note:
        output.note(f"{note} For more, give --since or --project.")
    return session_id
