-- The relations that the main queries read, over the raw files of an export (exported_*). Several
-- machines can have seen one thing, and each view keeps one row of it by the rules of a merge.
-- Written for DuckDB, and translated for other engines.

-- Checkouts of one remote are named by the first path that no other remote has had.
CREATE OR REPLACE TEMPORARY VIEW checkouts AS
SELECT
  project, remote, remotes,
  coalesce(min(CASE WHEN remotes = 1 THEN project END) OVER (PARTITION BY remote), remote) AS name
FROM (
  SELECT project, remote, count(*) OVER (PARTITION BY project) AS remotes
  FROM (SELECT DISTINCT project, remote FROM exported_places WHERE remote IS NOT NULL) AS pairs
) AS counted;

CREATE OR REPLACE TEMPORARY VIEW places AS
SELECT
  place_id, min(p."at") AS "at", min(session_id) AS session_id,
  coalesce(min(c.name), min(p.project)) AS project, min(cwd) AS cwd, min(branch) AS branch,
  min(account) AS account, min(machine) AS machine, min(p."user") AS "user", min(ticket) AS ticket
FROM exported_places AS p
LEFT JOIN checkouts AS c
  ON c.project = p.project AND (c.remote = p.remote OR p.remote IS NULL AND c.remotes = 1)
GROUP BY place_id;

-- A turn takes its largest counts, and the place where it first happened. Of unlogged spend the
-- least is right: that machine knew the most turns. Nothing is missing from a turn if any machine has
-- its final count, or a total that covers it.
CREATE OR REPLACE TEMPORARY VIEW spend AS
SELECT
  s."at", session_id, project, cwd, branch, model, agent_type, account, machine, turns,
  CASE WHEN turns = 1 THEN most_usd ELSE cost_usd END AS cost_usd,
  unlogged_usd,
  CASE WHEN least_missing = 0 THEN least_missing ELSE most_missing END AS undercount_usd,
  CASE WHEN turns = 1 AND most_usd IS NULL THEN 1 ELSE 0 END AS unpriced_turns,
  CASE WHEN turns = 1 THEN most_input ELSE input_tokens END AS input_tokens,
  CASE WHEN turns = 1 THEN most_output ELSE output_tokens END AS output_tokens,
  CASE WHEN turns = 1 THEN most_written - most_1h ELSE cache_write_5m_tokens END AS cache_write_5m_tokens,
  CASE WHEN turns = 1 THEN most_1h ELSE cache_write_1h_tokens END AS cache_write_1h_tokens,
  CASE WHEN turns = 1 THEN most_read ELSE cache_read_tokens END AS cache_read_tokens,
  message_id, at_utc, places."user", ticket, pr
FROM (
  SELECT
    "at", at_utc, place_id, message_id, model, agent_type, turns, cost_usd, unlogged_usd, input_tokens,
    output_tokens, cache_write_5m_tokens, cache_write_1h_tokens, cache_read_tokens, size, pr,
    max(cost_usd) OVER (PARTITION BY spend_id) AS most_usd,
    min(undercount_usd) OVER (PARTITION BY spend_id) AS least_missing,
    max(undercount_usd) OVER (PARTITION BY spend_id) AS most_missing,
    max(input_tokens) OVER (PARTITION BY spend_id) AS most_input,
    max(output_tokens) OVER (PARTITION BY spend_id) AS most_output,
    max(cache_write_5m_tokens + cache_write_1h_tokens) OVER (PARTITION BY spend_id) AS most_written,
    max(cache_write_1h_tokens) OVER (PARTITION BY spend_id) AS most_1h,
    max(cache_read_tokens) OVER (PARTITION BY spend_id) AS most_read,
    row_number() OVER (
      PARTITION BY spend_id
      ORDER BY CASE WHEN turns = 0 THEN size END, copy_rank, "at", doubt, thread_id, place_id
    ) AS nth
  FROM (
    SELECT
      *,
      input_tokens + output_tokens + cache_write_5m_tokens + cache_write_1h_tokens
        + cache_read_tokens + web_searches AS size
    FROM exported_spend
  ) AS sized
) AS s
JOIN places USING (place_id)
WHERE nth = 1 AND (turns = 1 OR size > 0);

CREATE OR REPLACE TEMPORARY VIEW spend_totals AS SELECT * FROM spend;

-- Of each run or call, keep the most complete copy.
CREATE OR REPLACE TEMPORARY VIEW agent_invocations AS
SELECT * FROM (
  SELECT *, row_number() OVER (
    PARTITION BY id
    ORDER BY kind = 'unlinked', turns DESC, status = 'pending', tool_successes + tool_errors DESC,
      cost_usd DESC, "at", place_id
  ) AS copy_number
  FROM exported_agent_invocations
) AS numbered
WHERE copy_number = 1;

CREATE OR REPLACE TEMPORARY VIEW tool_calls AS
SELECT * FROM (
  SELECT *, row_number() OVER (
    PARTITION BY id ORDER BY status = 'pending', "at", run_ms IS NULL, wall_ms, place_id
  ) AS copy_number
  FROM exported_tool_calls
) AS numbered
WHERE copy_number = 1;

CREATE OR REPLACE TEMPORARY VIEW prompts AS
SELECT * FROM (
  SELECT *, row_number() OVER (
    PARTITION BY id
    ORDER BY answered_at IS NULL, copy_rank, answered_at, "at", doubt, thread_id, place_id
  ) AS copy_number
  FROM exported_prompts
) AS numbered
WHERE copy_number = 1;

CREATE OR REPLACE TEMPORARY VIEW sessions AS
SELECT session_id, title, project, cwd, started_at
FROM (
  SELECT
    session_id, project, cwd,
    row_number() OVER (PARTITION BY session_id ORDER BY cwd = '', "at", cwd, place_id) AS nth
  FROM places
) AS first_places
JOIN (
  SELECT
    session_id, title,
    row_number() OVER (PARTITION BY session_id ORDER BY title_rank DESC, title) AS nth
  FROM exported_places
) AS titles USING (session_id, nth)
LEFT JOIN (
  SELECT session_id, min(at_utc) AS started_at
  FROM (
    SELECT session_id, at_utc FROM spend WHERE turns = 1
    UNION ALL
    SELECT session_id, at_utc FROM prompts
  ) AS events
  GROUP BY session_id
) AS starts USING (session_id)
WHERE nth = 1;
