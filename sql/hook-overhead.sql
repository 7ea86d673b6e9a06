-- How much time do hooks take?
-- One row per event and program, anybody's hooks. Milliseconds. A lower bound: except at Stop,
-- the client records only the runs that print something or fail.
SELECT
  event,
  nullif(program, '') AS program,
  count(*) AS runs,
  sum(duration_ms) AS total_ms,
  avg(duration_ms) AS avg_ms,
  max(duration_ms) AS max_ms,
  count(*) FILTER (WHERE status = 'error') AS errors,
  count(*) FILTER (WHERE status = 'denied') AS blocked,
  count(*) FILTER (WHERE status = 'interrupted') AS timed_out
FROM hook_runs
GROUP BY 1, 2
ORDER BY total_ms DESC, event, program
