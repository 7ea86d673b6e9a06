-- Which tools did each turn call together, and how long until the last came back?
-- One row per turn that called tools. wall_ms is NULL until every call has a timed result.
SELECT
  turn_id,
  min(at) AS at,
  count(*) AS calls,
  sum(status = 'error') AS errors,
  CASE WHEN count(wall_ms) = count(*) THEN
    CAST(max(round(julianday(at) * 86400000) + wall_ms) - round(julianday(min(at)) * 86400000) AS INTEGER)
  END AS wall_ms
FROM tool_calls
GROUP BY turn_id
