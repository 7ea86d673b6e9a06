"""Writes one thread's rows as Claude Code 2.1 does, with token counts that follow from the text."""

import json
import string
import uuid
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

from ccwatch.utils.clock import stored

Json = dict[str, Any]

_BYTES_PER_TOKEN = 3.4
_CACHE_LIFETIME = timedelta(minutes=5)


class TranscriptWriter:
    """Builds the transcript of a main thread or a subagent, on a simulated clock."""

    def __init__(self, random: Random, clock: datetime, model: str, common: Json) -> None:
        """Start an empty transcript. `common` holds the fields that every row repeats."""
        self.random = random
        self.clock = clock
        self.model = model
        self.common = common
        self.rows: list[Json] = []
        #: The skill that the turns are working for.
        self.skill: str | None = None
        #: Some transcripts keep only the output count from the start of each response.
        self.has_final_counts = True
        self.context_tokens = 0
        self._cached_tokens = 0
        self._cached_at = clock
        self._preamble: str | None = None
        self._approved: set[str] = set()

    def wait(self, seconds: float) -> None:
        """Advance the clock."""
        self.clock += timedelta(seconds=seconds)

    def new_id(self, prefix: str) -> str:
        """Return a random id in the API's format."""
        return prefix + "".join(self.random.choices(string.ascii_letters + string.digits, k=22))

    def new_uuid(self) -> str:
        """Return a UUID from the seeded generator."""
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def add(self, kind: str, **fields: Any) -> None:
        """Add a row of type `kind` at the current time."""
        timestamp = stored(self.clock)
        self.rows.append(
            {**self.common, "type": kind, "uuid": self.new_uuid(), "timestamp": timestamp, **fields}
        )

    def _add_to_context(self, text: str) -> None:
        self.context_tokens += round(len(text) / _BYTES_PER_TOKEN)

    def load(self, system: str, tools: dict[str, int]) -> None:
        """Add the system prompt, and tool definitions of the given sizes."""
        shape = {
            "system": [{"type": "text", "text": system}],
            "tools": [{"name": name, "description": "." * size} for name, size in tools.items()],
        }
        self._preamble = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(shape)))
        self.add("attachment", attachment={"type": "prompt_snapshot", "systemPrompt": [system]})
        self.add("api-request-shape", shapeHash=self._preamble, shape=shape)
        self._add_to_context(json.dumps(shape))

    def attach(self, text: str, **attachment: Any) -> None:
        """Add an attachment that puts `text` into the context."""
        self.add("attachment", attachment=attachment, rendered=[{"content": text}])
        self._add_to_context(text)

    def say(self, text: str, **fields: Any) -> None:
        """Add a user prompt."""
        self.add("user", message={"role": "user", "content": text}, **fields)
        self._add_to_context(text)

    def request(self) -> str:
        """Add an API request, and return its id."""
        request_id = self.new_uuid()
        self.add(
            "api-request", id=request_id, shapeHash=self._preamble, params={"model": self.model}
        )
        return request_id

    def respond(self, seconds: float, output_tokens: int, *blocks: Json) -> Json:
        """Add a request and its response, which arrives `seconds` later. Return what is billed."""
        request_id = self.request()
        read = self._cached_tokens if self.clock - self._cached_at < _CACHE_LIFETIME else 0
        self.wait(seconds)
        usage = {
            "input_tokens": 3,
            "cache_creation_input_tokens": self.context_tokens - read,
            "cache_read_input_tokens": read,
            "output_tokens": output_tokens,
        }
        message: Json = {
            "id": self.new_id("msg_01"),
            "model": self.model,
            "content": blocks,
            "stop_reason": "tool_use" if blocks[0]["type"] == "tool_use" else "end_turn",
            "usage": usage,
        }
        if not self.has_final_counts:
            message.update(stop_reason=None, usage={**usage, "output_tokens": 8})
        skill = {"attributionSkill": self.skill} if self.skill else {}
        self.add("assistant", message=message, requestRef=request_id, effort="medium", **skill)
        self._cached_tokens, self._cached_at = self.context_tokens, self.clock
        self.context_tokens += output_tokens
        return {"model": self.model, **usage}

    def retry(self, status: int) -> None:
        """Add a request that fails with an HTTP status, and the wait before the next attempt."""
        self.request()
        self.wait(1)
        self.add("system", subtype="api_error", error={"status": status}, retryInMs=1200)
        self.wait(1.2)

    def give_up(self, status: int, text: str) -> None:
        """Add a request that fails for good, and the message that the client shows."""
        self.request()
        self.wait(0.5)
        content = [{"type": "text", "text": text}]
        message = {"id": self.new_uuid(), "model": "<synthetic>", "content": content}
        self.add("assistant", message=message, isApiErrorMessage=True, apiErrorStatus=status)

    def compact(self, seconds: float, summary: str) -> None:
        """Replace the conversation by a summary, as the client does when the context is full."""
        self.wait(seconds)
        metadata = {
            "trigger": "auto",
            "preTokens": self.context_tokens,
            "durationMs": round(seconds * 1000),
        }
        self.add("system", subtype="compact_boundary", compactMetadata=metadata)
        self.context_tokens = self._cached_tokens = 0
        self.say(summary, isCompactSummary=True)

    def approve(self, tool_use_id: str) -> None:
        """Start a tool call that the user has just allowed."""
        self._approved.add(tool_use_id)
        self.add("call-started", toolUseId=tool_use_id)

    def result(self, tool_use_id: str, text: str, *, is_error: bool = False, **fields: Any) -> None:
        """Add the result of a tool call."""
        if tool_use_id in self._approved:
            fields["permissionDecision"] = {"decision": "accept", "source": "user_temporary"}
        block = {"type": "tool_result", "tool_use_id": tool_use_id, "content": text}
        self.add("user", message={"content": [{**block, "is_error": is_error}]}, **fields)
        self._add_to_context(text)

    def save(self, path: Path, until: datetime) -> None:
        """Write the rows up to `until` as JSON lines."""
        last = stored(until)
        if rows := [row for row in self.rows if row.get("timestamp", last) <= last]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
