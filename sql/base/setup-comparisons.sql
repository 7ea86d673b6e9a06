-- How did prompts fare under each client version, and under each model and effort?
-- One row per version, and per model and effort. A prompt belongs to the setup of its first turn.
-- Its cost and working time include its subagents; the other figures are the main conversation's.
-- The verdict needs 20 prompts from 5 sessions on both sides, and twice the standard error.
WITH
  answers AS (
    -- With min(), the bare columns come from the prompt's first turn.
    SELECT
      prompt_id, min(at) AS at, session_id, thread_id, place_id, model, effort, context_tokens,
      row_number() OVER (PARTITION BY thread_id ORDER BY min(at)) AS nth,
      count(*) AS turns, sum(cache_read_tokens) AS read_tokens,
      sum(input_tokens + cache_write_tokens + cache_read_tokens) AS all_tokens
    FROM turns WHERE agent_type = 'main' AND prompt_id IS NOT NULL GROUP BY prompt_id
  ),
  calls AS (
    SELECT
      prompt_id, count(*) AS calls, sum(status = 'error') AS errors,
      sum(tool IN ('Edit', 'MultiEdit', 'Write', 'NotebookEdit')) AS edits,
      sum(tool IN ('Edit', 'MultiEdit', 'Write', 'NotebookEdit') AND status = 'error') AS failed_edits
    FROM turns t CROSS JOIN tool_calls ON turn_id = t.id
    WHERE agent_type = 'main' AND status IN ('ok', 'error') GROUP BY prompt_id
  ),
  costs AS (
    SELECT prompt_id, iif(count(cost_usd) = count(*), sum(cost_usd), NULL) AS usd
    FROM (SELECT prompt_id, cost_usd FROM turns UNION ALL SELECT prompt_id, cost_usd FROM unlogged_spend)
    GROUP BY prompt_id
  ),
  answered AS MATERIALIZED (
    SELECT
      a.*, calls, errors, edits, failed_edits, usd,
      (SELECT client_version FROM places WHERE id = a.place_id) AS version,
      (SELECT 1.0 * sum(work_ms) FROM prompt_times
        WHERE session_id = a.session_id AND prompt_id = a.prompt_id) AS ms,
      -- The second test keeps out a session that a filter cuts in the middle.
      iif(nth = 1 AND julianday(at) < (
        SELECT julianday(min(at), '+10 minutes') FROM places WHERE session_id = a.session_id
      ), context_tokens, NULL) AS start_tokens
    FROM answers a LEFT JOIN calls USING (prompt_id) LEFT JOIN costs USING (prompt_id)
  ),
  by_session AS (
    SELECT
      kind, iif(kind = 'version', coalesce(version, 'unknown'), model) AS name,
      iif(kind = 'model', effort, NULL) AS level,
      count(*) AS prompts, min(at) AS first_at, max(at) AS last_at, max(start_tokens) AS start_tokens,
      sum(usd) AS usd, count(usd) AS priced, sum(ms) AS ms, count(ms) AS timed, sum(turns) AS turns,
      sum(read_tokens) AS read_tokens, sum(all_tokens) AS all_tokens, sum(calls) AS calls,
      sum(errors) AS errors, sum(edits) AS edits, sum(failed_edits) AS failed_edits
    FROM answered CROSS JOIN (SELECT 'version' AS kind UNION ALL SELECT 'model')
    GROUP BY 1, 2, 3, session_id
  ),
  deviations AS (
    SELECT
      *, usd - priced * sum(usd) OVER w / sum(priced) OVER w AS usd_off,
      ms - timed * sum(ms) OVER w / sum(timed) OVER w AS ms_off
    FROM by_session WINDOW w AS (PARTITION BY kind, name, level)
  ),
  setups AS (
    SELECT
      kind, name, level, sum(prompts) AS prompts, count(*) AS sessions,
      min(first_at) AS first_at, max(last_at) AS last_at, sum(prompts) >= 20 AND count(*) >= 5 AS is_enough,
      avg(start_tokens) AS start_tokens, sum(usd) / sum(priced) AS usd, sum(ms) / sum(timed) AS ms,
      sum(turns) AS turns, 1.0 * sum(read_tokens) / sum(all_tokens) AS hit_rate,
      1.0 * sum(failed_edits) / sum(edits) AS edit_rate, 1.0 * sum(errors) / sum(calls) AS error_rate,
      -- Squared standard errors, since sqrt() is optional in SQLite. They are taken over sessions,
      -- because the prompts of one session are alike. The 3 widens them for few sessions, much as a t-test does.
      sum(usd_off * usd_off) / sum(priced) / sum(priced) * count(usd) / max(count(usd) - 3, 0) AS usd_noise,
      sum(ms_off * ms_off) / sum(timed) / sum(timed) * count(ms) / max(count(ms) - 3, 0) AS ms_noise
    FROM deviations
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
  s.turns, round(1.0 * s.turns / s.prompts, 1) AS prompt_turns, s.ms AS prompt_work_ms,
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
