-- Does ccwatch agree with Claude Code's own total?
-- One row per session for which the client wrote one. Dollars. client_usd leaves out what a fork
-- inherited, and is NULL while that is unknown. difference_usd is ours minus the client's.
SELECT
  session_id,
  turns,
  cost_usd - unlogged_usd AS logged_usd,
  unlogged_usd,
  cost_usd,
  client_usd,
  cost_usd - client_usd AS difference_usd,
  undercount_usd
FROM (
  SELECT
    session_id,
    coalesce(sum(turns), 0) AS turns,
    CASE WHEN count(turns) = 0 THEN 0.0 ELSE sum(cost_usd) END AS cost_usd,
    total(unlogged_usd) AS unlogged_usd,
    CASE WHEN count(turns) = 0 THEN 0.0 ELSE sum(undercount_usd) END AS undercount_usd,
    CASE WHEN sum(is_unknown) = 0 THEN sum(growth_usd) END AS client_usd
  FROM (
    SELECT session_id, turns, cost_usd, unlogged_usd, undercount_usd, NULL AS growth_usd, NULL AS is_unknown
    FROM spend_totals
    UNION ALL
    SELECT session_id, NULL, NULL, NULL, NULL, growth_usd, growth_usd IS NULL FROM client_totals
  )
  GROUP BY session_id
  HAVING count(is_unknown) > 0
)
ORDER BY round(abs(difference_usd), 6) DESC, session_id
