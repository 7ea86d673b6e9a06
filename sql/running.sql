-- What is in flight, or waiting for a person, right now?
-- One row per tool call or agent run, oldest first. Milliseconds. A killed client leaves no sign,
-- so its work stays listed until the session is resumed or twelve hours have passed.
WITH
  recent (since) AS (SELECT strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '-12 hours')),
  calls AS (
    SELECT id, at, session_id, agent_id, agent_type, tool, program FROM tool_timings t
    WHERE ended_at IS NULL AND at > (SELECT since FROM recent)
      AND NOT EXISTS (SELECT 1 FROM tool_calls c WHERE c.id = t.id)
    UNION ALL
    SELECT c.id, c.at, t.session_id, threads.agent_id, t.agent_type, c.tool, c.program
    FROM tool_calls c
    CROSS JOIN turns t ON t.id = c.turn_id
    CROSS JOIN threads ON threads.id = t.thread_id
    WHERE c.status = 'pending' AND c.at > (SELECT since FROM recent) AND c.bucket != 'agent_dispatch'
      AND NOT EXISTS (SELECT 1 FROM tool_timings WHERE id = c.id AND ended_at IS NOT NULL)
      AND NOT EXISTS (SELECT 1 FROM turns later WHERE later.thread_id = t.thread_id AND later.at > c.at)
  ),
  work AS (
    SELECT
      at, session_id, coalesce(agent_id, '') AS agent_id, coalesce(agent_type, 'main') AS agent_type,
      iif(id IN (SELECT timing_id FROM permission_requests), 'asked', 'running') AS state,
      tool, nullif(program, '') AS program, NULL AS description
    FROM calls
    UNION ALL
    SELECT
      at, run.session_id, coalesce(threads.agent_id, '*'), run.agent_type, 'running', 'Agent', NULL,
      run.description
    FROM agent_invocations run
    LEFT JOIN threads ON threads.id = run.thread_id
    WHERE status = 'pending' AND kind != 'internal' AND at > (SELECT since FROM recent)
  )
SELECT
  iif(state = 'asked' OR tool IN ('AskUserQuestion', 'ExitPlanMode'), 'waiting', state) AS state,
  CAST((julianday('now') - julianday(at)) * 86400000 AS INTEGER) AS elapsed_ms,
  tool, program, agent_type, description,
  (SELECT project FROM places WHERE session_id = work.session_id ORDER BY at DESC LIMIT 1) AS project,
  session_id, at
FROM work
WHERE NOT EXISTS (
    SELECT 1 FROM stops
    WHERE session_id = work.session_id AND agent_id IN (work.agent_id, '*') AND stops.at > work.at
  )
  -- The client writes its total as it leaves a session.
  AND NOT EXISTS (SELECT 1 FROM session_exits WHERE session_id = work.session_id AND at >= work.at)
ORDER BY at, tool
