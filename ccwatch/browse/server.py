"""Serves Datasette and the dashboard to this machine alone."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import uvicorn
from datasette import Request, Response
from datasette.app import Datasette

from ccwatch.api import Filters, History
from ccwatch.browse.metadata import metadata
from ccwatch.errors import CcwatchError
from ccwatch.pages.rollup import layout
from ccwatch.render.html import html
from ccwatch.reports.periods import Period

App = Callable[[Any, Any, Any], Awaitable[None]]

_CATCH_UP_SECONDS = 15
_OWN_NAMES = ("127.0.0.1", "localhost")
_SETTINGS = {
    "sql_time_limit_ms": 20_000,
    "facet_time_limit_ms": 2000,
    "default_cache_ttl": 0,
    "suggest_facets": False,
    "allow_download": False,
}


def application(history: History) -> App:
    datasette = Datasette(
        [str(history.home.database)],
        metadata=metadata(history),
        settings=_SETTINGS,
        template_dir=str(Path(__file__).with_name("templates")),
    ).app()
    as_it_is = History(history.home.path, auto_ingest=False)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            request = Request(scope, receive)
            # A web page can point its own name at 127.0.0.1, and would then be allowed to read this.
            if request.headers.get("host", "").partition(":")[0].lower() not in _OWN_NAMES:
                return await _send(Response.text("Open this at 127.0.0.1.", status=403), send)
            if request.path == "/dashboard":
                return await _send(await asyncio.to_thread(_dashboard, as_it_is, request), send)
        await datasette(scope, receive, send)
        return None

    return app


async def _send(response: Any, send: Any) -> None:
    await response.asgi_send(send)


def _dashboard(history: History, request: Any) -> Any:
    unit = "week" if "week" in request.args else "month"
    project = request.args.get("project") or None
    try:
        # By default the latest month with any use, since this one may have only just begun.
        ((latest,),) = history.sql("SELECT date(max(at), 'localtime') FROM turn_totals").rows
        which = request.args.get(unit) or min(latest or "this", str(date.today()))
        report = history.report(which, Filters(project=project), unit=unit)
    except CcwatchError as error:
        return Response.text(str(error), status=400)

    def address(unit: str, day: date) -> str:
        return "/dashboard?" + urlencode({unit: day, **({"project": project} if project else {})})

    period = Period(unit, date.fromisoformat(report.first_day))
    other_unit = "month" if unit == "week" else "week"
    page = layout(report)
    page.title += f", {project}" if project else ""
    page.links = {
        "← Earlier": address(unit, period.previous.first_day),
        **({} if report.is_partial else {"Later →": address(unit, period.next.first_day)}),
        f"By {other_unit}": address(other_unit, min(period.days[-1], date.today())),
        "Projects": "/ccwatch/projects",
        "Queries": "/ccwatch#queries",
    }
    return Response.html(html(page))


async def _keep_current(history: History) -> None:
    while True:
        await asyncio.sleep(_CATCH_UP_SECONDS)
        try:
            await asyncio.to_thread(history.refresh)
        except CcwatchError as error:
            logging.getLogger("ccwatch").warning("Not caught up: %s", error)


def serve(history: History, listener: socket.socket) -> None:
    server = uvicorn.Server(uvicorn.Config(application(history), log_level="warning"))

    async def run() -> None:
        catching_up = asyncio.create_task(_keep_current(history))
        await server.serve([listener])
        catching_up.cancel()

    with suppress(KeyboardInterrupt):
        asyncio.run(run())
