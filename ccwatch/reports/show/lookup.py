"""Finds what an id or a name stands for."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ccwatch.errors import UsageError, did_you_mean
from ccwatch.query.filters import find_project

#: A shorter prefix of a numeric id would mostly be a typing mistake.
_MIN_DIGITS = 4
_MAX_DIGITS = 19
_MAX_ID = 2**63 - 1
_MAX_CANDIDATES = 8
_DAY = re.compile(r"\d{4}-\d\d-\d\d|today|yesterday")


class Thing(NamedTuple):
    kind: str
    #: Its whole id or name.
    id: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}"


Finder = Callable[[sqlite3.Connection, str], Iterator[Thing]]


def _by_number(db: sqlite3.Connection, kind: str, table: str, prefix: str) -> Iterator[Thing]:
    """Find the ids that start with some digits: one range of the index for each possible length."""
    if prefix.isascii() and prefix.isdigit() and _MIN_DIGITS <= len(prefix) <= _MAX_DIGITS:
        query = f"SELECT id FROM {table} WHERE id BETWEEN ? AND ? LIMIT {_MAX_CANDIDATES + 1}"
        for missing in range(_MAX_DIGITS - len(prefix) + 1):
            first = int(prefix) * 10**missing
            if first <= _MAX_ID:
                found = db.execute(query, [first, min(first + 10**missing - 1, _MAX_ID)])
                yield from (Thing(kind, str(id)) for (id,) in found if str(id).startswith(prefix))


def _sessions(db: sqlite3.Connection, prefix: str) -> Iterator[Thing]:
    query = "SELECT session_id FROM sessions WHERE session_id BETWEEN ?1 AND ?1 || '~' LIMIT ?2"
    return (Thing("session", id) for (id,) in db.execute(query, [prefix, _MAX_CANDIDATES + 1]))


def _prompts(db: sqlite3.Connection, prefix: str) -> Iterator[Thing]:
    return _by_number(db, "prompt", "prompts", prefix)


def _runs(db: sqlite3.Connection, prefix: str) -> Iterator[Thing]:
    yield from _by_number(db, "run", "agent_invocations", prefix)
    query = (
        "SELECT id FROM agent_invocations WHERE substr(tool_use_id, 1, length(?1)) = ?1 LIMIT ?2"
    )
    if len(prefix) >= _MIN_DIGITS:
        yield from (
            Thing("run", str(id)) for (id,) in db.execute(query, [prefix, _MAX_CANDIDATES + 1])
        )


def _owners_of_calls(db: sqlite3.Connection, prefix: str) -> Iterator[Thing]:
    """Any other tool call is a step of a run or a prompt."""
    query = """SELECT DISTINCT invocation_id, prompt_id, session_id FROM tool_calls c
        CROSS JOIN turns t ON t.id = turn_id WHERE substr(tool_use_id, 1, length(?1)) = ?1 LIMIT ?2"""
    for run_id, prompt_id, session_id in db.execute(query, [prefix, _MAX_CANDIDATES + 1]):
        kind = "run" if run_id else "prompt" if prompt_id else "session"
        yield Thing(kind, str(run_id or prompt_id or session_id))


def _windows(db: sqlite3.Connection, prefix: str) -> Iterator[Thing]:
    if (
        prefix[:1] == "w"
        and len(prefix) >= _MIN_DIGITS
        and not prefix[1:].strip("0123456789abcdef")
    ):
        query = "SELECT window_id FROM limits WHERE substr(window_id, 1, length(?1)) = ?1"
        yield from (Thing("window", id) for (id,) in db.execute(query, [prefix]))


def _projects(db: sqlite3.Connection, given: str) -> Iterator[Thing]:
    query = "SELECT project FROM projects WHERE ?1 IN (project, name)"
    if found := db.execute(query, [given]).fetchall():
        yield from (Thing("project", project) for (project,) in found)
    elif given.startswith((".", "~")) or "/" in given[1:] or "\\" in given:
        try:
            yield Thing("project", find_project(db, given))
        except UsageError:
            return


#: Each kind of name, and SQL for all the names of that kind. A program or MCP server is a tool too.
_NAMES = {
    "agent": "SELECT agent_type AS name FROM agent_invocations UNION ALL SELECT agent_type FROM turn_totals",
    "model": "SELECT model AS name FROM turn_totals UNION ALL SELECT model FROM price_periods",
    "skill": """SELECT command AS name FROM prompts WHERE command NOT NULL
        UNION ALL SELECT program FROM tool_calls WHERE tool = 'Skill'""",
    "tool": """SELECT tool AS name FROM tool_calls
        UNION ALL SELECT iif(bucket = 'mcp', 'MCP', program) FROM tool_calls WHERE tool != 'Skill'
        UNION ALL SELECT program FROM tool_calls WHERE bucket = 'mcp'""",
}


def _named(kind: str) -> Finder:
    def find(db: sqlite3.Connection, given: str) -> Iterator[Thing]:
        name = given.removeprefix("/") if kind == "skill" else given
        if kind == "tool" and name.endswith(")"):  # as findings print it: Bash (git)
            name = name[:-1].partition(" (")[2]
        if name and db.execute(f"SELECT 1 FROM ({_NAMES[kind]}) WHERE name = ?", [name]).fetchone():
            yield Thing(kind, name)

    return find


_FINDERS: dict[str, Finder] = {
    "session": _sessions,
    "prompt": _prompts,
    "run": _runs,
    "window": _windows,
    # Of things with one name, the first is shown.
    "agent": _named("agent"),
    "project": _projects,
    **{kind: _named(kind) for kind in ("model", "skill", "tool")},
}
KINDS = tuple(_FINDERS)
_ID_KINDS = ("session", "prompt", "run", "window")


def find(db: sqlite3.Connection, given: str) -> list[Thing]:
    """The thing that `given` stands for, then things of other kinds that have the same name.

    `given` may start with its kind, as in agent:Explore.
    """
    kind, _, text = given.strip().partition(":")
    if kind == "command":
        kind = "skill"
    kinds, text = ((kind,), text) if kind in _FINDERS and text else (KINDS, given.strip())
    if not text:
        raise UsageError("give an id or a name to show")
    found = [thing for kind in kinds if kind in _ID_KINDS for thing in _FINDERS[kind](db, text)]
    # A printed id is no name, and looking through all tool calls takes time.
    if not (found and len(text) >= 8):
        names = [
            thing for kind in kinds if kind not in _ID_KINDS for thing in _FINDERS[kind](db, text)
        ]
        found = names or found  # a whole name wins over the start of an id
    if not found and "_" in text:
        found = [*_owners_of_calls(db, text)]
    found = [thing for thing in found if thing.id == text and thing.kind in _ID_KINDS] or found
    if not found:
        raise UsageError(f"nothing is called {given!r}.{_hint(db, text, kinds)}")
    found = [*dict.fromkeys(found)]
    if len(found) > 1 and (found[0].kind in _ID_KINDS or found[0].kind == found[1].kind):
        more = ", ..." if len(found) > _MAX_CANDIDATES else ""
        listed = ", ".join(map(str, found[:_MAX_CANDIDATES]))
        raise UsageError(f"{given!r} fits more than one thing. Choose from: {listed}{more}")
    return found


def _hint(db: sqlite3.Connection, text: str, kinds: tuple[str, ...]) -> str:
    if _DAY.fullmatch(text):
        return f" For a day: ccwatch why {text}"
    queries = _NAMES | {"project": "SELECT name FROM projects"}
    names = [
        name
        for kind in kinds
        if kind in queries
        for (name,) in db.execute(f"SELECT DISTINCT name FROM ({queries[kind]})")
    ]
    alike = [name for name in names if text.lower() in name.lower()][:_MAX_CANDIDATES]
    if alike:
        return f" Did you mean {' or '.join(alike)}?"
    return did_you_mean(text, names, 0.7) or (
        " Give a session, prompt, run or window by its id, or an agent type, tool, skill, model or project."
    )
