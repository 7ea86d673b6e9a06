-- Which tools take the time?
-- One row per tool, Bash by program and MCP by server, over calls that ended ok or in error.
-- Milliseconds; nearest-rank percentiles. They time the run alone where hooks measured it
-- (measured_rate), else from call to result less any known wait for a person (wait_ms).
SELECT
  tool, nullif(program, '') AS program, calls, total_ms, 1.0 * total_ms / calls AS avg_ms,
  json_extract(sorted, '$[' || ((calls * 50 - 1) / 100) || ']') AS p50_ms,
  json_extract(sorted, '$[' || ((calls * 95 - 1) / 100) || ']') AS p95_ms,
  max_ms, wait_ms, measured_rate
FROM (
  -- Picking from a sorted array is several times quicker than window functions.
  SELECT
    tool, program, count(*) AS calls, sum(ms) AS total_ms, max(ms) AS max_ms,
    coalesce(sum(wait_ms), 0) AS wait_ms, avg(is_measured) AS measured_rate,
    json_group_array(ms) AS sorted
  FROM (
    SELECT
      iif(bucket = 'mcp', 'MCP', tool) AS tool, program,
      coalesce(run_ms, max(wall_ms - coalesce(wait_ms, 0), 0)) AS ms,
      wait_ms, run_ms IS NOT NULL AS is_measured
    FROM tool_calls
    WHERE status IN ('ok', 'error') AND wall_ms IS NOT NULL
    ORDER BY 1, 2, 3
  )
  GROUP BY tool, program
)
ORDER BY total_ms DESC, tool, program
