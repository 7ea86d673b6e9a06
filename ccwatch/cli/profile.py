"""`ccwatch profile` and its subcommands."""

import json
import sys
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ccwatch.api import Result
from ccwatch.cli import options, output
from ccwatch.cli.defaulting import DefaultingGroup
from ccwatch.errors import UsageError
from ccwatch.query.times import in_zone
from ccwatch.render.cells import count_of, duration, escape_control

if TYPE_CHECKING:
    from ccwatch.reports.profile.figures import Profile
    from ccwatch.reports.profile.manager import Profiles

_SESSION = click.option(
    "--session", metavar="ID", help="Default: $CLAUDE_CODE_SESSION_ID, else a guess."
)
_RATES = ("input", "output", "cache_write_5m", "cache_read", "cache_write_1h")


def _tags(_ctx: click.Context, _param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for tag in given:
        if "=" not in tag[1:]:
            raise UsageError(f"a tag is KEY=VALUE, not {tag!r}")
    return dict(tag.split("=", 1) for tag in given)


_TAG = click.option(
    "--tag", "tags", multiple=True, metavar="KEY=VALUE", callback=_tags, help="For `compare`."
)


def _prices(text: str) -> list[dict[str, Any]]:
    from ccwatch.config.schema import price_entry

    entries = []
    for part in filter(None, map(str.strip, text.split(";"))):
        model, _, numbers = part.rpartition(":")
        try:
            rates = [float(number) for number in numbers.split(",")]
            rates += [2 * rates[0]] if len(rates) == len(_RATES) - 1 else []
            entries.append(
                price_entry({"model": model.strip(), **dict(zip(_RATES, rates, strict=True))})
            )
        except ValueError:
            raise UsageError(
                f"--prices: cannot read {part!r}; write MODEL:INPUT,OUTPUT,WRITE,READ"
            ) from None
    return entries


def with_profiles(function: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command: pass it a `Profiles`, and show that object's notes afterwards."""

    @options.shared("tz", formats=())
    @wraps(function)
    def wrapper(listing: options.Listing, **given: Any) -> None:
        profiles = listing.history.profiles
        try:
            with in_zone(listing.filters.tz):
                function(profiles, **given)
        finally:
            output.notes(dict.fromkeys(profiles.notes))

    return wrapper


def reporting(function: Callable[..., "Profile"]) -> Callable[..., None]:
    """Decorate a command that returns a profile: add the output options and show the profile."""

    @options.format_option([*options.PAGE_FORMATS, "trace"])
    @click.option(
        "--idle-after",
        type=click.IntRange(0, 10**6),
        default=300,
        metavar="SECONDS",
        help="A longer pause counts as idle. Default: 300.",
    )
    @click.option(
        "--prices", metavar="M:IN,OUT,WRITE,READ;...", help="Other rates, for this report."
    )
    @click.option(
        "--export",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Write the bundle.",
    )
    @click.option("--with-transcript", is_flag=True, help="Put the conversation into the bundle.")
    @with_profiles
    @wraps(function)
    def wrapper(
        profiles: "Profiles",
        format: str,
        idle_after: int,
        prices: str | None,
        export: Path | None,
        with_transcript: bool,
        **given: Any,
    ) -> None:
        from ccwatch.reports.profile import page

        if with_transcript and not export:
            raise UsageError("--with-transcript goes with --export")
        profiles.idle_after = timedelta(seconds=idle_after)
        profiles.prices = _prices(prices) if prices else ()
        profile = function(profiles, **given)
        if format in ("json", "trace"):
            click.echo(
                json.dumps(profile.figures if format == "json" else page.trace(profile), indent=2)
            )
            output.notes(profile.caveats)
        else:
            output.show_report(profile, page.layout, format, None)
        if export:
            from ccwatch.reports.profile import bundle

            output.notes(bundle.export(profile, export, with_transcript=with_transcript))

    return wrapper


@click.group("profile", cls=DefaultingGroup, default="session")
def command() -> None:
    """Show where the time and money of a piece of work went.

    \b
    ccwatch profile start refactor --tag model=opus
    ccwatch profile stop
    ccwatch profile retro --since last-prompt
    """


@command.command(hidden=True)
@click.pass_context
def typed(ctx: click.Context) -> None:
    """Run the profile command on standard input, where the skill puts the user's text."""
    from ccwatch.cli.typed import arguments

    with command.make_context("profile", arguments(sys.stdin.read()), ctx.find_root()) as inner:
        command.invoke(inner)


@command.command("session")
@click.argument("id", required=False)
@_SESSION
@reporting
def whole_session(profiles: "Profiles", id: str | None, session: str | None) -> "Profile":
    """Report on the whole session so far, without keeping it."""
    return profiles.retro(until="last", name="of the session", session=id or session, save=False)


@command.command()
@click.argument("name", required=False)
@_TAG
@click.option("--note", help="Kept with the profile.")
@_SESSION
@with_profiles
def start(
    profiles: "Profiles",
    name: str | None,
    tags: dict[str, str],
    note: str | None,
    session: str | None,
) -> None:
    """Open the session's window. Exits with 1 if one is open."""
    window = profiles.start(name, tags=tags, note=note, session=session)
    click.echo(
        escape_control(
            f"Profile {window.name or window.id} started in session {window.session_id[:8]}."
        )
    )


@command.command()
@_SESSION
@with_profiles
def status(profiles: "Profiles", session: str | None) -> None:
    """Show the open window's time, turns, prompts and marks."""
    window = profiles.current(session)
    if window is None:
        click.echo("No profile is open.")
        return
    figures = profiles.report(window).figures
    marks = ", ".join(mark["label"] for mark in window.marks) or "none"
    counts = f"{count_of(figures['turns'], 'turn')}, {count_of(figures['user_prompts'], 'prompt')}"
    elapsed = duration(figures["wall_time_s"] * 1000)
    line = f"Profile {window.name or window.id}, open for {elapsed}: {counts}. Marks: {marks}."
    click.echo(escape_control(line))


@command.command()
@click.argument("label")
@_SESSION
@with_profiles
def mark(profiles: "Profiles", label: str, session: str | None) -> None:
    """Start a labelled phase. Exits with 1 if no window is open."""
    profiles.mark(label, session)
    click.echo(escape_control(f"Marked: {label}"))


@command.command()
@_SESSION
@reporting
def stop(profiles: "Profiles", session: str | None) -> "Profile":
    """Close the window and report on it. Exits with 1 if none is open."""
    return profiles.stop(session)


@command.command()
@_SESSION
@with_profiles
def reset(profiles: "Profiles", session: str | None) -> None:
    """Abandon the open window."""
    click.echo("Profile abandoned." if profiles.reset(session) else "No profile is open.")


@command.command()
@click.option("--since", default="first", metavar="TIME", help="Default: first.")
@click.option("--until", default="now", metavar="TIME", help="Default: now.")
@click.option("--name", help="For `show` and `compare`.")
@_TAG
@_SESSION
@reporting
def retro(profiles: "Profiles", since: str, until: str, **given: Any) -> "Profile":
    """Report on a past range, and keep it. Exits with 2 if it is empty.

    A TIME is first, last, last-prompt, now, an age such as 1h30m, an ISO time or epoch seconds.
    """
    return profiles.retro(since, until, **given)


@command.command("list")
@options.format_option(options.FORMATS)
@options.LIMIT
@with_profiles
def list_(profiles: "Profiles", format: str, limit: int | None) -> None:
    """List the profiles, the latest first."""
    from ccwatch.reports.profile.timeline import to_ms

    rows = [
        (
            window.id,
            window.name,
            window.started_at,
            window.stopped_at and to_ms(window.stopped_at) - to_ms(window.started_at),
            " ".join(f"{name}={value}" for name, value in window.tags.items()) or None,
            window.session_id,
            window.note,
        )
        for window in profiles.list()[:limit]
    ]
    output.show(
        Result(["id", "name", "started_at", "wall_ms", "tags", "session_id", "note"], list(rows)),
        format,
    )


@command.command()
@click.argument("profile", default="last")
@reporting
def show(profiles: "Profiles", profile: str) -> "Profile":
    """Report on a kept profile, by its id or name. Default: the last."""
    return profiles.show(profile)


@command.command()
@click.argument("a")
@click.argument("b")
@options.format_option(options.PAGE_FORMATS)
@with_profiles
def compare(profiles: "Profiles", a: str, b: str, format: str) -> None:
    """Compare two profiles. A tag KEY=VALUE stands for the mean of all that have it."""
    from ccwatch.reports.profile.page import comparison

    output.show_report(profiles.compare(a, b), comparison, format, None)
