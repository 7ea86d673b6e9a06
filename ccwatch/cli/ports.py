"""For the commands that serve this machine."""

import socket

from ccwatch.errors import CcwatchError


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0].lower()
        raise CcwatchError(
            f"cannot use port {port}: {reason}. Choose another with --port."
        ) from error
