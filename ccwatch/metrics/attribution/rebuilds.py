"""When a request paid again for what the cache should have held, and why."""

#: Below the smallest prefix that the API caches, a miss is the ragged end of the last request.
MIN_TOKENS = 1024

COMPACTION = "compaction"
MODEL_SWITCH = "model switch"
EXPIRY = "expiry"
NEW_PREAMBLE = "changed tools or system prompt"
MICRO_COMPACTION = "micro-compaction"
CLIENT_UPGRADE = "client upgrade"
RESUME = "resume"
EFFORT = "changed effort"
THINKING_SWITCH = "thinking switch"
LOADED_TOOLS = "loaded tools"
REWIND = "rewind"
DROPPED_THINKING = "dropped thinking"
TRIMMED_HISTORY = "trimmed history"
UNEXPLAINED = "unexplained"

_SHORT_LIFE_MS, _LONG_LIFE_MS = 300_000, 3_600_000


def rebuilt_tokens(cached_before: int, carried: int, read: int) -> int:
    """What the last request left in the cache and this one sent again but did not read from it.

    `cached_before` is that request's reads and writes. `carried` is this prompt less what is new.
    """
    lost = min(cached_before, carried) - read
    return lost if lost >= MIN_TOKENS else 0


def cause(
    *, is_new_model: bool, pause_ms: float, lasts_an_hour: bool, is_new_preamble: bool
) -> str:
    """Expiry goes before a change: after such a pause the cache was gone whatever was sent."""
    if is_new_model:
        return MODEL_SWITCH
    if pause_ms > (_LONG_LIFE_MS if lasts_an_hour else _SHORT_LIFE_MS):
        return EXPIRY
    return NEW_PREAMBLE if is_new_preamble else UNEXPLAINED
