-- Which subagent fails, and why?
-- One row per agent type. Rates are error / (ok + error), from 0 to 1: of its runs, and of the tool calls
-- that they made. bad_calls started no agent, such as a mistyped name, and count in nothing else. The order
-- is by errors / (ok + error + 10), so that one failure in one run does not come first.
WITH
  called AS (SELECT * FROM agent_invocations WHERE kind NOT IN ('internal', 'unlinked')),
  totals AS (
    SELECT
      agent_type,
      count(status) AS runs,
      count(*) FILTER (WHERE status = 'ok') AS successes,
      count(*) FILTER (WHERE status = 'error') AS errors,
      count(*) FILTER (WHERE status = 'denied') AS denied,
      count(*) FILTER (WHERE status = 'interrupted') AS interrupted,
      count(*) FILTER (WHERE status = 'pending') AS pending,
      count(*) - count(status) AS bad_calls,
      1.0 * sum(tool_errors) / nullif(sum(tool_successes + tool_errors), 0) AS tool_error_rate
    FROM (
      SELECT agent_type, iif(kind = 'unstarted', NULL, status) AS status, tool_successes, tool_errors
      FROM called
    ) AS outcomes
    GROUP BY agent_type
  ),
  ranked_causes AS (
    SELECT
      agent_type, cause || ' ' || CAST(errors AS TEXT) AS label,
      row_number() OVER (PARTITION BY agent_type ORDER BY errors DESC, cause) AS nth
    FROM (
      SELECT agent_type, cause, count(*) AS errors FROM called WHERE status = 'error' GROUP BY 1, 2
    ) AS counted
  ),
  causes AS (
    SELECT
      agent_type,
      max(label) FILTER (WHERE nth = 1) || coalesce(', ' || max(label) FILTER (WHERE nth = 2), '')
        || coalesce(', ' || max(label) FILTER (WHERE nth = 3), '')
        || coalesce(', ' || max(label) FILTER (WHERE nth = 4), '') || iif(max(nth) > 4, ', …', '') AS causes
    FROM ranked_causes
    GROUP BY agent_type
  )
SELECT
  agent_type, runs, errors, 1.0 * errors / nullif(successes + errors, 0) AS error_rate, causes, bad_calls,
  tool_error_rate, denied, interrupted, pending
FROM totals
LEFT JOIN causes USING (agent_type)
ORDER BY 1.0 * errors / (successes + errors + 10) DESC, runs DESC, agent_type
