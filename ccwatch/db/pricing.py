"""The one expression that prices anything."""


def cost_sql(row: str, *, is_one_request: bool = True) -> str:
    """SQL for the cost of the tokens in a row. NULL if its model had no price at its time.

    A sum of requests has no prompt size or speed, and takes the base rates.
    """
    speed, prompt = "1", "0"
    if is_one_request:
        speed = f"CASE WHEN {row}.is_fast THEN fast_factor WHEN {row}.is_batch THEN batch_factor ELSE 1 END"
        prompt = f"{row}.context_tokens"
    return f"""(
        SELECT ({row}.input_tokens * input_usd + {row}.output_tokens * output_usd
                + ({row}.cache_write_tokens - {row}.cache_write_1h_tokens) * cache_write_5m_usd
                + {row}.cache_write_1h_tokens * cache_write_1h_usd
                + {row}.cache_read_tokens * cache_read_usd)
            * {speed}
            * CASE {row}.region WHEN '' THEN 1 WHEN 'us' THEN us_factor
                WHEN 'gov' THEN gov_factor ELSE regional_factor END
            / 1e6 + {row}.web_searches * web_search_usd
        FROM price_periods p
        WHERE p.model = {row}.model AND min_tokens <= {prompt}
            AND since <= {row}.at AND {row}.at < before
        ORDER BY min_tokens DESC LIMIT 1
    )"""
