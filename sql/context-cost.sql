-- What fills the context, and what does each source cost?
-- One row per source, at the rates that its turns paid; the dollars add up to those turns' cost.
-- carried_tokens is its size in every turn that it stayed for, added up. `how` says how most
-- of its tokens are known: measured, split or estimated.
SELECT
  kind, name, sum(cost_usd) AS cost_usd,
  sum(cost_usd) / sum(sum(cost_usd)) OVER () AS cost_share,
  CAST(round(sum(entered_tokens)) AS INTEGER) AS entered_tokens,
  max(turns) AS turns,
  CAST(round(sum(carried_tokens)) AS INTEGER) AS carried_tokens,
  max(loads) AS loads,
  CASE
    WHEN kind = 'unattributed' THEN NULL
    WHEN 2 * sum(estimated_tokens) > sum(entered_tokens) THEN 'estimated'
    WHEN 2 * sum(estimated_tokens + split_tokens) > sum(entered_tokens) THEN 'split'
    WHEN sum(entered_tokens) OR kind = 'fee' THEN 'measured'
  END AS how
FROM (
  -- Versions of one item follow each other, so their turns add up. Different items overlap.
  SELECT
    kind, name, sum(loads) AS loads, sum(turns) AS turns, sum(entered_tokens) AS entered_tokens,
    sum(split_tokens) AS split_tokens, sum(estimated_tokens) AS estimated_tokens,
    sum(carried_tokens) AS carried_tokens, sum(cost_usd) AS cost_usd
  FROM (
    SELECT
      iif(server = '', kind, 'mcp server') AS kind, iif(server = '', name, server) AS name, item,
      max(loads) AS loads, max(turns) AS turns, sum(entered_tokens) AS entered_tokens,
      sum(split_tokens) AS split_tokens, sum(estimated_tokens) AS estimated_tokens,
      sum(carried_tokens) AS carried_tokens, sum(cost_usd) AS cost_usd
    FROM context_sources
    GROUP BY 1, 2, item, hash
  )
  GROUP BY kind, name, item
)
GROUP BY kind, name
ORDER BY cost_usd DESC, carried_tokens DESC, kind, name
