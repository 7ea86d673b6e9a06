-- What work did each use of a skill or slash command set off?
-- One row per use. A typed command covers its whole prompt. A skill that Claude calls covers the turns after
-- the call, up to its thread's next skill or the prompt's end, or just its agent if it forks. Both include
-- subagents, so a command that calls a skill shares those turns with it. Milliseconds; US dollars.
WITH
  calls AS MATERIALIZED (
    SELECT
      c.id, c.at, program, c.status, error_class, t.at AS since, t.session_id, t.thread_id, t.prompt_id,
      t.invocation_id, t.place_id, (SELECT thread_id FROM agent_invocations WHERE id = c.id) AS own_thread_id,
      lead(t.at, 1, '9999') OVER (PARTITION BY t.thread_id, c.status = 'ok' ORDER BY c.at, c.id) AS until
    FROM tool_calls c CROSS JOIN turns t ON t.id = c.turn_id
    WHERE tool = 'Skill' AND program != ''
  ),
  uses AS MATERIALIZED (
    SELECT
      id, at, command, 'person' AS called_by, NULL AS cause, session_id, place_id, id AS prompt_id,
      NULL AS skill_call_id, NULL AS run_id, NULL AS only_thread_id, '' AS since, '9999' AS until
    FROM prompts WHERE command IS NOT NULL AND answered_at IS NOT NULL
    UNION ALL
    SELECT
      id, at, program, 'claude', iif(status = 'error', error_class, NULL), session_id, place_id, prompt_id,
      id, iif(own_thread_id IS NULL, invocation_id, id),
      coalesce(own_thread_id, iif(invocation_id IS NULL, NULL, thread_id)), since,
      CASE WHEN own_thread_id IS NOT NULL THEN '9999' WHEN status = 'ok' THEN until ELSE since END
    FROM calls WHERE status != 'denied' OR own_thread_id IS NOT NULL
  ),
  spent AS (
    SELECT
      u.id, count(*) AS turns, sum(t.cost_usd) AS cost_usd, sum(t.undercount_usd) AS undercount_usd,
      sum((SELECT count(*) FROM tool_calls WHERE turn_id = t.id AND status = 'error')) AS tool_errors
    FROM uses u
    CROSS JOIN threads ON threads.session_id = u.session_id AND threads.id = coalesce(only_thread_id, threads.id)
    CROSS JOIN turns t ON t.thread_id = threads.id AND t.at > u.since AND t.at >= u.at AND t.at <= u.until
    WHERE t.prompt_id IS u.prompt_id
    GROUP BY u.id
  )
SELECT
  u.at, u.command, called_by, u.session_id, project,
  coalesce(cause, (
    SELECT iif(error_class = 'usage_limit', error_class, 'api_error')
    FROM threads CROSS JOIN api_failures f ON f.thread_id = threads.id
    WHERE threads.session_id = u.session_id AND agent_id IS NULL AND is_final AND f.at > u.at AND f.at <= u.until
      AND NOT EXISTS (SELECT 1 FROM prompts p WHERE p.thread_id = f.thread_id AND p.at > u.at AND p.at <= f.at)
  ), (SELECT cause FROM agent_invocations WHERE id = u.id AND status = 'error')) AS cause,
  coalesce(turns, 0) AS turns,
  iif(turns IS NULL, 0.0, cost_usd) + coalesce(unlogged_usd, 0) AS cost_usd,
  undercount_usd, coalesce(tool_errors, 0) AS tool_errors,
  coalesce((SELECT work_ms FROM agent_invocations WHERE id = u.id), (
    SELECT sum(work_ms) FROM prompt_times t
    WHERE t.session_id = u.session_id AND t.prompt_id = u.prompt_id AND t.skill_call_id = coalesce(u.skill_call_id, t.skill_call_id)
  )) AS work_ms,
  coalesce((SELECT wait_ms FROM agent_invocations WHERE id = u.id), (
    SELECT sum(permission_ms) FROM prompt_times t
    WHERE t.session_id = u.session_id AND t.prompt_id = u.prompt_id AND t.skill_call_id = coalesce(u.skill_call_id, t.skill_call_id)
  )) AS wait_ms,
  CAST(u.prompt_id AS TEXT) AS prompt_id, CAST(run_id AS TEXT) AS run_id, since, until
FROM uses u
CROSS JOIN places ON places.id = u.place_id
LEFT JOIN spent USING (id)
LEFT JOIN (
  SELECT prompt_id AS id, total(cost_usd) AS unlogged_usd FROM unlogged_spend GROUP BY 1
) unlogged USING (id)
