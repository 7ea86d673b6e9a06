-- The same sums as `spend` from far fewer rows, for queries that need no single turn or prompt.
-- One row per thread, place, model and quarter of an hour, or piece of unlogged spend.
SELECT
  at, session_id, project, cwd, branch, model, agent_type, account, machine, route,
  turns, cost_usd, unlogged_usd, undercount_usd, unpriced_turns, undercounted_turns,
  input_tokens, output_tokens, cache_write_5m_tokens, cache_write_1h_tokens, cache_read_tokens,
  web_searches, thread_id, place_id, user, ticket
FROM (
  SELECT
    at, model, agent_type, turns, cost_usd, 0.0 AS unlogged_usd, undercount_usd,
    unpriced_turns, undercounted_turns,
    input_tokens, output_tokens, cache_write_5m_tokens, cache_write_1h_tokens, cache_read_tokens,
    web_searches, thread_id, place_id
  FROM turn_totals
  UNION ALL
  SELECT
    at, model, 'main', 0, cost_usd, cost_usd, iif(cost_usd IS NULL, NULL, 0.0), 0, 0,
    input_tokens, output_tokens, cache_write_tokens - cache_write_1h_tokens, cache_write_1h_tokens,
    cache_read_tokens, web_searches, thread_id, place_id
  FROM unlogged_spend
)
CROSS JOIN place_details USING (place_id)
