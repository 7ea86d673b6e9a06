import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ccwatch import config
from ccwatch.cli import options, output
from ccwatch.errors import UsageError
from ccwatch.render.cells import count_of, duration, size

if TYPE_CHECKING:
    from ccwatch.ingest.summary import Summary


@click.command("ingest")
@click.argument(
    "paths", nargs=-1, type=click.Path(readable=False, allow_dash=True), metavar="[PATH]..."
)
@click.option("--user", metavar="NAME", help="Count the sessions in each PATH as this user's.")
@click.option("--after-hook", is_flag=True, hidden=True)
@click.option("--for-daemon", type=int, hidden=True)
def command(
    paths: tuple[str, ...], user: str | None, after_hook: bool, for_daemon: int | None
) -> None:
    """Read what is new in the transcripts, once.

    Every query does this first anyway. A PATH is a Claude config folder, a project folder or one
    file; a config folder is remembered and read from then on. A file can also be the output of
    claude -p or the Agent SDK, as json or stream-json, and - is standard input.
    """
    if after_hook or for_daemon:
        from ccwatch.service.daemon import background

        return background.for_daemon(for_daemon) if for_daemon else background.after_hook()
    if user is not None and not (user.strip() and user.isprintable()):
        raise UsageError("--user must be one line of text, not empty")
    if user and not paths:
        raise UsageError(
            "--user needs a PATH. To name this machine's user, set `user` in config.toml."
        )
    return ingest(paths, user)


def ingest(paths: tuple[str, ...] = (), user: str | None = None) -> None:
    """Ingest `paths`, or every root, and print a summary."""
    pipes = [path for path in paths if path == "-" or Path(path).is_fifo()]
    others = [path for path in paths if path not in pipes]
    if others or not pipes:
        _print_summary(time.monotonic(), _read_paths(others, user))
    for path in pipes:
        _print_summary(time.monotonic(), _read_pipe(path, user))


def _read_paths(paths: list[str], user: str | None) -> "Summary":
    history = options.history()
    if not user:
        return history.ingest(*paths)
    from ccwatch.ingest import named

    return named.read_for_user(history.home, config.load_for_ingest(history.home), paths, user)


def _read_pipe(path: str, user: str | None) -> "Summary":
    from ccwatch.ingest import named

    home = options.history().home
    with click.open_file(path, "rb") as pipe:
        name = "standard input" if path == "-" else path
        settings = config.load_for_ingest(home)._replace(ingest_user=user)
        return named.read_pipe(home, settings, pipe, name)


def _print_summary(started: float, summary: "Summary") -> None:
    if summary.files:
        click.echo(
            f"Added {count_of(summary.turns, 'turn')} and {count_of(summary.prompts, 'prompt')} "
            f"from {count_of(summary.files, 'file')} ({size(summary.read_bytes)}) "
            f"in {duration((time.monotonic() - started) * 1000)}."
        )
    else:
        click.echo(f"Nothing new in {count_of(summary.found_files, 'file')}.")
    output.notes(summary.caveats(max_named=None))
