"""SQL that splits a cost into what was paid for.

Each part is the difference between two prices of the same requests, both from `pricing.cost_sql`.
The parts therefore add up to the cost, whatever the price list says.
"""

from ccwatch.metrics.pricing import cost_sql

PARTS = (
    "output",
    "new_input",
    "context",
    "rebuilds",
    "long_context",
    "fast_mode",
    "region",
    "fees",
)
#: The columns that `cost_sql` reads, apart from the counts.
PRICE_KEY = ("model", "at", "region", "is_fast", "is_batch", "context_tokens")
COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "cache_read_tokens",
    "web_searches",
)

# Turns as they would have been had the cache held: what was rebuilt is read instead. `kept` is the
# share of the uncached tokens that was really new. Pricing is slow, so turns are added up first.
_REQUESTS = """
SELECT {key} AS key, model, substr(at, 1, 10) AS at, region, is_fast, is_batch, tier AS context_tokens,
    sum(input_tokens * kept) AS input_tokens, sum(output_tokens) AS output_tokens,
    sum(cache_write_tokens * kept) AS cache_write_tokens,
    sum(cache_write_1h_tokens * kept) AS cache_write_1h_tokens,
    sum(cache_read_tokens + rebuilt_tokens) AS cache_read_tokens, sum(web_searches) AS web_searches,
    sum(rebuilt_tokens) AS rebuilt_tokens, sum(cost_usd) AS cost_usd
FROM (
    SELECT session_id, at, model, region, is_fast, is_batch, {counts}, cost_usd,
        (SELECT max(min_tokens) FROM price_periods
            WHERE model = t.model AND min_tokens <= context_tokens) AS tier,
        coalesce(rebuilt_tokens, 0) AS rebuilt_tokens,
        1 - coalesce(1.0 * rebuilt_tokens / (input_tokens + cache_write_tokens), 0) AS kept
    FROM turns t LEFT JOIN (
        SELECT turn_id, sum(rebuilt_tokens) AS rebuilt_tokens FROM main.rebuilds
        WHERE thread_id IN (SELECT thread_id FROM spend_totals) GROUP BY turn_id
    ) ON turn_id = t.id
    UNION ALL
    SELECT session_id, at, model, region, 0, 0, {counts}, cost_usd, 0, 0, 1 FROM unlogged_spend
)
WHERE cost_usd NOT NULL
GROUP BY 1, 2, 3, 4, 5, 6, 7"""


def price_with(**changes: str) -> str:
    """Return SQL for the cost of the row `r`, with some of its columns replaced by expressions."""
    columns = ", ".join(
        f"{changes.get(name, f'r.{name}')} AS {name}" for name in (*PRICE_KEY, *COUNTS)
    )
    return f"(SELECT {cost_sql('changed')} FROM (SELECT {columns}) changed)"


def parts_sql(key: str) -> str:
    """Return a query for the dollars of each part, and the tokens behind them, grouped by `key`.

    `key` is an expression over `at` and `session_id`. A `_list_usd` column prices the same tokens
    as uncached input.
    """
    no_fees = {"web_searches": "0"}
    no_region = no_fees | {"region": "''"}
    not_fast = no_region | {"is_fast": "0"}
    standard = not_fast | {"context_tokens": "0"}
    nothing = standard | dict.fromkeys(COUNTS, "0")
    new_tokens = "r.input_tokens + r.cache_write_tokens"
    prices = {
        "held": {},
        "no_fees": no_fees,
        "no_region": no_region,
        "not_fast": not_fast,
        "standard": standard,
        "output": nothing | {"output_tokens": "r.output_tokens"},
        "context": nothing | {"cache_read_tokens": "r.cache_read_tokens"},
        "input_rate": nothing | {"input_tokens": "1"},
    }
    columns = ", ".join(f"{price_with(**changes)} AS {name}" for name, changes in prices.items())
    return f"""
        WITH priced AS MATERIALIZED (
            SELECT *, {new_tokens} AS new_tokens, {columns}
            FROM ({_REQUESTS.format(key=key, counts=", ".join(COUNTS))}) r
        )
        SELECT key,
            total(output) AS output_usd, total(standard - output - context) AS new_input_usd,
            total(context) AS context_usd, total(cost_usd - held) AS rebuilds_usd,
            total(not_fast - standard) AS long_context_usd,
            total(no_region - not_fast) AS fast_mode_usd, total(no_fees - no_region) AS region_usd,
            total(held - no_fees) AS fees_usd,
            total(output_tokens) AS output_tokens, total(new_tokens) AS new_input_tokens,
            total(cache_read_tokens) AS context_tokens, total(rebuilt_tokens) AS rebuilds_tokens,
            total(new_tokens * input_rate) AS new_input_list_usd,
            total(rebuilt_tokens * input_rate) AS rebuilds_list_usd
        FROM priced GROUP BY key"""
