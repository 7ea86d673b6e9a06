import time

import click

from ccwatch.cli import options, output
from ccwatch.render.cells import count_of, duration, size


@click.command("ingest")
@click.argument("paths", nargs=-1, type=click.Path(readable=False), metavar="[PATH]...")
@click.option("--after-hook", is_flag=True, hidden=True)
@click.option("--for-daemon", type=int, hidden=True)
def command(paths: tuple[str, ...], after_hook: bool, for_daemon: int | None) -> None:
    """Read what is new in the transcripts, once.

    Every query does this first anyway. A PATH is a Claude config folder, a project folder or one
    file; a config folder is remembered and read from then on.
    """
    if after_hook or for_daemon:
        from ccwatch.service.daemon import background

        return background.for_daemon(for_daemon) if for_daemon else background.after_hook()
    return ingest(paths)


def ingest(paths: tuple[str, ...] = ()) -> None:
    """Ingest `paths`, or every root, and print a summary."""
    started = time.monotonic()
    summary = options.history().ingest(*paths)
    if summary.files:
        click.echo(
            f"Added {count_of(summary.turns, 'turn')} and {count_of(summary.prompts, 'prompt')} "
            f"from {count_of(summary.files, 'file')} ({size(summary.read_bytes)}) "
            f"in {duration((time.monotonic() - started) * 1000)}."
        )
    else:
        click.echo(f"Nothing new in {count_of(summary.found_files, 'file')}.")
    output.notes(summary.caveats(max_named=None))
