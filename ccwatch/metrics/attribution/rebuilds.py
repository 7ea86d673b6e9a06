"""When a request paid again for what the cache should have held, and why."""

#: The smallest prefix that the API caches. A smaller miss is not counted as a rebuild.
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
    """Return how many tokens the previous request cached and this one paid for again.

    `cached_before` is that request's reads and writes. `carried` is this prompt without what is
    new.
    """
    lost = min(cached_before, carried) - read
    return lost if lost >= MIN_TOKENS else 0


def cause(
    *, is_new_model: bool, pause_ms: float, lasts_an_hour: bool, is_new_preamble: bool
) -> str:
    """Return the cause of a rebuild.

    Expiry wins over a changed preamble: after such a pause the cache was gone anyway.
    """
    if is_new_model:
        return MODEL_SWITCH
    if pause_ms > (_LONG_LIFE_MS if lasts_an_hour else _SHORT_LIFE_MS):
        return EXPIRY
    return NEW_PREAMBLE if is_new_preamble else UNEXPLAINED
