-- One row per tool call.
SELECT
  t.place_id, c.at, c.id, tool_use_id, turn_id, t.agent_type, tool, program, bucket, status, error_class,
  wall_ms, run_ms, wait_ms, lines_added, lines_removed, result_bytes, work_ms, queue_ms, is_measured
FROM tool_calls c
JOIN turns t ON t.id = c.turn_id
