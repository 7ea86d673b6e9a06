"""Lets in only those who have the token. Any user of this machine can reach the port."""

import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from datasette import Request, Response

App = Callable[[Any, Any, Any], Awaitable[None]]

_OWN_NAMES = ("127.0.0.1", "localhost")
_NO_TOKEN = "Open the whole address that `ccwatch browse` printed, including its token."


def require_token(app: App, token: str) -> App:
    """Wrap `app` so that a request needs `?token=`, or the cookie that such a request sets."""
    parameter = f"token={token}".encode()

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return None
        # A web page can point its own name at 127.0.0.1, and would then be allowed to read this.
        if Request(scope, receive).headers.get("host", "").split(":")[0].lower() not in _OWN_NAMES:
            return await _refuse("Open this at 127.0.0.1.", send)
        # Browsers share cookies between ports, so two servers need two names.
        cookie = f"ccwatch-{scope['server'][1]}={token}".encode()
        cookies = b";".join(value for name, value in scope["headers"] if name == b"cookie")
        parameters = scope["query_string"].split(b"&")
        if not (_has(parameters, parameter) or _has(cookies.split(b";"), cookie)):
            return await _refuse(_NO_TOKEN, send)

        async def send_with_cookie(message: Any) -> None:
            if message["type"] == "http.response.start":
                header = (b"set-cookie", cookie + b"; Path=/; HttpOnly; SameSite=Strict")
                message = {**message, "headers": [*message.get("headers", ()), header]}
            await send(message)

        # Datasette would take the token for a filter on a column.
        rest = b"&".join(other for other in parameters if other != parameter)
        return await app({**scope, "query_string": rest}, receive, send_with_cookie)

    return guarded


def _has(candidates: list[bytes], secret: bytes) -> bool:
    return any(secrets.compare_digest(candidate.strip(), secret) for candidate in candidates)


async def _refuse(reason: str, send: Any) -> None:
    await Response.text(reason, status=403).asgi_send(send)
