"""Finds the cause of a cache rebuild in what a transcript shows between two turns.

A cause is listed only if it is known to change the cached prefix. A new directory, branch or date is
not one: in real histories the cache survives those as often as any other turn.
"""

import re

from ccwatch.metrics.attribution import rebuilds
from ccwatch.metrics.attribution.gaps import Gap
from ccwatch.metrics.attribution.records import (
    MICRO_COMPACTION_MARK,
    RESUME_MARK,
    THINKING,
    Change,
    Turn,
)
from ccwatch.utils import clock

# These clients turn thinking off from a skill's text or an accepted plan to the next prompt, and each
# switch discards the cached messages. 2.1.12 and 2.1.42 do not.
_THINKING_OFF_CLIENTS = re.compile(r"2\.1\.(1[3-9]|[23]\d|4[01])")
# Old clients leave no other trace of a resume unless a SessionStart hook is set.
_EXIT = ("prompt", "exit", 0)
_TOOL_LIST = ("attachment", "deferred_tools_delta")
_NOTIFICATION = ("attachment", "notification", 0)


def pause_ms(before: Turn, turn: Turn) -> int:
    """Return the time between two requests. The cache's life starts anew when a request uses it."""
    return max(clock.ms_between(before.at, turn.at) + before.lead_ms - turn.lead_ms, 0)


def from_events(turns: list[Turn], gaps: list[Gap], nth: int, changes: list[Change]) -> str:
    """Return the cause for turn `nth`, given that its model, preamble and pause explain nothing."""
    before, turn, gap = turns[nth - 1], turns[nth], gaps[nth]
    if MICRO_COMPACTION_MARK in gap.marks:
        return rebuilds.MICRO_COMPACTION
    if _differ(before.client_version, turn.client_version):
        return rebuilds.CLIENT_UPGRADE
    if RESUME_MARK in gap.marks or _EXIT in gap.texts:
        return rebuilds.RESUME
    if _differ(before.effort, turn.effort):
        return rebuilds.EFFORT
    if gap.loaded or any(source[:2] == _TOOL_LIST for source in gap.texts):
        return rebuilds.LOADED_TOOLS
    if gap.is_after_rewind:
        return rebuilds.REWIND
    if _switches_thinking(turns, gaps, nth):
        return rebuilds.THINKING_SWITCH
    lost = before.context_tokens - turn.context_tokens
    dropped = -sum(tokens for source, tokens, _ in changes if source == THINKING and tokens < 0)
    if lost - dropped >= rebuilds.MIN_TOKENS:
        return rebuilds.TRIMMED_HISTORY
    if _opener(gap) and (dropped or (before.thinking_blocks and lost > 0)):
        return rebuilds.DROPPED_THINKING
    return rebuilds.UNEXPLAINED


def _differ(old: str | None, new: str | None) -> bool:
    return bool(old and new and old != new)


def _opener(gap: Gap) -> str | None:
    """Return the kind of the last message in the gap that starts an exchange, if there is one."""
    for source in reversed(gap.texts):
        if source[0] in ("prompt", "skill") or source == _NOTIFICATION:
            return source[0]
    return None


def _switches_thinking(turns: list[Turn], gaps: list[Gap], nth: int) -> bool:
    """Tell whether an exchange with thinking off starts or ends here, in a conversation that thinks.

    A model may also choose not to think, so only exchanges that the client is known to run without
    thinking count: a skill's, and a session's first, which is where an accepted plan arrives.
    """
    opener = _opener(gaps[nth])
    if not (opener and _THINKING_OFF_CLIENTS.fullmatch(turns[nth].client_version or "")):
        return False
    start = next((n for n in range(nth - 1, 0, -1) if _opener(gaps[n])), 0)
    was_off = (not start or _opener(gaps[start]) == "skill") and not _thinks(turns[start:nth])
    is_off = opener == "skill" and not turns[nth].thinking_blocks
    return was_off != is_off and _thinks(turns)


def _thinks(turns: list[Turn]) -> bool:
    return any(turn.thinking_blocks for turn in turns)
