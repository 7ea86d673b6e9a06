"""Serves Datasette and the dashboard on this machine, to whoever has the token."""

import asyncio
import logging
import socket
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import uvicorn
from datasette import Request, Response
from datasette.app import Datasette

from ccwatch.api import Filters, History
from ccwatch.errors import CcwatchError
from ccwatch.frontends.browse.access import App, require_token
from ccwatch.frontends.browse.metadata import metadata
from ccwatch.render.html import html
from ccwatch.reports.periods import Period
from ccwatch.reports.weekly.page import layout

_CATCH_UP_SECONDS = 15
_SETTINGS = {
    "sql_time_limit_ms": 20_000,
    "facet_time_limit_ms": 2000,
    "default_cache_ttl": 0,
    "suggest_facets": False,
    "allow_download": False,
}


def application(history: History, token: str) -> App:
    datasette = Datasette(
        [str(history.home.database)],
        metadata=metadata(history),
        settings=_SETTINGS,
        template_dir=str(Path(__file__).with_name("templates")),
    ).app()
    as_it_is = History(history.home.path, auto_ingest=False)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http" and scope["path"] == "/dashboard":
            response = await asyncio.to_thread(_dashboard, as_it_is, Request(scope, receive))
            await response.asgi_send(send)
        else:
            await datasette(scope, receive, send)

    return require_token(app, token)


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


def serve(history: History, listener: socket.socket, token: str) -> None:
    server = uvicorn.Server(uvicorn.Config(application(history, token), log_level="warning"))

    async def run() -> None:
        catching_up = asyncio.create_task(_keep_current(history))
        await server.serve([listener])
        catching_up.cancel()

    with suppress(KeyboardInterrupt):
        asyncio.run(run())
