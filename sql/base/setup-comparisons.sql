-- How did prompts fare under each client version, and under each model and effort?
-- One row per version, and per model and effort. A prompt belongs to the setup of its first turn.
-- Its cost and working time include its subagents; the other figures are the main conversation's.
-- The verdict needs 20 prompts from 3 sessions on both sides, and twice the standard error.
WITH
  answers AS (
    -- With min(), the bare columns come from the prompt's first turn.
    SELECT
      prompt_id, min(at) AS at, session_id, thread_id, place_id, model, effort, context_tokens,
      count(*) AS turns, sum(cache_read_tokens) AS read_tokens,
      sum(input_tokens + cache_write_tokens + cache_read_tokens) AS all_tokens
    FROM turns WHERE agent_type = 'main' AND prompt_id IS NOT NULL GROUP BY prompt_id
  ),
  calls AS (
    SELECT
      prompt_id, count(*) AS calls, sum(status = 'error') AS errors,
      sum(tool IN ('Edit', 'MultiEdit', 'Write', 'NotebookEdit')) AS edits,
      sum(tool IN ('Edit', 'MultiEdit', 'Write', 'NotebookEdit') AND status = 'error') AS failed_edits
    FROM turns t CROSS JOIN main.tool_calls ON turn_id = t.id
    WHERE agent_type = 'main' AND status IN ('ok', 'error') GROUP BY prompt_id
  ),
  costs AS (
    SELECT prompt_id, iif(count(cost_usd) = count(*), sum(cost_usd), NULL) AS usd
    FROM spend GROUP BY prompt_id
  ),
  answered AS MATERIALIZED (
    SELECT
      a.*, calls, errors, edits, failed_edits, usd,
      (SELECT client_version FROM main.places WHERE id = a.place_id) AS version,
      (SELECT 1.0 * sum(work_ms) FROM main.time_totals
        WHERE session_id = a.session_id AND prompt_id = a.prompt_id) AS ms,
      iif(a.at = (SELECT min(at) FROM main.turns WHERE thread_id = a.thread_id), context_tokens, NULL)
        AS start_tokens
    FROM answers a LEFT JOIN calls USING (prompt_id) LEFT JOIN costs USING (prompt_id)
  ),
  setups AS MATERIALIZED (
    SELECT
      kind, iif(kind = 'version', coalesce(version, 'unknown'), model) AS name,
      iif(kind = 'model', effort, NULL) AS level,
      count(*) AS prompts, count(DISTINCT session_id) AS sessions, min(at) AS first_at, max(at) AS last_at,
      count(*) >= 20 AND count(DISTINCT session_id) >= 3 AS is_enough,
      avg(start_tokens) AS start_tokens, avg(usd) AS usd, avg(turns) AS turns, avg(ms) AS ms,
      1.0 * sum(read_tokens) / sum(all_tokens) AS hit_rate,
      1.0 * sum(failed_edits) / sum(edits) AS edit_rate, 1.0 * sum(errors) / sum(calls) AS error_rate,
      -- Squared standard errors, since sqrt() is optional in SQLite.
      (avg(usd * usd) - avg(usd) * avg(usd)) / (count(usd) - 1) AS usd_noise,
      (avg(ms * ms) - avg(ms) * avg(ms)) / (count(ms) - 1) AS ms_noise
    FROM answered CROSS JOIN (SELECT 'version' AS kind UNION ALL SELECT 'model')
    GROUP BY 1, 2, 3
  ),
  -- Versions in the order of their numbers, models by use.
  ranked AS MATERIALIZED (
    SELECT *, row_number() OVER (
      PARTITION BY kind ORDER BY
        iif(kind = 'model', -prompts, CAST(name AS INTEGER)),
        CAST(substr(name, instr(name, '.') + 1) AS INTEGER),
        CAST(substr(name, length(rtrim(name, '0123456789')) + 1) AS INTEGER), name, level
    ) AS rank
    FROM setups
  )
SELECT
  s.kind, s.name, s.level AS effort, s.rank, s.prompts, s.sessions, s.usd AS prompt_cost_usd,
  round(s.turns, 1) AS prompt_turns, s.ms AS prompt_work_ms,
  CAST(round(s.start_tokens) AS INTEGER) AS start_tokens, s.hit_rate AS cache_hit_rate,
  s.edit_rate AS failed_edit_rate, s.error_rate AS tool_error_rate,
  CASE
    WHEN NOT s.is_enough THEN 'too few to tell'
    WHEN b.name IS NULL THEN 'baseline'
    ELSE coalesce(nullif(ltrim(
      iif((s.ms - b.ms) * (s.ms - b.ms) > 4 * (s.ms_noise + b.ms_noise) + 1,
        iif(s.ms > b.ms, 'slower', 'faster'), '')
      || CASE
        WHEN s.usd_noise + b.usd_noise IS NULL THEN ', cost unknown'
        WHEN (s.usd - b.usd) * (s.usd - b.usd) > 4 * (s.usd_noise + b.usd_noise) + 1e-12
          THEN iif(s.usd > b.usd, ', more expensive', ', cheaper')
        ELSE '' END,
      ', '), ''), 'no clear change')
  END AS verdict,
  iif(s.is_enough, b.name || coalesce(' ' || b.level, ''), NULL) AS compared_with, s.first_at, s.last_at
FROM ranked s
LEFT JOIN ranked b ON b.kind = s.kind AND b.rank = (
  SELECT iif(s.kind = 'model', min(rank), max(rank)) FROM ranked
  WHERE kind = s.kind AND is_enough AND rank < s.rank
)
