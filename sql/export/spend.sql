-- One row per turn (turns = 1), or per model in one of the client's totals (turns = 0).
-- A total that holds nothing unlogged has a row of zeros: it overrules a machine that lacks some turns.
SELECT
  place_id, at, CAST(id AS TEXT) AS spend_id, message_id, model, agent_type, 1 AS turns, cost_usd,
  0.0 AS unlogged_usd, undercount_usd, cost_usd IS NULL AS unpriced_turns, input_tokens, output_tokens,
  cache_write_5m_tokens, cache_write_1h_tokens, cache_read_tokens, web_searches, api_ms,
  id AS turn_id, thread_id, prompt_id, invocation_id, copy_rank, doubt
FROM turns
UNION ALL
SELECT
  coalesce(u.place_id, t.place_id), coalesce(u.at, t.at), t.id || ' ' || c.model, NULL, c.model, 'main', 0,
  iif(u.at IS NULL, 0.0, u.cost_usd), iif(u.at IS NULL, 0.0, u.cost_usd),
  iif(u.at IS NOT NULL AND u.cost_usd IS NULL, NULL, 0.0), 0,
  coalesce(u.input_tokens, 0), coalesce(u.output_tokens, 0),
  coalesce(u.cache_write_tokens - u.cache_write_1h_tokens, 0), coalesce(u.cache_write_1h_tokens, 0),
  coalesce(u.cache_read_tokens, 0), coalesce(u.web_searches, 0), NULL,
  NULL, coalesce(u.thread_id, t.thread_id), u.prompt_id, NULL, 0, 0
FROM client_totals t
JOIN client_usage c ON c.total_id = t.id
LEFT JOIN unlogged_spend u USING (total_id, model)
WHERE t.growth_usd IS NOT NULL
