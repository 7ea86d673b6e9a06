"""Reads failed API attempts.

The client reports most of them in a row. From 2.1.358 it also records each request, which shows the
rest (a subagent's retries among them) as requests that no response refers to.
"""

import re
from typing import Any

from ccwatch.facts import ApiFailure, key
from ccwatch.parse import limits
from ccwatch.parse.decode import text_of
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Message, Row
from ccwatch.parse.state import Request, ThreadState, remember
from ccwatch.parse.values import name_or_none, round_or_none
from ccwatch.utils.models import canonical

_MAX_MESSAGE_CHARACTERS = 400
_MAX_OPEN_REQUESTS = 32
_CLASS_BY_STATUS = {
    400: "invalid_request",
    401: "authentication",
    403: "permission",
    404: "not_found",
    408: "timeout",
    413: "request_too_large",
    429: "rate_limit",
    529: "overloaded",
}
_STATUS_IN_TEXT = re.compile(r"API Error:? \(?([45]\d\d)\b")


def read_request(reading: Reading, row: Row, thread: ThreadState) -> None:
    """Remember a request until its response or failure appears."""
    reading.state.has_made_request = True
    if row.id:
        request = Request(reading.at, row.params.model if row.params else None, row.query_source)
        remember(thread.requests, row.id, request, _MAX_OPEN_REQUESTS)


def take_answered_request(reading: Reading, row: Row, thread: ThreadState) -> Request | None:
    """Remove and return the request that a response answers. Earlier ones like it have failed."""
    request = thread.requests.pop(row.request_ref or "", None)
    if request:
        _fail_earlier_requests(reading, row, thread, request)
    return request


def _fail_earlier_requests(reading: Reading, row: Row, thread: ThreadState, later: Request) -> None:
    for request_id, request in list(thread.requests.items()):
        if request.at < later.at and request.purpose == later.purpose:
            del thread.requests[request_id]
            failure = _add_failure(reading, key(request_id), row, thread, request, "unknown")
            failure.at = request.at


def _add_failure(
    reading: Reading,
    failure_id: int,
    row: Row,
    thread: ThreadState,
    request: Request | None,
    error_class: str,
) -> ApiFailure:
    model = thread.response.model if thread.response else None
    if request and request.model:
        model = canonical(request.model)[0]
    failure = ApiFailure(*reading.event(failure_id, row, thread), model, error_class)
    reading.facts.api_failures.append(failure)
    return failure


def _report(
    reading: Reading, row: Row, thread: ThreadState, status: int | None, default_class: str
) -> ApiFailure:
    """Record the failure that a row reports, and close the last request made before it."""
    made = [name for name, request in thread.requests.items() if request.at <= reading.at]
    request = thread.requests.pop(made[-1]) if made else None
    if request:
        _fail_earlier_requests(reading, row, thread, request)
    error_class = default_class
    if status:
        error_class = _CLASS_BY_STATUS.get(
            status, "server_error" if status >= 500 else default_class
        )
    failure = _add_failure(reading, reading.row_key(row, thread), row, thread, request, error_class)
    failure.http_status = status
    return failure


def read_retry(reading: Reading, row: Row, thread: ThreadState) -> None:
    """Record a failed attempt that the client will retry."""
    error: dict[str, Any] = row.error if isinstance(row.error, dict) else {}
    status = error.get("status")
    if not (isinstance(status, int) and 100 <= status < 600):
        status = None
    default_class = "connection" if error.get("cause") or error.get("connection") else "unknown"
    if row.source == "cut_retry":
        default_class = "cut_stream"
    _report(reading, row, thread, status, default_class).retry_wait_ms = round_or_none(
        row.retry_in_ms
    )


def read_fallback(reading: Reading, row: Row, thread: ThreadState) -> None:
    """Record the failure before a switch to the fallback model. It has no error row of its own."""
    if any(request.at <= reading.at for request in thread.requests.values()):
        _report(reading, row, thread, None, name_or_none(row.trigger) or "unknown")


def read_final_failure(reading: Reading, row: Row, thread: ThreadState, message: Message) -> None:
    """Record a failure after which the client gave up."""
    text = text_of(message.content)[:200]
    in_text = _STATUS_IN_TEXT.match(text)
    status = row.api_error_status or (int(in_text[1]) if in_text else None)
    failure = _report(reading, row, thread, status, name_or_none(row.error) or "unknown")
    failure.is_final = 1
    if limits.is_usage_limit(text):
        failure.error_class, failure.usage_limit = "usage_limit", limits.kind(text)
        failure.resets_at = limits.reset_time(text, failure.at)


def cause_in_answer(text: str) -> str | None:
    """Return why an agent failed, if its whole answer is the client's error message."""
    if len(text.partition("\nagentId:")[0]) > _MAX_MESSAGE_CHARACTERS:
        return None
    if _STATUS_IN_TEXT.match(text):
        return "api_error"
    return "usage_limit" if limits.is_usage_limit(text) and limits.mentions_reset(text) else None
