"""Reads a turn's token counts from the `usage` objects in its rows."""

from ccwatch.facts import Turn, key
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Usage
from ccwatch.utils.models import canonical

# Iterations of these types are billed on top of the response's own counts.
_SEPARATE_ITERATIONS = ("advisor_message", "compaction")


def read_counts(turn: Turn, usage: Usage, *, is_final: bool) -> None:
    """Apply a row's counts to the turn. A final row's input counts replace earlier ones."""
    has_input = (
        usage.input_tokens or usage.cache_read_input_tokens or usage.cache_creation_input_tokens
    )
    if is_final and has_input and not turn.has_final_input:
        turn.input_tokens = turn.cache_read_tokens = 0
        turn.cache_write_tokens = turn.cache_write_1h_tokens = 0
        turn.has_final_input = 1
    elif turn.has_final_input and not is_final:
        usage = Usage(output_tokens=usage.output_tokens)
    update_max_counts(turn, usage)


def update_max_counts(turn: Turn, usage: Usage) -> None:
    """Raise each of the turn's counts to the one in `usage`, since rows can carry running totals."""
    written = usage.cache_creation_input_tokens
    if split := usage.cache_creation:
        written_1h = split.ephemeral_1h_input_tokens or 0
        if written is None:
            written = written_1h + (split.ephemeral_5m_input_tokens or 0)
        # A fork zeroes the counts of a response kept through compaction, but not their split.
        if written_1h > turn.cache_write_1h_tokens:
            turn.cache_write_1h_tokens = max(turn.cache_write_1h_tokens, min(written_1h, written))
    if written and written > turn.cache_write_tokens:
        turn.cache_write_tokens = written
    if (count := usage.input_tokens) and count > turn.input_tokens:
        turn.input_tokens = count
    if (count := usage.output_tokens) and count > turn.output_tokens:
        turn.output_tokens = count
    if (count := usage.cache_read_input_tokens) and count > turn.cache_read_tokens:
        turn.cache_read_tokens = count
    if (details := usage.output_tokens_details) and details.thinking_tokens:
        turn.thinking_tokens = max(turn.thinking_tokens, details.thinking_tokens)
    if (server := usage.server_tool_use) and (
        server.web_search_requests or server.web_fetch_requests
    ):
        turn.web_searches = max(turn.web_searches, server.web_search_requests or 0)
        turn.web_fetches = max(turn.web_fetches, server.web_fetch_requests or 0)
    if usage.speed == "fast":
        turn.is_fast = 1
    if usage.service_tier == "batch":
        turn.is_batch = 1
    if usage.inference_geo == "us":
        turn.region = "us"
    if not turn.iterations:
        turn.context_tokens = turn.input_tokens + turn.cache_write_tokens + turn.cache_read_tokens


def read_iterations(reading: Reading, turn: Turn, iterations: list[Usage]) -> None:
    """Read the API requests inside one response. Those billed separately become extra turns."""
    prompts = []
    # What another model wrote before it declined is billed too, and is not in the top-level counts.
    has_fallback = any(usage.type == "fallback_message" for usage in iterations)
    for number, usage in enumerate(iterations):
        part = _iteration_turn(turn, number)
        update_max_counts(part, usage)
        is_last = number == len(iterations) - 1
        if usage.type in _SEPARATE_ITERATIONS or (
            has_fallback and _is_declined(turn, usage, is_last)
        ):
            part.model = canonical(usage.model)[0] if usage.model else turn.model
            if part.output_tokens or usage.type in _SEPARATE_ITERATIONS:
                reading.facts.turns.append(part)
        else:
            prompts.append(part.context_tokens)
    if len(prompts) > 1 and max(prompts):
        # The response's counts add its requests up, but each was priced by its own prompt's size.
        turn.iterations, turn.context_tokens = len(prompts), max(prompts)


def _is_declined(turn: Turn, usage: Usage, is_last: bool) -> bool:
    if usage.model:
        return canonical(usage.model)[0] != turn.model
    return usage.type == "message" and not is_last


def _iteration_turn(turn: Turn, number: int) -> Turn:
    """Create an empty turn for one iteration of a response, at the same time and place."""
    return Turn(
        id=key(f"{turn.id}:{number}"),
        message_id=f"{turn.message_id}:{number}",
        session_id=turn.session_id,
        thread_id=turn.thread_id,
        place_id=turn.place_id,
        at=turn.at,
        model=turn.model,
        region=turn.region,
        position=0,
        copy_rank=turn.copy_rank,
        doubt=turn.doubt,
        prompt_id=turn.prompt_id,
        agent_type=turn.agent_type,
    )
