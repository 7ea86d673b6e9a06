import os
from datetime import datetime

import click

_NOT_ON_SAMPLE_DATA = ("install", "uninstall", "alerts", "demo")


@click.command(
    "demo", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[COMMAND]...")
@click.pass_context
def command(ctx: click.Context, arguments: tuple[str, ...]) -> None:
    """Run a command on five weeks of sample data.

    Your own database is not touched: the sample lives in your cache folder.

    \b
    ccwatch demo
    ccwatch demo query agent-latency
    ccwatch demo report
    """
    from ccwatch import demo

    os.environ.update(demo.prepare(datetime.now().astimezone()))
    cli = ctx.find_root().command
    with cli.make_context("ccwatch", list(arguments), obj=_NOT_ON_SAMPLE_DATA) as inner:
        cli.invoke(inner)
