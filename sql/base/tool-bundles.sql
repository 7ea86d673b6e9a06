-- Which tools did each turn call together, and how long until the last came back?
-- One row per turn that called tools. wall_ms is NULL until every call has a timed result.
SELECT
  turn_id,
  min(at) AS at,
  count(*) AS calls,
  sum(status = 'error') AS errors,
  CASE WHEN count(wall_ms) = count(*) THEN max(at_ms + wall_ms) - min(at_ms) END AS wall_ms
FROM (SELECT *, strftime('%s', substr(at, 1, 19)) * 1000 + substr(at, 21, 3) AS at_ms FROM tool_calls)
GROUP BY turn_id
