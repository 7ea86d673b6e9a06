-- Which usage-limit windows have there been?
-- One row per window and account. Those the status line saw are `measured`. Elsewhere a five-hour
-- window is `inferred` to start on the hour of the first turn after the last one ended.
WITH RECURSIVE
  measured AS (
    SELECT
      root_id, hours, strftime('%Y-%m-%dT%H:%M:%fZ', resets_at, -hours || ' hours') AS started_at,
      resets_at, max(used_rate) AS used_rate, at AS read_at
    FROM limit_readings
    GROUP BY root_id, hours, resets_at
  ),
  blocks (root_id, resets_at) AS (
    SELECT id, '' FROM roots
    UNION ALL
    SELECT root_id, (
      SELECT coalesce(
        (SELECT max(resets_at) FROM limit_readings r WHERE r.root_id = p.root_id AND hours = 5
          AND r.resets_at > t.at AND r.resets_at <= strftime('%Y-%m-%dT%H:%M:%fZ', t.at, '+5 hours')),
        strftime('%Y-%m-%dT%H:00:00.000Z', t.at, '+5 hours')
      )
      FROM turn_totals t CROSS JOIN places p ON p.id = t.place_id
      WHERE t.at >= blocks.resets_at AND p.root_id = blocks.root_id
      ORDER BY t.at LIMIT 1
    )
    FROM blocks WHERE resets_at IS NOT NULL
  ),
  windows AS (
    SELECT *, 'measured' AS source FROM measured
    UNION ALL
    SELECT root_id, 5, strftime('%Y-%m-%dT%H:%M:%fZ', resets_at, '-5 hours'), resets_at, NULL, NULL, 'inferred'
    FROM blocks
    WHERE resets_at > ''
      AND (root_id, resets_at) NOT IN (SELECT root_id, resets_at FROM measured WHERE hours = 5)
  ),
  use AS (
    SELECT w.root_id, w.hours, w.resets_at, p.project, t.turns, t.cost_usd, t.undercount_usd, t.unpriced_turns
    FROM windows w
    CROSS JOIN turn_totals t ON t.at >= w.started_at AND t.at < w.resets_at
    CROSS JOIN places p ON p.id = t.place_id AND p.root_id = w.root_id
    UNION ALL
    SELECT w.root_id, w.hours, w.resets_at, p.project, 0, u.cost_usd, iif(u.cost_usd IS NULL, NULL, 0.0), 0
    FROM windows w
    CROSS JOIN unlogged_spend u ON u.at >= w.started_at AND u.at < w.resets_at
    CROSS JOIN places p ON p.id = u.place_id AND p.root_id = w.root_id
  ),
  totals AS (
    -- With max(), SQLite takes the bare column from the same row.
    SELECT
      root_id, hours, resets_at, sum(turns) AS turns, sum(cost_usd) AS cost_usd,
      sum(undercount_usd) AS undercount_usd, sum(unpriced_turns) AS unpriced_turns,
      project, max(coalesce(cost_usd, 0)) AS project_usd
    FROM (
      SELECT
        root_id, hours, resets_at, project, sum(turns) AS turns, sum(cost_usd) AS cost_usd,
        sum(undercount_usd) AS undercount_usd, sum(unpriced_turns) AS unpriced_turns
      FROM use GROUP BY 1, 2, 3, 4
    )
    GROUP BY 1, 2, 3
  ),
  hits AS MATERIALIZED (
    SELECT root_id, f.at, usage_limit, f.resets_at FROM api_failures f CROSS JOIN places p ON p.id = f.place_id
    WHERE usage_limit IS NOT NULL
  ),
  -- With max(), SQLite takes the bare columns from the same row.
  last_hits AS (
    SELECT
      w.root_id, w.hours, w.resets_at, count(*) AS limit_hits, max(hits.at),
      usage_limit AS hit_kind, hits.resets_at AS hit_resets_at
    FROM hits CROSS JOIN windows w
    WHERE hits.root_id = w.root_id AND hits.at >= w.started_at AND hits.at < w.resets_at
      AND (usage_limit = 'weekly') = (w.hours > 5)
    GROUP BY 1, 2, 3
  )
SELECT
  (SELECT account FROM roots WHERE id = w.root_id) AS account,
  hours, source, started_at, resets_at, used_rate, read_at,
  coalesce(turns, 0) AS turns, cost_usd, undercount_usd, coalesce(unpriced_turns, 0) AS unpriced_turns,
  project, project_usd, coalesce(limit_hits, 0) AS limit_hits, hit_kind, hit_resets_at,
  avg(cost_usd) FILTER (WHERE hit_kind IN ('session', 'unknown')) OVER (
    PARTITION BY root_id, hours ORDER BY julianday(resets_at) RANGE BETWEEN 30 PRECEDING AND 0.001 PRECEDING
  ) AS usual_limit_usd,
  printf('w%07x', (strftime('%s', resets_at) / 30 + (hours > 5) + root_id % 268435456) % 268435456) AS window_id
FROM windows w
LEFT JOIN totals USING (root_id, hours, resets_at)
LEFT JOIN last_hits USING (root_id, hours, resets_at)
