-- What did each prompt lead to, and what did that cost?
-- One row per prompt, with its subagents and unlogged spend. US dollars; milliseconds up to
-- the next prompt.
SELECT
  p.at, d.session_id, d.project, d.cwd, d.branch, d.account, d.machine, p.kind, p.command,
  coalesce(s.turns, 0) AS turns,
  iif(s.prompt_id IS NULL, 0.0, s.cost_usd) AS cost_usd,
  iif(s.prompt_id IS NULL, 0.0, s.undercount_usd) AS undercount_usd,
  coalesce(c.calls, 0) AS tool_calls,
  coalesce(c.errors, 0) AS tool_errors,
  coalesce(a.runs, 0) AS agent_runs,
  (SELECT sum(work_ms) FROM prompt_times WHERE session_id = p.session_id AND prompt_id = p.id) AS work_ms,
  (SELECT sum(permission_ms) FROM prompt_times WHERE session_id = p.session_id AND prompt_id = p.id) AS wait_ms,
  p.id, CAST(p.id AS TEXT) AS prompt_id, p.place_id, d.user, d.ticket,
  (SELECT pr FROM pull_request_spans s
    WHERE s.session_id = p.session_id AND p.at > after_at AND p.at <= until_at) AS pr
FROM prompts p
CROSS JOIN place_details d ON d.place_id = p.place_id
LEFT JOIN (
  SELECT prompt_id, sum(turns) AS turns, sum(cost_usd) AS cost_usd, sum(undercount_usd) AS undercount_usd
  FROM (
    SELECT prompt_id, 1 AS turns, cost_usd, undercount_usd FROM turns
    UNION ALL
    SELECT prompt_id, 0, cost_usd, iif(cost_usd IS NULL, NULL, 0.0) FROM unlogged_spend
  )
  GROUP BY prompt_id
) s ON s.prompt_id = p.id
LEFT JOIN (
  SELECT t.prompt_id, count(*) AS calls, sum(status = 'error') AS errors
  FROM turns t CROSS JOIN tool_calls ON turn_id = t.id
  GROUP BY t.prompt_id
) c ON c.prompt_id = p.id
LEFT JOIN (
  SELECT prompt_id, count(*) AS runs FROM agent_invocations
  WHERE kind NOT IN ('internal', 'unstarted')
  GROUP BY prompt_id
) a ON a.prompt_id = p.id
