-- Which tools were called, where, and how did each call go?
-- One row per tool call, with the session, project, model and agent of the turn that made it.
SELECT
  c.at, p.session_id, p.project, p.cwd, p.branch, t.model, t.agent_type, p.account, p.machine,
  c.tool, c.program, c.bucket, c.status, c.error_class,
  c.work_ms, c.wait_ms, c.queue_ms, c.wall_ms, c.is_measured,
  c.lines_added, c.lines_removed, c.result_bytes,
  c.tool_use_id, c.id, c.turn_id, t.thread_id, t.place_id, t.prompt_id, t.invocation_id, p.user, p.ticket,
  (SELECT pr FROM pull_request_spans s
    WHERE s.session_id = p.session_id AND t.at > after_at AND t.at <= until_at) AS pr
FROM turns t
CROSS JOIN place_details p ON p.place_id = t.place_id
CROSS JOIN tool_calls c ON c.turn_id = t.id
