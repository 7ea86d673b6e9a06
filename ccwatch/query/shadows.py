"""Applies filters to any SQL.

Each table that it may read is hidden behind a "shadow": a filtered temporary view of the same name.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from ccwatch.db import schema
from ccwatch.query import context_totals
from ccwatch.query.dimensions import BY_FILTER
from ccwatch.query.filters import Selection
from ccwatch.utils.clock import stored

#: A shadow that cannot apply a filter selects from this missing table, so reading it fails.
REFUSAL = "cannot_filter_by_"

_QUARTER = timedelta(minutes=15)
_EPOCH = datetime.fromtimestamp(0, UTC)

# For each relation, the condition that each filter becomes.
_OF_PROJECT = "(SELECT session_id FROM main.places WHERE project = {0})"
_IN_PROJECT = "place_id IN (SELECT id FROM main.places WHERE project = {0})"
# Every table of events has an index that starts with the thread or the session.
_EVENT = {
    "since": "at >= {}",
    "until": "at < {}",
    "project": f"""{_IN_PROJECT}
        AND thread_id IN (SELECT id FROM main.threads WHERE session_id IN {_OF_PROJECT})""",
    "session": "thread_id IN (SELECT id FROM main.threads WHERE session_id = {})",
}
_BY_SESSION = {
    "project": f"{_IN_PROJECT} AND session_id IN {_OF_PROJECT}",
    "session": "session_id = {}",
}
_AGENT_AND_MODEL = {"agent": "agent_type = {}", "model": "{is_model}"}
_BY_PROMPT = {
    "prompt": "prompt_id = {}",
    "command": "prompt_id IN (SELECT id FROM main.prompts WHERE command = {})",
}
_BY_THREAD = {
    "agent": """thread_id IN (SELECT thread_id FROM main.agent_invocations WHERE agent_type = {0}
        UNION ALL SELECT id FROM main.threads WHERE agent_id IS NULL AND {0} = 'main')"""
}
_BY_ANSWER = {
    "model": """EXISTS (SELECT 1 FROM main.turns t
        WHERE t.thread_id = prompts.thread_id AND t.at = answered_at AND {is_model})""",
    "prompt": "id = {}",
    "command": "command = {}",
    "skill": "id IN (SELECT prompt_id FROM main.turns WHERE skill = {})",
}
# Turns have no index on time, which would slow every ingest. turn_totals has one.
_BY_QUARTER = "thread_id IN (SELECT thread_id FROM main.turn_totals WHERE at >= {} AND at < {})"
_CONDITIONS: dict[str, Mapping[str, str]] = {
    "turns": _EVENT | _AGENT_AND_MODEL | _BY_PROMPT | {"skill": "skill = {}"},
    "agent_invocations": _EVENT
    | _AGENT_AND_MODEL
    | _BY_SESSION
    | _BY_PROMPT
    | {
        "skill": """EXISTS (SELECT 1 FROM main.tool_calls c CROSS JOIN main.turns t ON t.id = c.turn_id
            WHERE c.id = agent_invocations.tool_call_id AND t.skill = {})"""
    },
    "api_failures": _EVENT | _AGENT_AND_MODEL | _BY_THREAD,
    "unlogged_spend": _EVENT
    | _AGENT_AND_MODEL
    | _BY_PROMPT
    | {
        "skill": "false",
        "agent": "{} = 'main'",
        "project": _IN_PROJECT,
        "session": "total_id IN (SELECT id FROM main.client_totals WHERE session_id = {})",
    },
    "prompts": _EVENT | _BY_THREAD | _BY_ANSWER,
    "compactions": _EVENT | _BY_THREAD,
    "hook_runs": _EVENT | _BY_THREAD,
    "context_items": {"session": _EVENT["session"]} | _BY_THREAD,
    "client_totals": {"session": "session_id = {}"},
    "tool_timings": {
        "since": _EVENT["since"],
        "until": _EVENT["until"],
        "project": f"session_id IN {_OF_PROJECT}",
        "session": "session_id = {}",
        "agent": "coalesce(agent_type, 'main') = {}",
    },
    "limit_windows": {
        "since": "started_at >= {}",
        "until": "started_at < {}",
        "account": "account = {}",
    },
    "time_totals": _EVENT | _BY_SESSION,
    "turn_totals": {},
    "stretches": {"session": _EVENT["session"]} | _BY_THREAD,
}


def literal(value: object) -> str:
    """Quote a value as SQL, because a view cannot have parameters."""
    if value is None or isinstance(value, int | float):
        return "NULL" if value is None else repr(value)
    text = stored(value) if isinstance(value, datetime) else str(value)
    return "'" + text.replace("'", "''") + "'"


def _floor(moment: datetime) -> datetime:
    return moment - (moment - _EPOCH) % _QUARTER


def _is_model(model: str) -> str:
    """Return the condition for a model id, or for a family such as opus."""
    exact = f"model = {literal(model)}"
    if not model.isalpha():
        return exact
    return f"({exact} OR model GLOB 'claude-*' AND instr(model || '-', {literal(f'-{model.lower()}-')}))"


def _by_place(name: str, value: str, conditions: Mapping[str, str]) -> str | None:
    """Return the condition for a dimension of places, if the relation can be filtered by project."""
    if name not in BY_FILTER or BY_FILTER[name].level != "place" or "project" not in conditions:
        return None
    key = "place_id" if _IN_PROJECT in conditions["project"] else "session_id"
    return f"{key} IN (SELECT {key} FROM main.place_details s WHERE {BY_FILTER[name].expression} = {value})"


def _by_pull_request(relation: str, value: str) -> str:
    """Return the condition for a pull request. A number alone matches it in any repository."""
    return f"""EXISTS (SELECT 1 FROM main.places p CROSS JOIN main.pull_request_spans s USING (session_id)
        WHERE p.id = {relation}.place_id AND {relation}.at > after_at AND {relation}.at <= until_at
            AND {value} IN (pr, substr(pr, instr(pr, '#'))))"""


def _filtered(relation: str, conditions: Mapping[str, str], selection: Selection) -> str:
    where = ["true"]
    for name in selection.given():
        value = literal(getattr(selection, name))
        if name in conditions:
            where.append(conditions[name].format(value, is_model=_is_model(selection.model or "")))
        elif place_condition := _by_place(name, value, conditions):
            where.append(place_condition)
        elif (
            name == "pr"
            and relation != "time_totals"
            and _IN_PROJECT in conditions.get("project", "")
        ):
            where.append(_by_pull_request(relation, value))
        else:
            return f"SELECT * FROM {REFUSAL}{name}"
    if relation == "turns" and selection.since:
        first, end = _floor(selection.since), selection.until or "9999"
        where.append(_BY_QUARTER.format(literal(first), literal(end)))
    return f"SELECT * FROM main.{relation} WHERE {' AND '.join(where)}"


def _spend_totals(selection: Selection, columns: str) -> Iterator[str]:
    """Yield SELECTs for whole quarter hours from the totals, and the rest from single turns."""
    since, until = selection.since, selection.until
    first = since and since + (_EPOCH - since) % _QUARTER
    last = until and _floor(until)
    ranges = [("spend_totals", first, last)]
    needs_turns = any(BY_FILTER[name].level == "turn" for name in selection.chosen())
    if needs_turns or (first and last and first > last):
        ranges = [("spend", since, until)]
    else:
        ranges += [("spend", *end) for end in ((since, first), (last, until)) if end[0] != end[1]]
    for view, start, end in ranges:
        # SQLite pushes no subquery down into a union, so the view's own tables are filtered.
        part = selection._replace(since=start, until=end)
        table = "turns" if view == "spend" else "turn_totals"
        yield f"""SELECT {columns} FROM (WITH
            {table} AS ({_filtered(table, _CONDITIONS["turns"], part)}),
            unlogged_spend AS ({_filtered("unlogged_spend", _CONDITIONS["unlogged_spend"], part)})
            {schema.views()[view]})"""


def shadows(db: sqlite3.Connection, selection: Selection) -> dict[str, str]:
    """Return the SELECT of each filtered relation, by name."""
    columns = ", ".join(row[1] for row in db.execute("PRAGMA table_info(spend_totals)"))
    views = {name: _filtered(name, where, selection) for name, where in _CONDITIONS.items()}
    views["spend_totals"] = " UNION ALL ".join(_spend_totals(selection, columns))
    views["tool_calls"] = (
        "SELECT c.* FROM temp.turns t CROSS JOIN main.tool_calls c ON c.turn_id = t.id"
    )
    views["rebuilds"] = """SELECT * FROM main.rebuilds
        WHERE thread_id IN (SELECT thread_id FROM temp.spend_totals)
            AND EXISTS (SELECT 1 FROM temp.turns WHERE id = turn_id)"""
    views["context_totals"] = context_totals.shadow(db)
    views["sessions"] = (
        "SELECT * FROM main.sessions WHERE session_id IN (SELECT session_id FROM temp.spend_totals)"
    )
    return views


def views_over(filtered: Mapping[str, str]) -> dict[str, str]:
    """Return the other views, which must be recreated as temporary ones.

    A stored view never sees a temporary view, so it would ignore the filters.
    """
    unfiltered = {
        *filtered,
        "place_details",
        "prompt_times",
        "session_exits",
        "thread_projects",
        "pull_request_spans",
    }
    return {name: select for name, select in schema.views().items() if name not in unfiltered}
