-- Where does the time go?
-- One row per day and project, to the quarter of an hour. Milliseconds, which add up to wall_ms.
-- Within a session each moment counts once; sessions that run side by side add up. A pause of over
-- two hours is left out.
SELECT
  date(t.at, 'localtime') AS day,
  project,
  sum(api_ms + tool_ms + permission_ms + overhead_ms + user_ms + idle_ms) AS wall_ms,
  sum(api_ms) AS api_ms,
  sum(tool_ms) AS tool_ms,
  sum(permission_ms) AS permission_ms,
  sum(overhead_ms) AS overhead_ms,
  sum(user_ms) AS user_ms,
  sum(idle_ms) AS idle_ms
FROM time_totals t
CROSS JOIN places ON places.id = t.place_id
GROUP BY 1, 2
ORDER BY 1, 2
