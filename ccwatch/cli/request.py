"""`ccwatch request` and its subcommands."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ccwatch.cli import output, ports
from ccwatch.cli.options import PAGE_FORMATS, Listing, shared
from ccwatch.config import Home
from ccwatch.errors import UsageError
from ccwatch.utils import extras

if TYPE_CHECKING:
    from ccwatch.render.page import Page
    from ccwatch.reports.request.manager import Requests

Show = Callable[[Any, Callable[[Any], "Page"]], None]

_ALL = click.option("--all", "show_all", is_flag=True, help="List every component.")
_ONLINE = click.option(
    "--online", is_flag=True, help="Get exact sizes from the API's token counter, which is free."
)
_MAX_CALLS = click.option(
    "--online-max-calls",
    type=click.IntRange(1, 10_000),
    default=64,
    metavar="N",
    help="It takes about one call for each tool. Default: 64.",
)


def with_requests(function: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command: pass it a `Requests` and a function that shows a report."""

    @click.option("--model", "as_model", metavar="ID", help="Price it as this model.")
    @click.option(
        "--bytes-per-token",
        type=float,
        metavar="X",
        help="Used when a request has no usage. Default: as in your history, else 2.25.",
    )
    @shared(formats=PAGE_FORMATS)
    @wraps(function)
    def wrapper(
        given: Listing,
        as_model: str | None,
        bytes_per_token: float | None,
        online: bool = False,
        online_max_calls: int = 0,
        **rest: Any,
    ) -> None:
        if bytes_per_token is not None and not 0.1 <= bytes_per_token <= 100:
            raise UsageError("--bytes-per-token must be between 0.1 and 100")
        requests = given.history.requests(
            model=as_model,
            bytes_per_token=bytes_per_token,
            online_calls=online_max_calls if online else None,
        )
        function(
            requests, partial(output.show_report, format=given.format, tz=given.filters.tz), **rest
        )

    return wrapper


@click.group("request")
def command() -> None:
    """Show what each part of one API request costs, and which tools are unused."""


@command.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@_ALL
@_ONLINE
@_MAX_CALLS
@with_requests
def analyze(requests: "Requests", show: Show, sources: tuple[str, ...], show_all: bool) -> None:
    """Show the tokens and dollars of each part of a request.

    A SOURCE is a request or capture in JSON, a folder of those, a transcript, a session's id or a
    message's. A transcript or session stands for its last turn, or with :N after it for turn N.
    Default: the current or latest session. Several sources add cache rebuilds.

    \b
    ccwatch request analyze request.json
    ccwatch request analyze 5637d220:3
    ccwatch request analyze captures/
    """
    from ccwatch.reports.request.page import analysis

    show(requests.analyze(*sources), partial(analysis, show_all=show_all))


@command.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--monthly-requests",
    type=click.IntRange(1, 10**12),
    default=1000,
    metavar="N",
    help="For the projection. Default: 1000.",
)
@with_requests
def compare(requests: "Requests", show: Show, a: str, b: str, monthly_requests: int) -> None:
    """Show what changed from request A to B, and what that costs in a month.

    Each is a SOURCE as for `analyze`.
    """
    from ccwatch.reports.request.page import comparison

    show(requests.compare(a, b, monthly_requests), comparison)


@command.command("mcp-tools")
@click.argument("config")
@click.option("--server", "names", multiple=True, metavar="NAME", help="Start only this one.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 3600),
    default=30,
    metavar="SECONDS",
    help="For each server. Default: 30.",
)
@_ALL
@_ONLINE
@_MAX_CALLS
@with_requests
def mcp_tools(
    requests: "Requests",
    show: Show,
    config: str,
    names: tuple[str, ...],
    timeout: int,
    show_all: bool,
) -> None:
    """Start the servers in an MCP config, and price their tools.

    This runs the commands in CONFIG, as Claude Code would. Exits with 1 if a server fails.

    \b
    ccwatch request mcp-tools .mcp.json --server github
    """
    from ccwatch.reports.request.page import offers

    found = requests.mcp_tools(config, names, timeout)
    show(found, partial(offers, show_all=show_all))
    if any(row["error"] for row in found.servers):
        sys.exit(1)


@command.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8787, metavar="N", help="Default: 8787."
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Default: $CCWATCH_HOME/captures.",
)
@click.option(
    "--upstream",
    default="https://api.anthropic.com",
    metavar="URL",
    help="Default: https://api.anthropic.com.",
)
def capture(port: int, out: Path | None, upstream: str) -> None:
    """Save the requests that a client sends through a local proxy.

    The files hold whole prompts and answers, but no header and no key.

    \b
    ccwatch request capture
    ANTHROPIC_BASE_URL=http://127.0.0.1:8787 claude
    """
    extras.require("capture", "aiohttp", "request capture")
    from ccwatch.reports.request.capture import proxy

    with ports.listen(port) as listener:
        port = listener.getsockname()[1]
        upstream = proxy.checked_upstream(upstream, port)
        if out is None:
            home = Home.find()
            home.create()
            out = home.captures
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        click.echo(f"ANTHROPIC_BASE_URL=http://127.0.0.1:{port}")
        output.note(
            f"Set that for the client. Forwarding to {upstream} until Ctrl-C.\n"
            f"The captures in {out} hold whole prompts, files and answers: keep them private."
        )
        proxy.serve(listener, upstream, out, output.note)
