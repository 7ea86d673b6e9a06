-- Did a version of Claude Code change what your prompts cost?
-- One row per version, with means per prompt. The verdict compares cost and working time with the
-- last earlier version that has enough data: 20 prompts from 5 sessions. Tasks differ too, so it is a hint.
SELECT
  name AS client_version, prompts, prompt_cost_usd, verdict, prompt_turns, prompt_work_ms, start_tokens,
  cache_hit_rate, failed_edit_rate, tool_error_rate, compared_with, sessions, turns, first_at, last_at
FROM setup_comparisons
WHERE kind = 'version'
ORDER BY rank
