-- Which subagent fails?
-- One row per agent type. Rates are error / (ok + error), from 0 to 1: of its runs, and of the
-- tool calls that they made.
SELECT
  agent_type,
  count(*) AS runs,
  count(*) FILTER (WHERE status = 'error') AS errors,
  count(*) FILTER (WHERE status = 'denied') AS denied,
  count(*) FILTER (WHERE status = 'interrupted') AS interrupted,
  count(*) FILTER (WHERE status = 'pending') AS pending,
  avg(CASE status WHEN 'error' THEN 1.0 WHEN 'ok' THEN 0.0 END) AS error_rate,
  1.0 * sum(tool_errors) / nullif(sum(tool_successes + tool_errors), 0) AS tool_error_rate
FROM agent_invocations
WHERE kind NOT IN ('internal', 'unlinked')
GROUP BY agent_type
ORDER BY error_rate DESC, runs DESC, agent_type
