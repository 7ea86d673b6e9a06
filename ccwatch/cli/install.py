import click

from ccwatch import config
from ccwatch.cli.ingest import ingest
from ccwatch.config import Home
from ccwatch.ingest import catch_up
from ccwatch.render.cells import escape_control


@click.command("install")
@click.option("--dry-run", is_flag=True, help="Show the changes without making them.")
@click.option("--no-service", is_flag=True, help="Add only the hooks.")
@click.option("--statusline", is_flag=True, help="Also set the status line, unless there is one.")
@click.option("--replace", is_flag=True, help="Take over hooks that feed another CCWATCH_HOME.")
def command(dry_run: bool, no_service: bool, statusline: bool, replace: bool) -> None:
    """Add the hooks, start the daemon and read the existing transcripts.

    Other settings and hooks stay as they are, and running it again changes nothing.
    """
    from ccwatch.service.install import steps

    home = Home.find()
    if not dry_run:
        catch_up.remember_roots(home, config.load_for_ingest(home))
    has_started = False
    try:
        for line in steps.install(
            home,
            with_service=not no_service,
            with_status_line=statusline,
            replace=replace,
            dry_run=dry_run,
        ):
            click.echo(escape_control(line, keep="\n\t"))
            has_started = True
    finally:
        if has_started and not dry_run:
            ingest()  # save the existing transcripts even if the service failed to start
