import socket
from pathlib import Path

import click

from ccwatch import extras
from ccwatch.cli import output
from ccwatch.config import Home
from ccwatch.errors import CcwatchError


@click.group("request")
def command() -> None:
    """Take one API request apart: what each part costs, and which tools are dead weight."""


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
    from ccwatch.capture import proxy

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0].lower()
        raise CcwatchError(
            f"cannot use port {port}: {reason}. Choose another with --port."
        ) from error
    with listener:
        port = listener.getsockname()[1]
        upstream = proxy.checked_upstream(upstream, port)
        if out is None:
            home = Home.find()
            home.create()
            out = home.path / "captures"
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        click.echo(f"ANTHROPIC_BASE_URL=http://127.0.0.1:{port}")
        output.note(
            f"Set that for the client. Forwarding to {upstream} until Ctrl-C.\n"
            f"The captures in {out} hold whole prompts, files and answers: keep them private."
        )
        proxy.serve(listener, upstream, out, output.note)
