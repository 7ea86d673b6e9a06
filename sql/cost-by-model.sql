-- What does each model cost?
-- One row per model.
-- US dollars; cost_usd includes unlogged_usd, but not the estimate undercount_usd.
SELECT
  model,
  sum(turns) AS turns,
  sum(cost_usd) AS cost_usd,
  total(unlogged_usd) AS unlogged_usd,
  sum(undercount_usd) AS undercount_usd,
  sum(unpriced_turns) AS unpriced_turns,
  sum(input_tokens) AS input_tokens,
  sum(output_tokens) AS output_tokens,
  sum(cache_write_5m_tokens) AS cache_write_5m_tokens,
  sum(cache_write_1h_tokens) AS cache_write_1h_tokens,
  sum(cache_read_tokens) AS cache_read_tokens
FROM spend_totals
GROUP BY 1
ORDER BY cost_usd DESC, 1
