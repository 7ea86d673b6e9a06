"""`ccwatch browse`."""

import secrets
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from ccwatch.cli import output
from ccwatch.cli.options import Listing, shared
from ccwatch.cli.ports import listen
from ccwatch.utils import extras


@click.command("browse")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8001, metavar="N", help="Default: 8001."
)
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@shared(formats=())
def command(given: Listing, port: int, no_open: bool) -> None:
    """Explore your history in a browser, on this machine only.

    It opens on an overview in which every name, id and bar is a link. Tables and SQL are in Datasette.
    The address includes a random token, which is required for access.
    """
    for module in ("datasette", "plotly"):
        extras.require("browse", module, "browse")
    listener = listen(port)

    from ccwatch.frontends.browse.server import serve

    with listener, TemporaryDirectory(prefix="ccwatch-") as private:
        caveats = given.history.refresh()
        output.notes(caveats)
        token = secrets.token_hex(24)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
        click.echo(f"Browsing at {address} until Ctrl-C.")
        if not no_open and sys.stdout.isatty():
            # Other users can see a browser's command line, so it gets a file and not the token.
            page = Path(private, "open.html")
            page.write_text(f'<meta http-equiv="refresh" content="0; url={address}">', "utf-8")
            click.launch(page.as_uri())
        serve(given.history, listener, token, caveats)
