"""Passes requests to one upstream and its answers back, byte for byte and as they arrive."""

import asyncio
import socket
import ssl
import sys
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from yarl import URL

from ccwatch.errors import UsageError
from ccwatch.reports.request.capture.exchange import Body, Exchange, save
from ccwatch.utils import signals

_LOOPBACK_NAMES = ("127.0.0.1", "localhost")
_HOP_BY_HOP_HEADERS = (
    "connection expect host keep-alive proxy-authenticate proxy-authorization proxy-connection "
    "te trailer transfer-encoding upgrade"
).split()
_MAX_REQUEST_BYTES = 600_000_000  # the Files API takes 500 MB
_CONNECT_SECONDS = 30


def checked_upstream(address: str, own_port: int) -> str:
    """Validate --upstream, and return it without a trailing slash."""
    try:
        parts = urlsplit(address)
        host, port = parts.hostname, parts.port
    except ValueError as error:
        raise UsageError(f"--upstream: {error}") from error
    if parts.scheme not in ("http", "https") or not host or set(address) & set("@?#"):
        raise UsageError(
            "--upstream must look like https://api.anthropic.com, with no password or query"
        )
    if host in _LOOPBACK_NAMES and port == own_port:
        raise UsageError("--upstream is the proxy's own address")
    return address.rstrip("/")


def _passed_on(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    dropped = {
        *_HOP_BY_HOP_HEADERS,
        *headers.get("Connection", "").lower().replace(",", " ").split(),
    }
    return [(name, value) for name, value in headers.items() if name.lower() not in dropped]


def _is_for_us(request: web.Request) -> bool:
    """Tell whether a request's host and origin are this machine.

    A web page can post to 127.0.0.1, or point its own name there.
    """
    host = request.headers.get("Host", "")
    origin = request.headers.get("Origin", host).rpartition("//")[2]
    return request.raw_path.startswith("/") and all(
        name.partition(":")[0].lower() in _LOOPBACK_NAMES for name in (host, origin)
    )


def _error(status: int, message: str) -> web.Response:
    """Build an error response in the API's format, so that the client shows it."""
    error = {"type": "api_error", "message": f"ccwatch request capture: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)


def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # python.org's Python for macOS has no certificates until its installer script is run.
    if sys.platform == "darwin" and not context.get_ca_certs():
        with suppress(OSError):
            context.load_verify_locations("/etc/ssl/cert.pem")
    return context


class _Proxy:
    def __init__(
        self, upstream: str, folder: Path, writer: Executor, tell: Callable[[str], None]
    ) -> None:
        self._upstream, self._folder, self._writer, self._tell = upstream, folder, writer, tell
        # An HTTPS proxy only tunnels. aiohttp's own look-up would also add passwords from .netrc.
        is_direct = upstream.startswith("http:") or proxy_bypass(urlsplit(upstream).netloc)
        self.client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_tls_context()),
            proxy=None if is_direct else getproxies().get("https"),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        )

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if not _is_for_us(request):
            return _error(403, "only programs that ask for 127.0.0.1 itself are served")
        exchange = Exchange(Body(request.headers, [await request.read()]), request.query)
        is_wanted = request.method == "POST" and request.path.rstrip("/").endswith("/v1/messages")
        try:
            return await self._forward(request, exchange, is_wanted=is_wanted)
        finally:  # also when the client hangs up, which cancels this and so hangs up upstream
            if is_wanted:
                self._writer.submit(self._save, exchange)

    async def _forward(
        self, request: web.Request, exchange: Exchange, *, is_wanted: bool
    ) -> web.StreamResponse:
        headers = request.headers.copy()
        if is_wanted:  # an answer in Brotli or Zstandard could not be read
            takes_gzip = "gzip" in headers.get("Accept-Encoding", "")
            headers["Accept-Encoding"] = "gzip" if takes_gzip else "identity"
        try:
            answer = await self.client.request(
                request.method,
                URL(self._upstream + request.raw_path, encoded=True),
                headers=_passed_on(headers),
                data=exchange.request.chunks[0] or None,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            # Other errors' text can hold the address, query and all.
            is_safe = isinstance(error, aiohttp.ClientConnectorError)
            failure = (
                f"no answer from {self._upstream}: {error if is_safe else type(error).__name__}"
            )
            self._tell(failure)
            return _error(502, failure)
        async with answer:
            exchange.status, exchange.response = answer.status, Body(answer.headers)
            response = web.StreamResponse(
                status=answer.status, reason=answer.reason, headers=_passed_on(answer.headers)
            )
            try:
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    if is_wanted:
                        exchange.response.chunks.append(chunk)
                    await response.write(chunk)
                exchange.is_complete = True
            except (aiohttp.ClientError, ConnectionError):
                # To end the response properly would make a broken one look whole.
                if request.transport:
                    request.transport.close()
        return response

    def _save(self, exchange: Exchange) -> None:
        try:
            self._tell(f"Saved {save(exchange, self._folder).name} (HTTP {exchange.status or '-'})")
        except (ValueError, RecursionError, zlib.error):
            self._tell("Passed on but not saved: the request is neither JSON nor gzip of it.")
        except OSError as error:
            self._tell(f"Passed on but not saved: {self._folder}: {error.strerror}")


def serve(
    listener: socket.socket, upstream: str, folder: Path, tell: Callable[[str], None]
) -> None:
    """Run the proxy until SIGINT or SIGTERM. Unfinished exchanges are saved as far as they got."""

    async def run(writer: Executor) -> None:
        stopped = asyncio.Event()
        signals.on_stop(stopped.set)
        proxy = _Proxy(upstream, folder, writer, tell)
        app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", proxy.handle)
        runner = web.AppRunner(
            app,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,
            shutdown_timeout=0.5,
        )
        await runner.setup()
        async with proxy.client:
            await web.SockSite(runner, listener).start()
            await stopped.wait()
            await runner.cleanup()

    with ThreadPoolExecutor(1) as writer:
        asyncio.run(run(writer))
