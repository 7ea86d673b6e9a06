"""Opens the local port for commands that run a server."""

import socket

from ccwatch.errors import CcwatchError


def listen(port: int) -> socket.socket:
    """Listen on a loopback port, or raise an error that says why that failed."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0].lower()
        raise CcwatchError(
            f"cannot use port {port}: {reason}. Choose another with --port."
        ) from error
