import click

from ccwatch import extras
from ccwatch.cli.options import NO_INGEST


@click.command("mcp")
@NO_INGEST
def command(no_ingest: bool) -> None:
    """Let Claude ask what it has cost: an MCP server on standard input and output.

    The plugin starts it. Without the plugin:

    \b
    claude mcp add --scope user ccwatch -- ccwatch mcp
    """
    extras.require("mcp", "mcp", "mcp")
    from ccwatch.api import History
    from ccwatch.mcp.server import server

    server(History(auto_ingest=not no_ingest, may_spawn=True)).run()
