from contextlib import closing

import click

from ccwatch import config
from ccwatch.config import Alerts, Home
from ccwatch.errors import CcwatchError, UsageError
from ccwatch.render.cells import dollars


@click.group("alerts")
def command() -> None:
    """Send a test alert, or let a stopped session go on.

    Alerts are set under [alerts] in config.toml. `ccwatch status` shows whether they work.
    """


def _settings(home: Home) -> Alerts:
    settings = config.load_for_ingest(home)
    settings.require("alerts")
    if settings.alerts is None:
        raise CcwatchError(
            f"alerts are off. To turn them on, add an [alerts] table to {home.config}"
        )
    return settings.alerts


@command.command("test")
def test() -> None:
    """Send a test alert, and show any output of the command that sends it."""
    from ccwatch.service.alerts import delivery
    from ccwatch.service.alerts.alert import Alert

    home = Home.find()
    settings = _settings(home)
    alert = Alert("test", "This is a test alert from ccwatch.")
    if problem := delivery.send(home, settings, alert, show_output=True):
        hint = "" if settings.command else " With no desktop, set `command` under [alerts]."
        raise CcwatchError(f"{problem}.{hint}")
    click.echo(f"Sent a test alert to {'your command' if settings.command else 'the desktop'}.")


@command.command("allow")
@click.argument("session")
def allow(session: str) -> None:
    """Let a stopped session spend `stop_session_usd` once more.

    SESSION is its id, or the start of it.
    """
    from ccwatch.cli import options
    from ccwatch.db import reader
    from ccwatch.service.alerts import conditions, stops
    from ccwatch.service.alerts.record import Record

    home = Home.find()
    max_usd = _settings(home).stop_session_usd
    if not max_usd:
        raise CcwatchError("no session is stopped, because `stop_session_usd` is not set")
    stopped = stops.stopped_sessions(home)
    matches = [session_id for session_id in stopped if session_id.startswith(session)]
    if len(matches) != 1:
        problem = "more than one stopped session" if matches else "no stopped session"
        raise UsageError(
            f"{problem} starts with {session!r}. Stopped: {', '.join(stopped) or 'none'}"
        )
    (session_id,) = matches
    options.history().ingest()
    record = Record(home)
    with record.editing(), closing(reader.connect(home.database)) as db:
        usd = conditions.session_cost(db, session_id)
        record.allow(session_id, usd)
        stops.release(home, session_id)
    click.echo(
        f"The session has cost {dollars(usd)}, and may go on until {dollars(usd + max_usd)}. "
        f"If it has exited, run: claude --resume {session_id}"
    )
