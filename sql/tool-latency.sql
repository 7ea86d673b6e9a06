-- Which tools take the time?
-- One row per tool, Bash by program and MCP by server, over calls that ended ok or in error. Milliseconds
-- of working time, beside the total wait for a person and behind other calls. measured_rate is the share of
-- calls that hooks or the client timed; untimed_calls cannot be told apart from a wait.
-- Percentiles are nearest-rank.
WITH
  -- Far fewer rows than calls, which makes the window functions affordable.
  durations AS (
    SELECT
      iif(bucket = 'mcp', 'MCP', tool) AS tool, program, work_ms AS ms, count(*) AS calls,
      count(work_ms) AS timed_calls, sum(wait_ms) AS wait_ms, sum(queue_ms) AS queue_ms,
      sum(is_measured) AS measured
    FROM tool_calls
    WHERE status IN ('ok', 'error') AND wall_ms IS NOT NULL
    GROUP BY 3, 2, 1 -- a number first sorts quickest
  ),
  ranked AS (
    SELECT
      *, sum(timed_calls) OVER (PARTITION BY tool, program ORDER BY ms) AS up_to,
      sum(timed_calls) OVER (PARTITION BY tool, program) AS timed
    FROM durations
  )
SELECT
  tool, nullif(program, '') AS program, sum(calls) AS calls, sum(ms * calls) AS total_ms,
  1.0 * sum(ms * calls) / sum(timed_calls) AS avg_ms,
  min(ms) FILTER (WHERE up_to * 100 >= timed * 50) AS p50_ms,
  min(ms) FILTER (WHERE up_to * 100 >= timed * 95) AS p95_ms,
  max(ms) AS max_ms, sum(wait_ms) AS wait_ms, 1.0 * sum(measured) / sum(calls) AS measured_rate,
  sum(queue_ms) AS queue_ms, sum(calls - timed_calls) AS untimed_calls
FROM ranked
GROUP BY tool, ranked.program
ORDER BY total_ms DESC, tool, program
