-- Which part of a session counts towards which pull request?
-- One row per link, for the work after `after_at` and up to `until_at`: what led up to the link. The last
-- link also takes the rest of the session. Of links made at the same moment, the first by name takes all.
SELECT
  session_id,
  repository || '#' || number AS pr,
  coalesce(
    (SELECT max(at) FROM pull_requests o WHERE o.session_id = p.session_id AND o.at < p.at), ''
  ) AS after_at,
  iif(
    EXISTS (SELECT 1 FROM pull_requests o WHERE o.session_id = p.session_id AND o.at > p.at), at, '9999'
  ) AS until_at
FROM pull_requests p
WHERE NOT EXISTS (
  SELECT 1 FROM pull_requests o
  WHERE o.session_id = p.session_id AND o.at = p.at AND (o.repository, o.number) < (p.repository, p.number)
)
