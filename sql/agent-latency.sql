-- Which subagent is slow?
-- One row per agent type, over its runs that ended ok or in error. Milliseconds of working time, which
-- divides into model and tools; avg_wait_ms is the rest of a run: permission prompts, queueing and sleep.
-- measured_rate is the share of working time that was timed, not inferred. Percentiles are nearest-rank.
-- Each figure leaves out the runs for which it is unknown.
WITH runs AS (
  SELECT
    agent_type, work_ms, duration_ms, model_ms, tool_ms, measured_rate, turns, cost_usd,
    count(work_ms) OVER (PARTITION BY agent_type ORDER BY work_ms) AS up_to,
    count(work_ms) OVER (PARTITION BY agent_type) AS timed
  FROM agent_invocations
  WHERE status IN ('ok', 'error') AND kind NOT IN ('internal', 'unlinked', 'unstarted')
    AND duration_ms IS NOT NULL
)
SELECT
  agent_type,
  count(*) AS runs,
  avg(work_ms) AS avg_ms,
  min(work_ms) FILTER (WHERE up_to * 100 >= timed * 50) AS p50_ms,
  min(work_ms) FILTER (WHERE up_to * 100 >= timed * 95) AS p95_ms,
  max(work_ms) AS max_ms,
  avg(cost_usd) FILTER (WHERE turns > 0) AS avg_cost_usd,
  avg(duration_ms - work_ms) AS avg_wait_ms,
  1.0 * sum(model_ms) / nullif(sum(model_ms + tool_ms), 0) AS model_share,
  avg(model_ms) AS avg_model_ms,
  avg(tool_ms) AS avg_tool_ms,
  sum(measured_rate * work_ms) / nullif(sum(work_ms), 0) AS measured_rate
FROM runs
GROUP BY agent_type
ORDER BY avg_ms DESC, agent_type
