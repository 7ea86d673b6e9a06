import click

from ccwatch.config import Home


@click.command("daemon")
def command() -> None:
    """Keep reading transcripts and hook events as they are written.

    Runs in the foreground until Ctrl-C or SIGTERM, and logs to $CCWATCH_HOME/daemon.log.
    `ccwatch install` sets it up as a service.
    """
    from ccwatch.service.daemon.loop import Daemon

    Daemon(Home.find()).run()
