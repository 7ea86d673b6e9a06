import sys

import click

from ccwatch import extras
from ccwatch.cli import output
from ccwatch.cli.options import Listing, shared
from ccwatch.cli.ports import listen


@click.command("browse")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8001, metavar="N", help="Default: 8001."
)
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@shared(formats=())
def command(given: Listing, port: int, no_open: bool) -> None:
    """Click through the database in Datasette, on this machine only."""
    extras.require("browse", "datasette", "browse")
    listener = listen(port)

    from ccwatch.browse.server import serve

    with listener:
        output.notes(given.history.refresh())
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        click.echo(f"Browsing at {address} until Ctrl-C.")
        if not no_open and sys.stdout.isatty():
            click.launch(address)
        serve(given.history, listener)
