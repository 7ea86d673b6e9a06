-- How long did each prompt and skill keep Claude working?
-- One row per row of time_totals. Filters do not reach it, so a prompt keeps its whole time under any.
SELECT session_id, prompt_id, skill_call_id, work_ms, permission_ms FROM time_totals
