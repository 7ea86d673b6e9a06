-- One row per place, with its session's title.
SELECT id AS place_id, at, client_version, title, title_rank
FROM places
JOIN sessions USING (session_id)
