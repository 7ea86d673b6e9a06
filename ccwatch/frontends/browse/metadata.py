"""Tells Datasette what each table, column and saved query means."""

from contextlib import closing
from typing import Any

from ccwatch.api import History
from ccwatch.db import glossary, reader
from ccwatch.query.shadows import with_parameters

_START = """<p>Start with the <a href="/dashboard">dashboard</a>, click from a
<a href="/ccwatch/projects">project</a> to its sessions and on to turns, tool calls and agents,
or run a <a href="/ccwatch#queries">saved query</a>.</p>"""

_SETTINGS: dict[str, dict[str, Any]] = {
    "projects": {"label_column": "name"},
    "sessions": {"label_column": "title", "facets": ["project"], "sort_desc": "ended_at"},
    "prompts": {"label_column": "at", "facets": ["kind"]},
    "turns": {"label_column": "message_id", "facets": ["model", "agent_type"]},
    "tool_calls": {"label_column": "tool", "facets": ["status", "tool", "bucket"]},
    "agent_invocations": {
        "label_column": "agent_type",
        "facets": ["agent_type", "status", "kind"],
        "sort_desc": "at",
    },
    "api_failures": {"facets": ["error_class"], "sort_desc": "at"},
    "compactions": {"sort_desc": "at"},
    "places": {"label_column": "cwd", "hidden": True},
    "threads": {"label_column": "agent_id", "hidden": True},
    "roots": {"label_column": "account", "hidden": True},
}


def metadata(history: History) -> dict[str, Any]:
    with closing(reader.connect(history.home.database)) as db:
        relations = glossary.relations(db)
    tables = {
        relation.name: {
            "description": relation.meaning,
            "columns": {
                column.name: column.meaning for column in relation.columns if column.meaning
            },
            **_SETTINGS.get(relation.name, {"hidden": not relation.is_view}),
        }
        for relation in relations
    }
    queries = {}
    for query in history.queries():
        question, *details = query.comment() or [query.name]
        sql = with_parameters(query.sql())
        if sql != query.sql():
            details.append(
                "since and until take dates such as 2026-06-10; all three fields are optional."
            )
        # Under a table's or view's own name, a query would hide it.
        name = f"{query.name}-query" if query.name in tables else query.name
        queries[name] = {
            "title": question,
            "description": " ".join(details),
            "sql": sql,
            "hide_sql": True,
        }
    return {
        "title": "ccwatch",
        "description_html": _START,
        "databases": {
            "ccwatch": {"description_html": _START, "tables": tables, "queries": queries}
        },
    }
