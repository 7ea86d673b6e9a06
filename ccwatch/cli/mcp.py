import json
import sys
from contextlib import suppress

import click

from ccwatch.cli.options import NO_INGEST
from ccwatch.errors import CcwatchError
from ccwatch.utils import extras


@click.command("mcp")
@NO_INGEST
def command(no_ingest: bool) -> None:
    """Let Claude ask what it has cost: an MCP server on standard input and output.

    The plugin starts it. Without the plugin:

    \b
    claude mcp add --scope user ccwatch -- ccwatch mcp
    """
    try:
        extras.require("mcp", "mcp", "ccwatch mcp")
    except CcwatchError as error:
        _refuse_handshake(str(error))
        raise
    from ccwatch.api import History
    from ccwatch.frontends.mcp.server import server

    server(History(auto_ingest=not no_ingest, may_spawn=True)).run()


def _refuse_handshake(reason: str) -> None:
    """Answer the client's first requests with an error.

    Claude Code shows protocol errors to the user. For an error on stderr it shows only "Connection
    closed".
    """
    for line in () if sys.stdin.isatty() else sys.stdin:
        with suppress(ValueError, LookupError, TypeError):  # not a request
            request = json.loads(line)
            error = {"code": -32603, "message": reason}
            click.echo(json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": error}))
            if request["method"] == "initialize":
                return
