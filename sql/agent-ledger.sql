-- Which agents were called, in the shape of a Stop-hook ledger?
-- One row per called run, oldest first, for jq with --format jsonl. Milliseconds.
SELECT
  run.at AS ts, run.session_id, places.cwd, tool_use_id, agent_type AS subagent_type, description,
  duration_ms, status, caller, cost_usd
FROM agent_invocations run
CROSS JOIN places ON places.id = run.place_id
WHERE kind NOT IN ('internal', 'unlinked')
ORDER BY run.at, run.id
