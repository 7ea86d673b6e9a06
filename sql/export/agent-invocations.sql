-- One row per subagent run.
SELECT
  place_id, at, id, tool_use_id, agent_type, description, kind, status, duration_ms, cost_usd, turns,
  unpriced_turns, tool_calls, tool_successes, tool_errors, model, caller, parent_id, prompt_id, cause,
  work_ms, model_ms, tool_ms, wait_ms, measured_rate
FROM agent_invocations
