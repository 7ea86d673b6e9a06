"""One request and its response, and the file that they become."""

import json
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ccwatch.parse.streams import message_of
from ccwatch.utils import atomic
from ccwatch.utils.inputs import MAX_BYTES

_SECRET_NAME = re.compile(r"key|auth|token|secret|cookie|passw|credential|sig", re.IGNORECASE)
_MIN_SECRET_LENGTH = 8
_HIDDEN = "[hidden]"


@dataclass
class Body:
    """The headers and raw bytes of a request or response."""

    headers: Mapping[str, str] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)

    def text(self) -> str:
        """Return the body as text, decompressed if necessary."""
        data = b"".join(self.chunks)
        if self.headers.get("Content-Encoding", "identity") != "identity":
            # Takes gzip and deflate alike, and gives what there is of a stream that was cut.
            data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, MAX_BYTES)
        return data.decode(errors="replace")


@dataclass
class Exchange:
    """One request and as much of its response as has arrived."""

    request: Body
    query: Mapping[str, str]
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    status: int | None = None
    response: Body = field(default_factory=Body)
    is_complete: bool = False


def save(exchange: Exchange, folder: Path) -> Path:
    """Write the two bodies to a private file in `folder`, with secrets hidden.

    Raises ValueError or zlib.error if the request is not JSON.
    """
    request = json.loads(exchange.request.text())
    record = {
        "captured_at": exchange.at.isoformat(),
        "status": exchange.status,
        "complete": exchange.is_complete,
        "request": request,
        "response": _response(exchange.response),
    }
    _hide_server_tokens(request)
    text = json.dumps(record, indent=1)
    # An error may quote the key that it refused, and a tool may have printed it.
    for secret in _secrets([*exchange.request.headers.items(), *exchange.query.items()]):
        text = text.replace(json.dumps(secret)[1:-1], _HIDDEN)

    path = folder / f"{exchange.at:%Y%m%dT%H%M%S.%f}-{os.urandom(4).hex()}.json"
    with atomic.replacing(path) as draft:
        draft.write_text(text + "\n", encoding="ascii")
    return path


def _response(body: Body) -> Any:
    with suppress(ValueError, zlib.error):
        is_stream = body.headers.get("Content-Type", "").startswith("text/event-stream")
        return message_of(body.text()) if is_stream else json.loads(body.text())
    return None


def _hide_server_tokens(request: Any) -> None:
    """Hide MCP servers' tokens, the only credential that the API takes in a body."""
    match request:
        case {"mcp_servers": list(servers)}:
            for server in servers:
                if isinstance(server, dict) and "authorization_token" in server:
                    server["authorization_token"] = _HIDDEN


def _secrets(pairs: Iterable[tuple[str, str]]) -> list[str]:
    values = (value for name, value in pairs if _SECRET_NAME.search(name))
    words = (word for value in values for word in value.replace(";", " ").split())
    return [word for word in words if len(word) >= _MIN_SECRET_LENGTH]
