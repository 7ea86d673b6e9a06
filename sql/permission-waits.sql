-- How long does Claude wait for a person?
-- One row per tool and program, over the calls that asked for permission or an answer. Milliseconds.
-- measured_rate is the share timed by hooks; the rest is inferred from how long the tool could
-- have run. The waits inside an agent count under its own calls.
SELECT
  iif(bucket = 'mcp', 'MCP', tool) AS tool,
  nullif(program, '') AS program,
  count(*) AS waits,
  sum(wait_ms) AS total_ms,
  avg(wait_ms) AS avg_ms,
  max(wait_ms) AS max_ms,
  count(*) FILTER (WHERE status = 'denied') AS denied,
  avg(measured_wait_ms IS NOT NULL) AS measured_rate
FROM tool_calls
WHERE wait_ms IS NOT NULL AND agent_work_ms IS NULL
GROUP BY 1, 2
ORDER BY total_ms DESC, tool, program
