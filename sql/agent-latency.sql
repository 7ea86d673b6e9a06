-- Which subagent is slow?
-- One row per agent type, over its runs that ended ok or in error. Milliseconds; nearest-rank
-- percentiles. avg_cost_usd leaves out runs whose transcript was never seen.
WITH ranked AS (
  SELECT
    agent_type, duration_ms, turns, cost_usd,
    row_number() OVER (PARTITION BY agent_type ORDER BY duration_ms) AS nth,
    count(*) OVER (PARTITION BY agent_type) AS runs
  FROM agent_invocations
  WHERE status IN ('ok', 'error') AND kind NOT IN ('internal', 'unlinked') AND duration_ms IS NOT NULL
)
SELECT
  agent_type,
  count(*) AS runs,
  avg(duration_ms) AS avg_ms,
  min(duration_ms) FILTER (WHERE nth * 100 >= runs * 50) AS p50_ms,
  min(duration_ms) FILTER (WHERE nth * 100 >= runs * 95) AS p95_ms,
  max(duration_ms) AS max_ms,
  avg(cost_usd) FILTER (WHERE turns > 0) AS avg_cost_usd
FROM ranked
GROUP BY agent_type
ORDER BY avg_ms DESC, agent_type
