-- How much of each usage limit is gone, and what used it?
-- One row per five-hour or weekly window, newest first. used_rate (0 to 1) needs the readings that
-- `ccwatch statusline` collects. Without them windows are inferred, and guessed_rate compares a window's
-- cost with that of the windows in which you hit the limit in the 30 days before. left_ms is the time until
-- an open window is used up at its pace so far, if that is before it resets.
SELECT
  iif(hours = 5, '5h', 'week') AS span,
  started_at, used_rate, cost_usd, window_id, limit_hits, hit_kind, hit_resets_at, guessed_rate,
  CASE WHEN julianday(resets_at) > julianday('now') AND empty_day < julianday(resets_at)
    THEN max(CAST((empty_day - julianday('now')) * 86400000 AS INTEGER), 0)
  END AS left_ms,
  source, resets_at, turns, project, project_usd / cost_usd AS project_rate, account,
  undercount_usd, unpriced_turns
FROM (
  SELECT
    *,
    julianday(started_at)
      + (julianday(coalesce(read_at, 'now')) - julianday(started_at)) / coalesce(used_rate, guessed_rate) AS empty_day
  FROM (SELECT *, iif(used_rate IS NULL, cost_usd / usual_limit_usd, NULL) AS guessed_rate FROM limit_windows)
)
ORDER BY resets_at DESC, hours, account
