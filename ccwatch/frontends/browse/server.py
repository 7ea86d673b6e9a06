"""Serves the app and Datasette on this machine, to whoever has the token."""

import asyncio
import socket
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import uvicorn

from ccwatch.api import History
from ccwatch.errors import CcwatchError
from ccwatch.frontends.browse import tables
from ccwatch.frontends.browse.access import App, require_token
from ccwatch.frontends.browse.site import Site
from ccwatch.utils import clock

_CATCH_UP_SECONDS = 15


def application(history: History, site: Site, token: str) -> App:
    """Return the ASGI application: the site's pages, and Datasette for every other address."""
    datasette = tables.application(history)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            parameters = dict(parse_qsl(scope["query_string"].decode(errors="replace")))
            if site.has(scope["path"], parameters):
                response = await asyncio.to_thread(site.answer, scope["path"], parameters)
                await response.asgi_send(send)
                return
        await datasette(scope, receive, send)

    return require_token(app, token)


async def _keep_current(history: History, site: Site) -> None:
    while True:
        await asyncio.sleep(_CATCH_UP_SECONDS)
        try:
            site.caveats = await asyncio.to_thread(history.refresh)
            site.read_at = clock.now()
        except CcwatchError as error:
            site.caveats = [f"These figures may be out of date: {error}"]


def serve(history: History, listener: socket.socket, token: str, caveats: list[str]) -> None:
    """Serve until Ctrl-C. `caveats` are those of the catch-up that has just run."""
    site = Site(history)
    site.caveats = caveats
    server = uvicorn.Server(uvicorn.Config(application(history, site, token), log_level="warning"))

    async def run() -> None:
        catching_up = asyncio.create_task(_keep_current(history, site))
        await server.serve([listener])
        catching_up.cancel()

    with suppress(KeyboardInterrupt):
        asyncio.run(run())
