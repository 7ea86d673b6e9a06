"""Builds the SQL for all costs, so that every report prices tokens the same way."""

_TOKEN_COST = """({0}.input_tokens * input_usd + {0}.output_tokens * output_usd
    + ({0}.cache_write_tokens - {0}.cache_write_1h_tokens) * cache_write_5m_usd
    + {0}.cache_write_1h_tokens * cache_write_1h_usd + {0}.cache_read_tokens * cache_read_usd)"""
# The count at the start of a stream is at most about this, and comes with no stop reason.
_MAX_PLACEHOLDER_TOKENS = 32


def cost_sql(row: str, *, is_one_request: bool = True) -> str:
    """Return SQL for the cost of a row's tokens. It gives NULL if the model had no price then.

    A sum of requests has no prompt size or speed, and takes the base rates.
    """
    usd = f"{_TOKEN_COST.format(row)} * {_factor(row, is_one_request)} / 1e6"
    return _with_prices(row, f"{usd} + {row}.web_searches * web_search_usd", is_one_request)


def rate_sql(row: str, column: str) -> str:
    """Return SQL for the price of one token in a request. `column` is a price in price_periods."""
    return _with_prices(row, f"{column} * {_factor(row, True)} / 1e6", True)


def fee_sql(row: str) -> str:
    """Return SQL for the cost of a request's web searches."""
    fee = _with_prices(row, f"{row}.web_searches * web_search_usd", True)
    return f"iif({row}.web_searches, {fee}, 0)"


def lacks_final_count_sql(turn: str) -> str:
    """Return SQL for whether a turn's output count may be the placeholder from its stream's start."""
    return f"""({turn}.is_undercounted
        OR {turn}.stop_reason IS NULL AND {turn}.output_tokens <= {_MAX_PLACEHOLDER_TOKENS})"""


def _factor(row: str, is_one_request: bool) -> str:
    speed = (
        f"CASE WHEN {row}.is_fast THEN fast_factor WHEN {row}.is_batch THEN batch_factor ELSE 1 END"
    )
    return f"""{speed if is_one_request else 1}
        * CASE {row}.region WHEN '' THEN 1 WHEN 'us' THEN us_factor
            WHEN 'gov' THEN gov_factor ELSE regional_factor END"""


def _with_prices(row: str, expression: str, is_one_request: bool) -> str:
    return f"""(
        SELECT {expression} FROM price_periods p
        WHERE p.model = {row}.model AND min_tokens <= {f"{row}.context_tokens" if is_one_request else 0}
            AND since <= {row}.at AND {row}.at < before
        ORDER BY min_tokens DESC LIMIT 1
    )"""
