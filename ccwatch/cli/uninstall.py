import click

from ccwatch.config import Home
from ccwatch.render.cells import escape_control


@click.command("uninstall")
@click.option("--dry-run", is_flag=True, help="Show the changes without making them.")
@click.option(
    "--purge", is_flag=True, help="Also delete all data: database, backups, reports, config."
)
@click.option("--yes", is_flag=True, help="Do not ask before purging.")
def command(dry_run: bool, purge: bool, yes: bool) -> None:
    """Remove the hooks and the service. The data stays."""
    from ccwatch.service.install import steps

    home = Home.find()
    if purge and not (yes or dry_run):
        click.confirm(
            f"Delete ccwatch's data in {home.path}? History whose transcripts have expired "
            "cannot be read again",
            abort=True,
        )
    for line in steps.uninstall(home, dry_run=dry_run):
        click.echo(escape_control(line, keep="\n\t"))
    if purge and dry_run:
        click.echo(f"The data in {home.path} would be deleted.")
    elif purge:
        steps.purge(home)
        left = " Files that ccwatch did not make are still there." if home.path.exists() else ""
        click.echo(f"Data deleted from {home.path}.{left}")
    elif not dry_run and home.database.exists():
        click.echo(f"The data is still in {home.path}.")
