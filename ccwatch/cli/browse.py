import shlex
import socket
import sys
from importlib.util import find_spec

import click

from ccwatch.cli import output
from ccwatch.cli.options import Listing, shared
from ccwatch.errors import CcwatchError


@click.command("browse")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8001, metavar="N", help="Default: 8001."
)
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@shared(formats=())
def command(given: Listing, port: int, no_open: bool) -> None:
    """Click through the database in Datasette, on this machine only."""
    if not find_spec("datasette"):
        # Never by ccwatch's own name, which on PyPI is somebody else's.
        install = shlex.join([sys.executable, "-m", "pip", "install", "datasette>=0.65,<1"])
        raise CcwatchError(f"browse needs the `browse` extra. Install it with: {install}")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0].lower()
        raise CcwatchError(
            f"cannot use port {port}: {reason}. Choose another with --port."
        ) from error

    from ccwatch.browse.server import serve

    with listener:
        output.notes(given.history.refresh())
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        click.echo(f"Browsing at {address} until Ctrl-C.")
        if not no_open and sys.stdout.isatty():
            click.launch(address)
        serve(given.history, listener)
