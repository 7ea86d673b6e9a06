"""Sets up Datasette over the database. This module is also its plugin."""

import csv
import io
import re
import sys
from contextlib import closing
from decimal import Decimal
from typing import Any

from datasette import Response, hookimpl
from datasette import handle_exception as default_error_page
from datasette.app import Datasette
from datasette.filters import FilterArguments, Filters
from datasette.plugins import pm
from markupsafe import Markup

from ccwatch.api import History
from ccwatch.db import glossary, reader, schema
from ccwatch.frontends.browse.access import App
from ccwatch.frontends.browse.links import path_of, thing_in
from ccwatch.frontends.browse.site import HERE, SQL_TIMEOUT_SECONDS
from ccwatch.render import cells
from ccwatch.render.formats import write_csv

_START = """<p>Every table and view, read-only. The <a href="/">overview</a> has the reports, and
the <a href="/query">saved queries</a> take filters.</p>"""
_MAYBE_FORMULA = re.compile(rb'(^|,)"?(\s*[=+\-@]|[\t\r\n])')
_ANY_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]\d+)?")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})?\.\d+|-?(0|[1-9]\d{0,14})")

_SETTINGS = {
    "sql_time_limit_ms": SQL_TIMEOUT_SECONDS * 1000,
    "facet_time_limit_ms": 2000,
    "default_cache_ttl": 0,
    "suggest_facets": False,
    "allow_download": False,
    "max_csv_mb": 0,
}
_TABLES: dict[str, dict[str, Any]] = {
    "projects": {"label_column": "name"},
    "sessions": {"label_column": "title", "facets": ["project"], "sort_desc": "ended_at"},
    "prompts": {"label_column": "at", "facets": ["kind"]},
    "turns": {"label_column": "message_id", "facets": ["model", "agent_type"]},
    "tool_calls": {"label_column": "tool", "facets": ["status", "tool", "bucket"]},
    "agent_invocations": {"label_column": "agent_type", "facets": ["agent_type", "status", "kind"]},
    "api_failures": {"facets": ["error_class"]},
    "compactions": {},
    "places": {"label_column": "cwd", "hidden": True},
    "threads": {"label_column": "agent_id", "hidden": True},
    "roots": {"label_column": "account", "hidden": True},
}


def application(history: History) -> App:
    """Return Datasette as an ASGI application."""
    if not pm.is_registered(sys.modules[__name__]):
        pm.register(sys.modules[__name__])
    # With rich installed, Datasette prints a traceback for every mistake in an address or in SQL.
    default_error_page.rich = None
    datasette = Datasette(
        [str(history.home.database)],
        metadata=_metadata(history),
        settings=_SETTINGS,
        template_dir=str(HERE / "datasette_templates"),
    ).app()

    async def app(scope: Any, receive: Any, send: Any) -> None:
        if not scope.get("path", "").endswith(".csv"):
            await datasette(scope, receive, send)
            return

        async def send_safely(message: Any) -> None:
            body = message.get("body")
            await send({**message, "body": _without_formulas(body)} if body else message)

        # A table's CSV is all its rows, as a download, unless a later page is asked for.
        more = b"" if b"_next=" in scope["query_string"] else b"_stream=on&_dl=on"
        query = b"&".join(filter(None, [scope["query_string"], more]))
        await datasette({**scope, "query_string": query}, receive, send_safely)

    return app


def _without_formulas(row: bytes) -> bytes:
    """Rewrite a row of Datasette's CSV as ccwatch writes it, so that a spreadsheet runs no name."""
    if not _MAYBE_FORMULA.search(row):
        return row
    out = io.StringIO()
    for values in csv.reader(io.StringIO(row.decode(errors="replace"), newline="")):
        # Numbers lose their type in CSV, and a negative one is no formula.
        typed: list[Any] = [
            Decimal(each) if _ANY_NUMBER.fullmatch(each) else each for each in values
        ]
        write_csv(typed, [], out)
    return out.getvalue().removesuffix("\n").encode() + b"\r\n"


def _metadata(history: History) -> dict[str, Any]:
    """Tell Datasette what each table and column means, and to list the latest rows first."""
    with closing(reader.connect(history.home.database)) as db:
        relations = glossary.relations(db)
    ordered = {name for name, select in schema.views().items() if "\nORDER BY" in select}
    tables: dict[str, Any] = {"_sqlite_migrations": {"hidden": True}}
    for relation in relations:
        has_time = any(column.name == "at" for column in relation.columns)
        tables[relation.name] = {
            "description": relation.meaning,
            "columns": {each.name: each.meaning for each in relation.columns if each.meaning},
            **({"sort_desc": "at"} if has_time and relation.name not in ordered else {}),
            **_TABLES.get(relation.name, {"hidden": not relation.is_view}),
        }
    return {
        "title": "ccwatch",
        "extra_css_urls": ["/static/colours.css", "/static/datasette.css"],
        "databases": {"ccwatch": {"description_html": _START, "tables": tables}},
    }


@hookimpl  # type: ignore[untyped-decorator]
def render_cell(row: Any, value: Any, column: str, table: str | None) -> Markup | None:
    """Format dollars and durations, and link names and ids to their pages in the app."""
    if isinstance(value, int | float) and column.endswith(("_usd", "_ms")):
        return Markup('<span title="{}">{}</span>').format(value, cells.formatter(column)(value))
    # A foreign key to a session or project keeps Datasette's link, and that row links back.
    is_key = column in ("session_id", "project") and table and table not in schema.views()
    if isinstance(value, str) and not is_key:
        names = list(row.keys())
        if thing := thing_in(column, {name: row[name] for name in names}):
            return Markup('<a href="{}">{}</a>').format(path_of(thing), value)
    return None


@hookimpl  # type: ignore[untyped-decorator]
def filters_from_request(request: Any, table: str) -> Any:
    """Pass a view's filter values as numbers where they are numbers.

    A computed column has no type, so SQLite would compare it with the text "2.5" and find nothing.
    """
    if table not in schema.views():
        return None
    pairs = [
        (name, value)
        for name in request.args
        if "__" in name or not name.startswith("_")
        for value in request.args.getlist(name)
    ]
    _, parameters = Filters(sorted(pairs)).build_where_clauses(table)
    numbers = {
        name: float(value) if "." in value else int(value)
        for name, value in parameters.items()
        if isinstance(value, str) and _NUMBER.fullmatch(value)
    }
    return FilterArguments([], numbers)


@hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
def handle_exception(datasette: Any, request: Any, exception: Exception) -> Any:
    """Show a refused statement in the editor, with the reason beside it."""
    is_editor = request.path == "/ccwatch" and request.args.get("sql")
    if not is_editor or getattr(exception, "status", None) != 400:
        return None

    async def editor() -> Any:
        values = {
            "database": "ccwatch",
            "database_color": lambda _: "3b6fd9",
            "metadata": {},
            "query": {"sql": request.args["sql"]},
            "error": getattr(exception, "message", ""),
            "query_error": True,
            "editable": True,
            "allow_execute_sql": True,
        }
        return Response.html(await datasette.render_template("query.html", values, request), 400)

    return editor
