-- Which tools fail, and why?
-- One row per tool, Bash by program and MCP by server. error_rate is error / (ok + error), from 0 to 1.
-- `causes` counts the errors, and the calls that a hook blocked, which are among the denied.
WITH
  outcomes AS MATERIALIZED (
    SELECT
      iif(bucket = 'mcp', 'MCP', tool) AS tool, program, status,
      iif(error_class = 'hook', 'blocked_by_hook', error_class) AS cause, count(*) AS calls
    FROM tool_calls
    GROUP BY 1, 2, 3, 4
  ),
  totals AS (
    SELECT
      tool, program, sum(calls) AS calls, sum(calls * (status = 'ok')) AS successes,
      sum(calls * (status = 'error')) AS errors, sum(calls * (status = 'denied')) AS denied,
      sum(calls * (status = 'interrupted')) AS interrupted, sum(calls * (status = 'pending')) AS pending
    FROM outcomes
    GROUP BY tool, program
  ),
  ranked_causes AS (
    SELECT
      tool, program, cause || ' ' || CAST(errors AS TEXT) AS label,
      row_number() OVER (PARTITION BY tool, program ORDER BY errors DESC, cause) AS nth
    FROM (
      SELECT tool, program, cause, calls AS errors FROM outcomes
      WHERE status = 'error' OR cause = 'blocked_by_hook'
    )
  ),
  causes AS (
    SELECT
      tool, program,
      max(label) FILTER (WHERE nth = 1) || coalesce(', ' || max(label) FILTER (WHERE nth = 2), '')
        || coalesce(', ' || max(label) FILTER (WHERE nth = 3), '')
        || coalesce(', ' || max(label) FILTER (WHERE nth = 4), '') || iif(max(nth) > 4, ', …', '') AS causes
    FROM ranked_causes
    GROUP BY tool, program
  )
SELECT
  tool, nullif(program, '') AS program, calls, errors,
  1.0 * errors / nullif(successes + errors, 0) AS error_rate, causes, denied, interrupted, pending
FROM totals
LEFT JOIN causes USING (tool, program)
ORDER BY errors DESC, calls DESC, tool, program
