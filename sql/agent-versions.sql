-- Is an agent slower or more expensive since it was changed?
-- One row per agent type and version (own prompt, model, effort), over runs that ended ok or in
-- error. Working time and dollars per run. The verdict compares with the version before, and
-- needs five runs of each and a difference of twice its standard error.
WITH
  versions AS (
    SELECT
      agent_type, prompt_hash, model, effort, min(at) AS first_at, max(at) AS last_at,
      count(*) AS runs, sum(status = 'error') AS errors,
      avg(work_ms) AS ms, avg(cost_usd) AS usd,
      -- Squared standard errors, since sqrt() is optional in SQLite.
      (avg(1.0 * work_ms * work_ms) - avg(work_ms) * avg(work_ms)) / (count(work_ms) - 1) AS ms_noise,
      (avg(cost_usd * cost_usd) - avg(cost_usd) * avg(cost_usd)) / (count(*) - 1) AS usd_noise
    FROM agent_invocations
    WHERE status IN ('ok', 'error') AND kind NOT IN ('internal', 'unlinked') AND turns > 0
    GROUP BY 1, 2, 3, 4
  ),
  compared AS (
    SELECT
      *, lag(runs) OVER w AS runs_before, ms - lag(ms) OVER w AS more_ms, usd - lag(usd) OVER w AS more_usd,
      ms_noise + lag(ms_noise) OVER w AS both_ms_noise, usd_noise + lag(usd_noise) OVER w AS both_usd_noise
    FROM versions
    WINDOW w AS (PARTITION BY agent_type ORDER BY first_at)
  )
SELECT
  agent_type, first_at, runs, ms AS avg_ms, usd AS avg_cost_usd, errors,
  CASE
    WHEN runs_before IS NULL THEN 'first version'
    WHEN min(runs, runs_before) < 5 THEN 'too few runs to tell'
    ELSE coalesce(nullif(ltrim(
      CASE WHEN more_ms * more_ms > 4 * both_ms_noise + 1 THEN iif(more_ms > 0, 'slower', 'faster') ELSE '' END
      || CASE WHEN more_usd * more_usd > 4 * both_usd_noise + 1e-12 THEN iif(more_usd > 0, ', more expensive', ', cheaper') ELSE '' END,
      ', '), ''), 'no clear change')
  END AS verdict,
  model, effort, prompt_hash, last_at, 1.0 * errors / runs AS error_rate,
  more_ms AS slower_by_ms, more_usd AS change_usd
FROM compared
ORDER BY agent_type, first_at
