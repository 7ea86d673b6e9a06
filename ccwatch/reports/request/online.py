"""Gets exact sizes from the API's token counter, which is free but rate-limited."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import anthropic

from ccwatch.errors import CcwatchError, UsageError
from ccwatch.parse.requests import (
    SYSTEM,
    TOOL,
    UNATTRIBUTED,
    Json,
    Part,
    Request,
    system_blocks,
    tool_name,
)

_ANY_MESSAGES = [{"role": "user", "content": "."}]
# The first tool also brings the API's own instructions on tools, so each is counted beside this.
_ANY_TOOL = {"name": "ccwatch_probe", "input_schema": {"type": "object"}}
_IN_THE_COUNT = ("messages", "system", "tools", "tool_choice", "thinking")
_MAX_RETRIES = 4
_TIMEOUT_SECONDS = 60


class _RefusedError(CcwatchError):
    pass


class _Counter:
    def __init__(self, client: anthropic.Anthropic, model: str, spare_calls: int) -> None:
        self._client, self._model, self._spare_calls = client, model, spare_calls
        self.calls = 0

    def count(self, **fields: Any) -> int:
        """Count a request's tokens. The SDK's retries count towards the call limit."""
        client = self._client.with_options(max_retries=min(self._spare_calls, _MAX_RETRIES))
        self.calls += 1
        try:
            answer = client.messages.with_raw_response.count_tokens(
                model=self._model, **{"messages": _ANY_MESSAGES, **fields}
            )
            tokens = getattr(answer.parse(), "input_tokens", None)
        except anthropic.APIStatusError as error:
            kind = _RefusedError if error.status_code == 400 else CcwatchError
            raise kind(
                f"--online: the API answered {error.status_code}: {_error_message(error)}"
            ) from error
        except (anthropic.AnthropicError, ValueError) as error:
            raise CcwatchError(
                f"--online: no count from {client.base_url.host}: {error}"
            ) from error
        if not isinstance(tokens, int):
            raise CcwatchError(f"--online: the answer of {client.base_url.host} holds no count")
        self.calls += answer.retries_taken
        self._spare_calls -= answer.retries_taken
        return tokens


def _error_message(error: anthropic.APIStatusError) -> str:
    match error.body:
        case {"error": {"message": str(message)}}:
            return message
    return error.response.reason_phrase


def _bare(block: Json) -> Json:
    return {key: block[key] for key in block if key not in ("cache_control", "defer_loading")}


def measured(request: Request, max_calls: int) -> tuple[Request, int, int]:
    """Count the tools and system prompt. Returns the request, its total, and the calls made.

    Messages are sent only if no usage gives the total.
    """
    if request.read_body is None:
        raise UsageError("--online needs a request file: ccwatch keeps no text of a recorded turn")
    body = request.read_body()
    loaded = {part.name for part in request.parts if part.kind == TOOL}
    tools = [_bare(tool) for tool in body.get("tools") or () if tool_name(tool) in loaded]
    system = [_bare(block) for block in system_blocks(body.get("system"))]
    total = request.turn.context_tokens
    needs_total = not total and bool(body.get("messages"))
    needed = 1 + bool(system) + (len(tools) + 2 if tools else 0) + needs_total
    if needed > max_calls:
        raise UsageError(
            f"--online would make {needed} calls, and the limit is {max_calls}. "
            "Raise it with --online-max-calls."
        )

    counts: dict[tuple[str, str], int] = {}
    shared, caveats = [], list(request.caveats)
    with _client() as client:
        counter = _Counter(client, body.get("model") or request.turn.model, max_calls - needed)
        baseline = counter.count()
        if system:
            counts[SYSTEM, "system"] = counter.count(system=system) - baseline
        if tools:
            with_any = counter.count(tools=[_ANY_TOOL])
            each = {}
            for tool in tools:
                name = tool_name(tool)
                try:
                    each[name] = counter.count(tools=[_ANY_TOOL, tool]) - with_any
                except _RefusedError:  # it cannot count a server tool, such as web search
                    caveats.append(f"The API refused to count {name}, so that is estimated.")
            counts |= {(TOOL, name): tokens for name, tokens in each.items()}
            if counted := [tool for tool in tools if tool_name(tool) in each]:
                overhead = max(counter.count(tools=counted) - baseline - sum(each.values()), 0)
                shared = [Part("tool overhead", UNATTRIBUTED, tokens=overhead)]
        if needs_total:
            with suppress(_RefusedError):  # such as for a beta feature, whose header is not kept
                total = counter.count(**{key: body[key] for key in _IN_THE_COUNT if key in body})
            if not total:
                caveats.append("The API refused to count the messages, so those are estimated.")
    parts = [replace(part, tokens=counts.get((part.kind, part.name))) for part in request.parts]
    return replace(request, parts=[*shared, *parts], caveats=caveats), total, counter.calls


def _client() -> anthropic.Anthropic:
    try:
        client = anthropic.Anthropic(timeout=_TIMEOUT_SECONDS)
    except anthropic.AnthropicError as error:
        raise CcwatchError(f"--online: {error}") from error
    if not (client.api_key or client.auth_token or client.credentials):
        client.close()
        raise UsageError("--online needs a key: set ANTHROPIC_API_KEY")
    return client
