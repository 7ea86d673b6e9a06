-- How long does each model take to answer?
-- One row per model. Milliseconds from request to last block; nearest-rank percentiles.
-- measured_rate is the share of turns whose request time is recorded, not inferred.
WITH
  durations AS (
    SELECT model, api_ms AS ms, count(*) AS turns, sum(api_measured) AS measured
    FROM turns WHERE api_ms IS NOT NULL GROUP BY 1, 2
  ),
  ranked AS (
    SELECT
      *, sum(turns) OVER (PARTITION BY model ORDER BY ms) AS up_to, sum(turns) OVER (PARTITION BY model) AS timed
    FROM durations
  )
SELECT
  model, sum(turns) AS turns, 1.0 * sum(ms * turns) / sum(turns) AS avg_ms,
  min(ms) FILTER (WHERE up_to * 100 >= timed * 50) AS p50_ms,
  min(ms) FILTER (WHERE up_to * 100 >= timed * 95) AS p95_ms,
  max(ms) AS max_ms, sum(ms * turns) AS total_ms, 1.0 * sum(measured) / sum(turns) AS measured_rate
FROM ranked
GROUP BY model
ORDER BY total_ms DESC, model
