"""Reads the running totals that the client writes when it leaves a session (`cost-state`)."""

from msgspec import Raw, field, structs

from ccwatch.facts import ClientTotal, ClientUsage, key_in_session
from ccwatch.parse.decode import reader
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import ClientObject, Count, Row
from ccwatch.parse.values import round_or_none, time_from_epoch
from ccwatch.utils.models import canonical

_MAX_OPEN_TOTALS = 8


class _ModelUsage(ClientObject):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_write_1h_tokens: Count = field(default=None, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: Count = None


_read_usage = reader(dict[str, Raw])
_read_model_usage = reader(_ModelUsage)


def _by_spelling(model_usage: Raw | bytes) -> dict[str, _ModelUsage]:
    return {name: _read_model_usage(raw) for name, raw in _read_usage(model_usage).items()}


def usage_by_model(total_id: int, model_usage: Raw | bytes) -> list[ClientUsage]:
    """Read the client's `modelUsage`, adding up the spellings of each model."""
    usages: dict[str, ClientUsage] = {}
    for spelling, given in _by_spelling(model_usage).items():
        model, region = canonical(spelling)
        usage = usages.setdefault(model, ClientUsage(total_id, model, region))
        usage.input_tokens += given.input_tokens or 0
        usage.output_tokens += given.output_tokens or 0
        usage.cache_write_tokens += given.cache_creation_input_tokens or 0
        usage.cache_write_1h_tokens += given.cache_write_1h_tokens or 0
        usage.cache_read_tokens += given.cache_read_input_tokens or 0
        usage.web_searches += given.web_search_requests or 0
    return list(usages.values())


def read_total(reading: Reading, row: Row) -> None:
    """Record the client's own total cost and its usage per model."""
    state = reading.state
    started_at = time_from_epoch((row.start_time or 0) / 1000)
    if row.start_time and not reading.at:  # the row has no time of its own
        reading.at = started_at
    thread = reading.enter(row)
    session_id = row.session_id or thread.session_id

    by_spelling = _by_spelling(row.model_usage)
    counts = sorted((name, structs.astuple(given)) for name, given in by_spelling.items())
    total_id = key_in_session(session_id, f"{started_at} {row.total_cost_usd} {counts}")
    reading.facts.client_usage += usage_by_model(total_id, row.model_usage)

    total = ClientTotal(
        total_id,
        session_id,
        reading.thread_fact(thread, session_id).id,
        reading.place_id(thread, session_id),
        started_at,
        reading.at,
        state.origin_turn_id,
        row.total_cost_usd or 0.0,
        round_or_none(row.total_api_duration),
        round_or_none(row.total_tool_duration),
    )
    # It stays open until a later row shows when the session was resumed.
    if len(state.open_totals) >= _MAX_OPEN_TOTALS:
        reading.facts.client_totals.append(state.open_totals.pop(0))
    state.open_totals.append(total)
