-- What does each skill and slash command cost, with the work that it sets off?
-- One row per name, typed or called by Claude. A command that calls a skill shares those turns with it, so the rows
-- do not add up. US dollars; milliseconds of working time; medians are nearest-rank.
WITH ranked AS (
  SELECT
    *,
    count(cost_usd) OVER (PARTITION BY command ORDER BY cost_usd) AS priced_up_to,
    count(cost_usd) OVER (PARTITION BY command) AS priced,
    count(work_ms) OVER (PARTITION BY command ORDER BY work_ms) AS timed_up_to,
    count(work_ms) OVER (PARTITION BY command) AS timed
  FROM command_uses
)
SELECT
  command,
  count(*) AS uses,
  sum(cost_usd) AS cost_usd,
  min(cost_usd) FILTER (WHERE priced_up_to * 100 >= priced * 50) AS p50_cost_usd,
  min(work_ms) FILTER (WHERE timed_up_to * 100 >= timed * 50) AS p50_ms,
  sum(work_ms) AS total_ms,
  count(cause) AS failures,
  sum(tool_errors) AS tool_errors,
  avg(work_ms) AS avg_ms,
  sum(wait_ms) AS wait_ms,
  sum(called_by = 'person') AS typed,
  max(at) AS last_at,
  sum(undercount_usd) AS undercount_usd
FROM ranked
GROUP BY command
ORDER BY cost_usd DESC, command
