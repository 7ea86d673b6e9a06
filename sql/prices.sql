-- Which prices does ccwatch use?
-- One row per model, range of UTC days (both included) and prompt size. Dollars per million tokens.
SELECT
  model,
  nullif(since, '') AS since,
  date(nullif(before, '9999-12-31'), '-1 day') AS until,
  nullif(min_tokens - 1, -1) AS above_tokens,
  input_usd AS input,
  output_usd AS output,
  cache_write_5m_usd AS cache_write_5m,
  cache_write_1h_usd AS cache_write_1h,
  cache_read_usd AS cache_read,
  source,
  fast_factor, batch_factor, us_factor, regional_factor, gov_factor,
  web_search_usd AS web_search,
  window_tokens
FROM price_periods
ORDER BY model, price_periods.since, min_tokens
