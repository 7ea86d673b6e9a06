"""`ccwatch top`."""

import sys
from contextlib import suppress

import click

from ccwatch.cli import output
from ccwatch.cli.options import Listing, shared
from ccwatch.query.times import in_zone


@click.command("top")
@click.option("--once", is_flag=True, help="Print one frame and exit.")
@click.option(
    "--interval",
    type=click.FloatRange(0.2, 3600),
    default=2.0,
    metavar="SECONDS",
    help="Default: 2.",
)
@shared("tz", formats=())
def command(given: Listing, once: bool, interval: float) -> None:
    """Watch sessions, running agents and tools, limits and spend. q quits."""
    from ccwatch.reports.top.activity import activity
    from ccwatch.reports.top.page import layout

    def frame() -> tuple[list[str], list[str]]:
        caveats = given.history.refresh()
        now = activity(given.history.home, given.filters.tz)
        with in_zone(given.filters.tz):
            return output.page_lines(layout(now)), caveats + now.caveats

    lines, caveats = frame()
    if once or not sys.stdout.isatty():
        print("\n".join(lines))
        output.notes(caveats)
        return

    from rich.live import Live
    from rich.text import Text

    from ccwatch.render.cells import escape_control
    from ccwatch.utils.keys import key_presses

    with (
        suppress(KeyboardInterrupt),
        key_presses() as wait_for_key,
        Live(screen=True, auto_refresh=False) as live,
    ):
        while True:
            footer = [escape_control(caveat.partition("\n")[0]) for caveat in caveats]
            shown = [*lines, *footer]
            if (extra := len(shown) - live.console.height + 1) > 1:
                shown[-extra:] = [f"… {extra} more lines: enlarge the terminal"]
            live.update(Text.from_ansi("\n".join(shown), no_wrap=True), refresh=True)
            if wait_for_key(interval).lower() == "q":
                return
            lines, caveats = frame()
