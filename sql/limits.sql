-- How much of each usage limit is gone, and what used it?
-- One row per five-hour or weekly window, newest first. used_rate (0 to 1) needs the readings that
-- `ccwatch statusline` collects; without them windows are inferred. left_ms is the time until an
-- open window is used up at its pace so far, if that is before it resets.
SELECT
  iif(hours = 5, '5h', 'week') AS span,
  source, started_at, resets_at, used_rate,
  CASE WHEN julianday(resets_at) > julianday('now') AND empty_day < julianday(resets_at)
    THEN max(CAST((empty_day - julianday('now')) * 86400000 AS INTEGER), 0)
  END AS left_ms,
  turns, cost_usd, project, project_usd / cost_usd AS project_rate, limit_hits, account,
  undercount_usd, unpriced_turns
FROM (
  SELECT *, julianday(started_at) + (julianday(read_at) - julianday(started_at)) / used_rate AS empty_day
  FROM limit_windows
)
ORDER BY resets_at DESC, hours, account
