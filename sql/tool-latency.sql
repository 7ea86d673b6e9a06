-- Which tools take the time?
-- One row per tool, Bash by program and MCP by server, over calls that ended ok or in error.
-- Milliseconds from call to result, so waits are included; nearest-rank percentiles.
SELECT
  tool, nullif(program, '') AS program, calls, total_ms, 1.0 * total_ms / calls AS avg_ms,
  json_extract(sorted, '$[' || ((calls * 50 - 1) / 100) || ']') AS p50_ms,
  json_extract(sorted, '$[' || ((calls * 95 - 1) / 100) || ']') AS p95_ms,
  max_ms
FROM (
  -- Picking from a sorted array is several times quicker than window functions.
  SELECT
    tool, program, count(*) AS calls, sum(wall_ms) AS total_ms, max(wall_ms) AS max_ms,
    json_group_array(wall_ms) AS sorted
  FROM (
    SELECT iif(bucket = 'mcp', 'MCP', tool) AS tool, program, wall_ms FROM tool_calls
    WHERE status IN ('ok', 'error') AND wall_ms IS NOT NULL
    ORDER BY 1, 2, 3
  )
  GROUP BY tool, program
)
ORDER BY total_ms DESC, tool, program
