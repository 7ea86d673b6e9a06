-- Where did something run, and on whose account?
-- One row per place.
SELECT
  places.id AS place_id,
  places.session_id,
  places.project,
  places.cwd,
  places.branch,
  roots.account,
  roots.machine,
  coalesce(places.route, (SELECT route FROM sessions WHERE session_id = places.session_id)) AS route,
  coalesce((SELECT user FROM session_users WHERE session_id = places.session_id), roots.user) AS user,
  places.ticket
FROM places
CROSS JOIN roots ON roots.id = places.root_id
