-- One row per prompt.
SELECT place_id, at, id, kind, command, bytes, answered_at, thread_id, copy_rank, doubt
FROM prompts
