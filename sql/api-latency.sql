-- How long does each model take to answer?
-- One row per model. Milliseconds from request to last block; nearest-rank percentiles.
-- measured_rate is the share of turns whose request time is recorded, not inferred.
SELECT
  model, turns, 1.0 * total_ms / turns AS avg_ms,
  json_extract(sorted, '$[' || ((turns * 50 - 1) / 100) || ']') AS p50_ms,
  json_extract(sorted, '$[' || ((turns * 95 - 1) / 100) || ']') AS p95_ms,
  max_ms, total_ms, measured_rate
FROM (
  -- Picking from a sorted array is several times quicker than window functions.
  SELECT
    model, count(*) AS turns, sum(api_ms) AS total_ms, max(api_ms) AS max_ms,
    avg(api_measured) AS measured_rate, json_group_array(api_ms) AS sorted
  FROM (SELECT model, api_ms, api_measured FROM turns WHERE api_ms IS NOT NULL ORDER BY model, api_ms)
  GROUP BY model
)
ORDER BY total_ms DESC, model
