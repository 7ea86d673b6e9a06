-- What was spent, when, where and on what?
-- One row per turn (turns = 1) or piece of unlogged spend (turns = 0). US dollars.
SELECT
  at, session_id, project, cwd, branch, model, agent_type, account, machine, route,
  turns, cost_usd, unlogged_usd, undercount_usd, unpriced_turns, undercounted_turns,
  input_tokens, output_tokens, cache_write_5m_tokens, cache_write_1h_tokens, cache_read_tokens,
  web_searches, thread_id, place_id, prompt_id, message_id, user, ticket,
  (SELECT pr FROM pull_request_spans s
    WHERE s.session_id = place_details.session_id AND at > after_at AND at <= until_at) AS pr
FROM (
  SELECT
    at, model, agent_type, 1 AS turns, cost_usd, 0.0 AS unlogged_usd, undercount_usd,
    cost_usd IS NULL AS unpriced_turns, is_undercounted AS undercounted_turns,
    input_tokens, output_tokens, cache_write_5m_tokens, cache_write_1h_tokens, cache_read_tokens,
    web_searches, thread_id, place_id, prompt_id, message_id
  FROM turns
  UNION ALL
  SELECT
    at, model, 'main', 0, cost_usd, cost_usd, iif(cost_usd IS NULL, NULL, 0.0), 0, 0,
    input_tokens, output_tokens, cache_write_tokens - cache_write_1h_tokens, cache_write_1h_tokens,
    cache_read_tokens, web_searches, thread_id, place_id, prompt_id, NULL
  FROM unlogged_spend
)
CROSS JOIN place_details USING (place_id)
