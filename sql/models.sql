-- How do models and effort levels compare on your own prompts?
-- One row per model and effort of the main conversation, with means per prompt. The verdict compares cost and
-- working time with the most used one, and needs 20 prompts from 5 sessions. Tasks differ too, so it is a hint.
SELECT
  name AS model, effort, prompts, prompt_cost_usd, verdict, prompt_turns, prompt_work_ms, start_tokens,
  cache_hit_rate, failed_edit_rate, tool_error_rate, compared_with, sessions, turns, first_at, last_at
FROM setup_comparisons
WHERE kind = 'model'
ORDER BY rank
