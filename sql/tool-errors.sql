-- Which tools fail?
-- One row per tool, Bash by program and MCP by server. error_rate is error / (ok + error), from 0 to 1.
SELECT
  iif(bucket = 'mcp', 'MCP', tool) AS tool,
  nullif(program, '') AS program,
  count(*) AS calls,
  count(*) FILTER (WHERE status = 'error') AS errors,
  count(*) FILTER (WHERE status = 'denied') AS denied,
  count(*) FILTER (WHERE status = 'interrupted') AS interrupted,
  count(*) FILTER (WHERE status = 'pending') AS pending,
  avg(CASE status WHEN 'error' THEN 1.0 WHEN 'ok' THEN 0.0 END) AS error_rate
FROM tool_calls
GROUP BY 1, 2
ORDER BY errors DESC, calls DESC, tool, program
