import click


@click.command("statusline")
def command() -> None:
    """Print one line for Claude Code's status line.

    Reads Claude Code's JSON from standard input, and keeps the usage-limit readings in it for
    `ccwatch query limits`. Set it up with: ccwatch install --statusline
    """
    from ccwatch.frontends.statusline import main

    main()
