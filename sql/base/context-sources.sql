-- What did each source add to the context, with listings and preambles taken apart?
-- One row per source and version of the item that held it. `item` tells what kind of item that was.
SELECT
  coalesce(p.kind, t.kind) AS kind, coalesce(p.name, t.name) AS name,
  coalesce(p.server, '') AS server, t.name AS item, t.hash,
  loads, turns,
  entered_tokens * coalesce(share, 1) AS entered_tokens,
  split_tokens * coalesce(share, 1) + iif(t.hash, entered_tokens - split_tokens - estimated_tokens, 0)
    * coalesce(share, 1) AS split_tokens,
  estimated_tokens * coalesce(share, 1) AS estimated_tokens,
  carried_tokens * coalesce(share, 1) AS carried_tokens,
  cost_usd * coalesce(share, 1) AS cost_usd,
  rebuild_usd * coalesce(share, 1) AS rebuild_usd
FROM (
  SELECT
    kind, name, hash, sum(loads) AS loads, sum(turns) AS turns,
    sum(entered_tokens) AS entered_tokens, sum(split_tokens) AS split_tokens,
    sum(estimated_tokens) AS estimated_tokens, sum(carried_tokens) AS carried_tokens,
    sum(cost_usd) AS cost_usd, sum(rebuild_usd) AS rebuild_usd
  FROM context_totals
  GROUP BY name, kind, hash
) t
LEFT JOIN context_parts p ON p.item_hash = t.hash
WHERE share IS NOT 0
