-- What did each single subagent run take and cost?
-- One row per run, newest first; the client's own agents too. Milliseconds; US dollars.
-- work_ms is duration_ms minus waits for a person (wait_ms), queueing and sleep.
SELECT
  run.at, agent_type, status, work_ms, cost_usd, CAST(run.id AS TEXT) AS run_id, description, cause, duration_ms,
  turns, tool_calls,
  tool_errors, wait_ms, model_ms, tool_ms, kind, model, caller, places.project, run.session_id, tool_use_id
FROM agent_invocations run
CROSS JOIN places ON places.id = run.place_id
ORDER BY run.at DESC, run.id
