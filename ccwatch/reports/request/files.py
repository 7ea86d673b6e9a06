"""A request in a file: bare, or captured with its response."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from ccwatch.errors import UsageError
from ccwatch.parse import requests
from ccwatch.parse.requests import Body, Json, Request, Response
from ccwatch.parse.values import stored_time
from ccwatch.utils import clock, inputs


class _Capture(Struct):
    request: Json | None = None
    #: As recorders of HTTP name it, and the Batches API.
    body: Json | None = None
    params: Json | None = None
    response: Any = None
    captured_at: str | None = None
    status: int | None = 200


def _opened(path: Path) -> tuple[_Capture, Json]:
    values = inputs.read_json(path)
    capture = inputs.checked(values, _Capture, path)
    sent = capture.request or capture.body or capture.params or values
    if "messages" not in sent and "tools" not in sent:
        raise UsageError(f"{path}: not a Messages API request: it has no `messages`")
    return capture, sent


def read(path: Path) -> Request:
    """Read a request or a capture from a JSON file."""
    capture, sent = _opened(path)
    at = stored_time(capture.captured_at) if capture.captured_at else clock.now()
    if at is None:
        raise UsageError(f"{path}: `captured_at` is no ISO time: {capture.captured_at!r}")
    answer = capture.response if isinstance(capture.response, dict) else {}
    body = inputs.checked({"messages": [], **sent}, Body, path)
    for number, tool in enumerate(body.tools or (), 1):
        if not requests.tool_name(tool):
            raise UsageError(f"{path}: not a Messages API request: tool {number} has no `name`")
    try:
        request = requests.request(
            str(path), body, inputs.checked(answer, Response, f"{path}: response"), at
        )
    except RecursionError as error:
        raise UsageError(f"{path}: nested too deeply") from error
    request.has_failed = capture.status != 200 or answer.get("type") == "error"
    request.read_body = lambda: _opened(path)[1]
    if any("input_schema" not in tool for tool in body.tools or ()):
        request.caveats.append(
            "Some tools are defined by the API itself, so they are larger than the request shows."
        )
    return request


def in_folder(folder: Path) -> list[Path]:
    """List a folder's JSON files. Raises UsageError if there are none."""
    if paths := sorted(folder.glob("[!.]*.json")):
        return paths
    raise UsageError(f"{folder}: no *.json files in it")
