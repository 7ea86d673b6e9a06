"""Reads hook events as hooks/feed.sh spools them: a heading line, then Claude Code's payload."""

import json
import re
from typing import Any

import msgspec

from ccwatch.facts import (
    Facts,
    LimitReading,
    PermissionRequest,
    Stop,
    ToolCall,
    ToolTiming,
    content_hash,
    key,
)
from ccwatch.parse import status_line, tools
from ccwatch.parse.values import name_or_none, round_or_none, time_from_epoch

#: feed.sh keeps only this much of a payload, from its end.
KEPT_BYTES = 65536

_TRAILING_FIELD = re.compile(r'[,{]\s*"(tool_use_id|duration_ms)"\s*:\s*("[\w-]+"|\d{1,12})')
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")


def decode(spooled: bytes) -> dict[str, Any] | None:
    """Return the payload, or None if it is broken or still being written."""
    heading, _, body = spooled.partition(b"\n")
    event, _, session_id = heading.decode(errors="replace").partition(" ")
    known = {"hook_event_name": event, "session_id": session_id}
    text = body.decode(errors="replace")
    try:
        payload = json.loads(text)
    except (ValueError, RecursionError):
        if len(body) < KEPT_BYTES:
            return None
        payload = {name: json.loads(value) for name, value in _TRAILING_FIELD.findall(text[-4096:])}
    return known | payload if isinstance(payload, dict) else None


def transcript_path(payload: dict[str, Any]) -> str | None:
    """Return the transcript that the payload names, if that is a usable path."""
    path = payload.get("transcript_path")
    return path if isinstance(path, str) and path.isprintable() else None


def is_status_line(payload: dict[str, Any]) -> bool:
    """Return whether `ccwatch statusline` spooled the payload, and not a hook."""
    return bool(payload["hook_event_name"] == "StatusLine")


def read(payload: dict[str, Any], at: str, facts: Facts) -> None:
    """Add the facts in a hook's payload to `facts`."""
    event = payload["hook_event_name"]
    session_id = name_or_none(payload["session_id"]) or ""
    agent_id = name_or_none(payload.get("agent_id"))
    if event in _TOOL_EVENTS:
        _read_tool_event(payload, session_id, agent_id, at, facts)
    elif not session_id:
        return
    elif event == "PermissionRequest":
        tool, _, input_hash = _describe(payload)
        facts.permission_requests.append(
            PermissionRequest(session_id, at, input_hash or 0, agent_id, tool)
        )
    elif event == "SessionEnd":
        facts.stops.append(Stop(session_id, "*", at))
    elif event in ("Stop", "StopFailure"):
        facts.stops.append(Stop(session_id, agent_id or "", at))
    elif event == "SubagentStop" and agent_id and payload.get("agent_type"):
        facts.stops.append(Stop(session_id, agent_id, at))  # the client's own agents have no type


def read_limits(payload: dict[str, Any], root_id: int, at: str, facts: Facts) -> None:
    """Add the usage limits in a status line's payload to `facts`."""
    for limit in status_line.limits(payload):
        if limit.resets_at:
            # Round to the minute, in case the reported time varies slightly.
            resets_at = time_from_epoch(round(limit.resets_at / 60) * 60)
            facts.limit_readings.append(
                LimitReading(root_id, limit.hours, resets_at, limit.used_rate, at)
            )


def _read_tool_event(
    payload: dict[str, Any], session_id: str, agent_id: str | None, at: str, facts: Facts
) -> None:
    tool_use_id = name_or_none(payload.get("tool_use_id"))
    # An id that a gateway made up can stand for many calls.
    if not (tool_use_id and tools.is_unique(tool_use_id)):
        return
    agent_type = name_or_none(payload.get("agent_type")) if agent_id else None
    timing = ToolTiming(key(tool_use_id), session_id, agent_id, agent_type, *_describe(payload))
    if payload["hook_event_name"] == "PreToolUse":
        timing.at = at
    else:
        timing.ended_at, timing.input_hash = at, None
        duration = payload.get("duration_ms")
        if isinstance(duration, int | float) and 0 <= duration < 1e12:
            timing.run_ms = round_or_none(duration)
    facts.tool_timings.append(timing)


def _describe(payload: dict[str, Any]) -> tuple[str | None, str | None, int | None]:
    """Return the call's tool, its program and the hash of its input."""
    name = name_or_none(payload.get("tool_name"))
    if name is None:
        return None, None, None
    arguments = json.dumps(payload.get("tool_input"), sort_keys=True, ensure_ascii=False)
    raw = arguments.encode(errors="replace")
    call = tools.describe(ToolCall(0, "", 0, "", ""), name, msgspec.Raw(raw)).call
    return call.tool, call.program, content_hash(raw)
