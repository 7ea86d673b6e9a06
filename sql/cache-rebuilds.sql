-- When was the prompt cache rebuilt, why, and at what price?
-- One row per turn that wrote again what the cache should have held; ordinary growth is not a rebuild.
-- excess_usd is what those tokens cost, minus the price of reading them.
SELECT
  t.at, t.session_id, t.agent_type, t.model, cause, pause_ms, rebuilt_tokens, excess_usd
FROM rebuilds r
CROSS JOIN turns t ON t.id = r.turn_id
ORDER BY excess_usd DESC, t.at, t.id
