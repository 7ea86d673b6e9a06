-- Format 2: working time, causes of failure, teammates, pull requests, entrypoints and missing output counts.
--
-- An added column is described by a block comment, which SQLite keeps in the table's statement.

-- Format 1 stored some text that a person typed, and some secrets. store/forget/old_text.py also runs the
-- statements between the two marks on files that stay in format 1, so they may use nothing newer.

-- begin: remove text
-- /fork appends its argument to the title, which may be empty, and /branch makes the first prompt the title.
UPDATE sessions SET title = rtrim(substr(title, 1, instr(title, '⑂') - 1)) WHERE instr(title, '⑂');
UPDATE sessions SET title = NULL, title_rank = 0
WHERE title = '' OR title GLOB '* (Branch)'
  OR (title GLOB '*[0-9])' AND rtrim(substr(title, 1, length(title) - 1), '0123456789') GLOB '* (Branch ');

-- /subtask makes its argument the description. One that Claude wrote is also in agent_calls.
UPDATE agent_invocations SET description = NULL
WHERE description IN (SELECT description FROM threads WHERE agent_type = 'fork')
  AND description NOT IN (SELECT description FROM agent_calls WHERE description NOT NULL);
UPDATE threads SET description = NULL WHERE agent_type = 'fork';

-- Any other name can be the end of a URL or the first word of a prompt.
UPDATE hook_runs SET program = ''
WHERE program NOT IN (
  'bash', 'sh', 'zsh', 'node', 'npx', 'npm', 'pnpm', 'yarn', 'bun', 'bunx', 'python', 'python3', 'uv',
  'uvx', 'go', 'cargo', 'make', 'git', 'jq', 'curl', 'cat', 'echo', 'prettier', 'eslint', 'ruff',
  'osascript', 'afplay', 'notify-send', 'terminal-notifier'
) AND NOT (program GLOB '*.sh' OR program GLOB '*.py' OR program GLOB '*.[jt]s' OR program GLOB '*.[cm]js');

-- A password with a slash was kept whole, or up to a ? or # in it. As in store/repositories.py, all
-- up to the last @ goes, and a remote that is then no address is dropped.
CREATE TEMP TABLE unsafe_remotes AS
WITH stored AS (SELECT remote FROM directories UNION SELECT remote FROM projects),
parts AS (
  SELECT remote, substr(remote, 1, iif(instr(remote, '://'), instr(remote, '://') + 2, 0)) AS scheme
  FROM stored WHERE remote NOT GLOB '[/.~]*' AND remote NOT GLOB 'file://*'
), addresses AS (
  SELECT remote, scheme, substr(remote, 1 + max(
    length(scheme), length(rtrim(remote, replace(remote, '@', '')))
  )) AS address FROM parts
), hosts AS (
  SELECT *, substr(address, 1, instr(address || '/', '/') - 1) AS host FROM addresses
)
SELECT remote, iif(
  scheme != '' AND host GLOB '*:*' AND rtrim(host, '0123456789') NOT GLOB '*:' AND host NOT GLOB '*]',
  NULL, scheme || address
) AS safe FROM hosts;
DELETE FROM unsafe_remotes WHERE safe IS remote;

-- A project is named after its remote where its folder has had several. It is named again below.
CREATE TEMP TABLE unsafe_projects AS SELECT project FROM projects
WHERE remote IN (SELECT remote FROM unsafe_remotes) AND project NOT IN (SELECT repository FROM directories);
UPDATE places SET project = NULL WHERE project IN unsafe_projects;
UPDATE sessions SET project = NULL WHERE project IN unsafe_projects;
DELETE FROM projects WHERE project IN unsafe_projects;
UPDATE projects SET remote = (SELECT safe FROM unsafe_remotes u WHERE u.remote = projects.remote)
WHERE remote IN (SELECT remote FROM unsafe_remotes);
UPDATE directories SET remote = (SELECT safe FROM unsafe_remotes u WHERE u.remote = directories.remote)
WHERE remote IN (SELECT remote FROM unsafe_remotes);
DROP TABLE temp.unsafe_remotes;
DROP TABLE temp.unsafe_projects;
DELETE FROM settings WHERE name = 'aliases';

UPDATE files SET state = NULL WHERE state NOT NULL;
-- end: remove text

-- The places outside the tables that still hold that text. A new database has no machine yet.
INSERT OR REPLACE INTO settings (name, value) SELECT 'old_text_in', 'reports snapshot database backups'
WHERE EXISTS (SELECT 1 FROM settings WHERE name = 'machine');

-- A table is recreated where a generated column changes. Without this setting, the renaming would
-- rewrite the views and references that name the table.
PRAGMA legacy_alter_table = ON;

ALTER TABLE context_items RENAME TO old_context_items;
CREATE TABLE context_items (
  -- One thing that entered a thread's context, other than its own turns' output. Its text is not kept.
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  position INTEGER NOT NULL, -- Number of its record in the thread's file
  id INTEGER NOT NULL, -- Shared by the repeats of one record
  kind_code INTEGER NOT NULL, -- Stands for `kind`, in a tenth of the space
  kind TEXT GENERATED ALWAYS AS (CASE kind_code WHEN 0 THEN 'tool result' WHEN 1 THEN 'attachment' WHEN 2 THEN 'prompt' WHEN 3 THEN 'file read' WHEN 4 THEN 'preamble' WHEN 5 THEN 'agent result' WHEN 6 THEN 'skill' WHEN 7 THEN 'image' WHEN 8 THEN 'summary' WHEN 9 THEN 'output' WHEN 10 THEN 'tool definition' WHEN 11 THEN 'compaction' WHEN 12 THEN 'rewind' WHEN 13 THEN 'copied turn' WHEN 14 THEN 'mark' END), -- A preamble is the system prompt and tools; output is a copied turn's; compaction, rewind, copied turn and mark add no text
  name TEXT NOT NULL, -- The tool, agent type, path, skill, command or attachment type; of a mark, the event
  bytes INTEGER NOT NULL, -- As the transcript holds it; of a rewind, the position gone back to; of a copied turn, its context's tokens; of a mark, tokens
  hash INTEGER NOT NULL, -- Of a file's text, or to find its rows in context_parts; else 0
  parser_version INTEGER NOT NULL,
  PRIMARY KEY (thread_id, position, id)
) WITHOUT ROWID;
INSERT INTO context_items (thread_id, position, id, kind_code, name, bytes, hash, parser_version)
SELECT thread_id, position, id, kind_code, name, bytes, hash, parser_version FROM old_context_items;
DROP TABLE old_context_items;

ALTER TABLE tool_calls RENAME TO old_tool_calls;
CREATE TABLE tool_calls (
  -- One call of a tool, with its outcome.
  id BIGINT PRIMARY KEY,
  tool_use_id TEXT NOT NULL, -- Unique unless a gateway made it up
  turn_id INTEGER NOT NULL REFERENCES turns (id),
  at TEXT NOT NULL, -- When the model had finished writing the call, UTC
  tool TEXT NOT NULL, -- For MCP, mcp__SERVER__TOOL
  program TEXT NOT NULL, -- The program of a Bash call, the server of an MCP call, the name of a skill; else empty
  bucket TEXT NOT NULL, -- The kind of work, such as coding, test or web
  status TEXT NOT NULL, -- ok, error, denied, interrupted or pending
  error_class TEXT, -- Why it was not ok
  wall_ms INTEGER, -- From the call to its result, waits included
  run_ms INTEGER, -- The run alone, where a hook measured it
  wait_ms INTEGER GENERATED ALWAYS AS (CASE WHEN agent_work_ms NOT NULL THEN agent_wait_ms WHEN run_ms IS NULL OR tool IN ('AskUserQuestion', 'ExitPlanMode') THEN coalesce(measured_wait_ms, inferred_wait_ms) ELSE measured_wait_ms END), -- Waiting for a person; NULL if none is known of
  measured_wait_ms INTEGER, -- By hooks
  inferred_wait_ms INTEGER, -- From the transcript
  lines_added INTEGER NOT NULL, -- By a successful edit
  lines_removed INTEGER NOT NULL, -- By a successful edit
  result_bytes INTEGER NOT NULL, -- Size of the result's text
  parser_version INTEGER NOT NULL,
  work_ms INTEGER GENERATED ALWAYS AS (coalesce(agent_work_ms, iif(is_timed_by_hooks, run_ms, transcript_work_ms))), -- Working time: the run alone, by the best evidence; NULL if a wait hides it
  queue_ms INTEGER, -- Waiting for the earlier calls of its turn
  is_measured INTEGER GENERATED ALWAYS AS (agent_work_ms IS NULL AND (is_timed_by_hooks OR is_reported)) STORED, -- 1 if hooks or the client timed work_ms, 0 if it is inferred
  transcript_work_ms INTEGER, -- work_ms as the transcript alone gives it
  is_reported INTEGER NOT NULL DEFAULT 0, -- 1 if the client itself timed transcript_work_ms
  is_timed_by_hooks INTEGER GENERATED ALWAYS AS (coalesce(run_ms <= iif(tool = 'Bash', 610000, 3600000) AND tool NOT IN ('AskUserQuestion', 'ExitPlanMode'), 0)) STORED, -- 0 without run_ms, or if that is so long that it may span a sleep
  agent_work_ms INTEGER, -- Of the agent that the call waited for
  agent_wait_ms INTEGER, -- That agent's waits for a person
  is_printed INTEGER NOT NULL DEFAULT 0 -- 1 if only the output of claude -p shows the call
);
INSERT INTO tool_calls (
  id, tool_use_id, turn_id, at, tool, program, bucket, status, error_class, wall_ms, run_ms,
  measured_wait_ms, inferred_wait_ms, lines_added, lines_removed, result_bytes, parser_version
)
SELECT
  id, tool_use_id, turn_id, at, tool, program, bucket, status,
  iif(error_class = 'other' AND tool = 'Bash', 'exit_code', error_class), wall_ms, run_ms,
  measured_wait_ms, inferred_wait_ms, lines_added, lines_removed, result_bytes, parser_version
FROM old_tool_calls;
DROP TABLE old_tool_calls;
CREATE INDEX tool_calls_by_turn ON tool_calls (turn_id);
-- These are small. They find the calls that still need a working time, skills, and calls open for hours.
CREATE INDEX tool_calls_not_split ON tool_calls (turn_id) WHERE wall_ms NOT NULL AND queue_ms IS NULL;
CREATE INDEX tool_calls_of_skills ON tool_calls (turn_id) WHERE tool = 'Skill';
CREATE INDEX tool_calls_long ON tool_calls (turn_id) WHERE wall_ms > 3600000;

PRAGMA legacy_alter_table = OFF;

-- The rows of these two tables are derived again.
DROP TABLE agent_invocations;
CREATE TABLE agent_invocations (
  -- One run of a subagent.
  id BIGINT PRIMARY KEY,
  tool_use_id TEXT, -- The call that started it; a workflow's agents share one
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  at TEXT NOT NULL, -- Its start, UTC
  agent_type TEXT NOT NULL,
  description TEXT, -- Cut to 300 characters
  kind TEXT NOT NULL, -- foreground, background, resumed, workflow, internal (the client's own), unlinked (call never seen) or unstarted (a bad call, which started no agent)
  status TEXT NOT NULL, -- ok, error, denied, interrupted or pending
  duration_ms INTEGER, -- From its start to its end, waits included; NULL while pending, and when denied
  cost_usd REAL, -- Of its own turns; NULL if none of them has a price, or none was recorded
  turns INTEGER, -- NULL if it ran, but no transcript of it was seen
  unpriced_turns INTEGER NOT NULL DEFAULT 0,
  tool_calls INTEGER, -- Made by its own turns, or as its caller's transcript reports
  tool_successes INTEGER, -- Those that were ok
  tool_errors INTEGER, -- Those that ended in error
  model TEXT, -- Of its first turn
  effort TEXT, -- Of its first turn
  prompt_hash TEXT, -- Of the agent's own system prompt, where the client records it
  caller TEXT, -- The type of the agent that called it, or main
  parent_id INTEGER REFERENCES agent_invocations (id), -- The run that called it; NULL if the main thread did
  tool_call_id INTEGER REFERENCES tool_calls (id),
  thread_id INTEGER REFERENCES threads (id), -- NULL if its transcript was never seen
  place_id INTEGER NOT NULL REFERENCES places (id), -- Where it was called
  prompt_id INTEGER REFERENCES prompts (id), -- The prompt that led to it
  cause TEXT, -- Why it was not ok, such as api_error, usage_limit or unknown_agent
  work_ms INTEGER, -- Working time: duration_ms minus waits for a person, queueing and sleep
  model_ms INTEGER GENERATED ALWAYS AS (work_ms - tool_ms), -- The part of work_ms in requests, and in the client's steps between them
  tool_ms INTEGER, -- The part of work_ms in which only tools ran; NULL without a transcript
  wait_ms INTEGER, -- Waiting for a person; NULL without a transcript
  measured_rate REAL, -- The share of work_ms that the client or hooks timed; the rest is inferred
  start_delay_ms INTEGER NOT NULL DEFAULT 0, -- From the call to the agent's first message, where that was a wait
  answer_ms INTEGER NOT NULL DEFAULT 0, -- From its last message to its end, where its answer is not in the transcript
  reported_tool_calls INTEGER -- By its caller's transcript
);
CREATE INDEX agent_invocations_by_session ON agent_invocations (session_id);
CREATE INDEX agent_invocations_by_thread ON agent_invocations (thread_id);

-- The key's columns come first, or SQLite 3.40's integrity check reports NULLs that are not there.
DROP TABLE time_totals;
CREATE TABLE time_totals (
  -- What one session's wall time went to in one quarter of an hour, under one prompt and skill. Each moment counts once.
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  at TEXT NOT NULL, -- Start of the quarter, UTC
  prompt_id INTEGER NOT NULL, -- The latest prompt that was answered; 0 before the first
  skill_call_id INTEGER NOT NULL, -- The latest call of a skill in the main conversation since that prompt; else 0
  place_id INTEGER NOT NULL REFERENCES places (id), -- Where its first part was spent
  api_ms INTEGER NOT NULL,
  permission_ms INTEGER NOT NULL,
  tool_ms INTEGER NOT NULL,
  overhead_ms INTEGER NOT NULL,
  user_ms INTEGER NOT NULL,
  idle_ms INTEGER NOT NULL,
  work_ms INTEGER GENERATED ALWAYS AS (api_ms + tool_ms + overhead_ms),
  PRIMARY KEY (session_id, at, prompt_id, skill_call_id)
) WITHOUT ROWID;

CREATE TABLE pending_context (
  -- One thread whose context is still to be attributed. Empty after `ccwatch ingest`, and under the daemon.
  thread_id INTEGER NOT NULL,
  is_conversation INTEGER NOT NULL, -- 0 for its turns outside the conversation
  position INTEGER NOT NULL, -- The first record that has changed
  at TEXT NOT NULL, -- The first turn that has changed, UTC
  PRIMARY KEY (thread_id, is_conversation)
) WITHOUT ROWID;

CREATE TABLE pending_times (
  -- One session whose wall time is still to be split. Empty after `ccwatch ingest`, and under the daemon.
  session_id TEXT PRIMARY KEY,
  since TEXT NOT NULL -- The first time that has changed, UTC
) WITHOUT ROWID;

CREATE TABLE tool_results (
  -- One result whose call was not before it in its file. It ends that call, if another file holds it.
  id BIGINT PRIMARY KEY, -- As in tool_calls
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  at TEXT, -- UTC; NULL if the time is not the result's own
  status TEXT NOT NULL, -- As in tool_calls
  error_class TEXT, -- As in tool_calls
  result_bytes INTEGER NOT NULL -- As in tool_calls
);

CREATE TABLE pull_requests (
  -- One pull request that the client linked to a session.
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  repository TEXT NOT NULL, -- OWNER/NAME; empty if unknown
  number INTEGER NOT NULL, -- In that repository
  at TEXT NOT NULL, -- First linked, UTC
  PRIMARY KEY (session_id, repository, number)
) WITHOUT ROWID;

ALTER TABLE places ADD entrypoint TEXT /* How the client was started, such as cli, sdk-cli or claude-vscode */;
ALTER TABLE threads ADD teammate TEXT /* NAME@TEAM, for a member of an agent team */;
CREATE INDEX threads_by_teammate ON threads (teammate) WHERE teammate NOT NULL;
ALTER TABLE turns ADD has_final_input INTEGER NOT NULL DEFAULT 0 /* 1 if the input counts come from a row with a stop reason */;
ALTER TABLE agent_calls ADD reported_tool_calls INTEGER /* The agent's, as its result states them */;
ALTER TABLE agent_calls ADD reported_cause TEXT /* Why the agent failed, if its answer is an error message */;
ALTER TABLE api_failures ADD resets_at TEXT /* When the usage limit resets, as its message states, UTC */;
ALTER TABLE turns ADD undercount_usd REAL DEFAULT 0.0 /* Estimated cost of the output that its count misses */;
ALTER TABLE turn_totals ADD undercount_usd REAL DEFAULT 0.0;
ALTER TABLE unlogged_spend ADD covers_since TEXT;
ALTER TABLE unlogged_spend ADD covers_until TEXT;
ALTER TABLE later_rows ADD thread_id INTEGER /* Of the response; NULL if stored in format 1 */;
ALTER TABLE client_totals ADD COLUMN source TEXT /* transcript; result, for one that claude -p printed, whose usage is that since the result before; or last-result, if the earlier ones are missing */ NOT NULL DEFAULT 'transcript';
ALTER TABLE client_totals ADD COLUMN printed_usd REAL /* What a printed result's usage cost, by the client's own prices */ DEFAULT NULL;
ALTER TABLE client_totals ADD COLUMN is_fast INTEGER /* 1 if a printed result's run was in fast mode */ NOT NULL DEFAULT 0;
DROP INDEX client_totals_by_chain;
CREATE INDEX client_totals_by_chain ON client_totals (started_at, total_usd, at);
ALTER TABLE task_endings ADD COLUMN is_printed INTEGER /* 1 if only the output of claude -p shows it */ NOT NULL DEFAULT 0;
ALTER TABLE roots ADD user TEXT /* Login name, or `user` in config.toml; NULL if merged from format 1 */;
ALTER TABLE places ADD ticket TEXT /* The part of the branch name that `ticket` in config.toml matches */;

CREATE TABLE session_users (
  -- The user that `ccwatch ingest --user` gave one session. It overrides the user of the session's root.
  session_id TEXT PRIMARY KEY REFERENCES sessions (session_id),
  user TEXT NOT NULL, -- As given
  at TEXT NOT NULL -- When it was given, UTC; in a merge the latest wins
) WITHOUT ROWID;

-- A latency across a sleep, or to a copy that was given a new timestamp, is unknown.
UPDATE turns SET api_ms = NULL, api_measured = 0 WHERE api_ms - stream_ms > 1800000 OR stream_ms > 3600000;

-- OpenRouter's claude-4-6-opus is claude-opus-4-6. Without their prices, the models are priced again.
CREATE TEMP TABLE renamed AS
SELECT model AS old, 'claude-' || family || '-' || substr(model, 8, length(model) - length(family) - 8) AS new
FROM (SELECT model FROM turns UNION SELECT model FROM client_usage)
JOIN (SELECT 'opus' AS family UNION SELECT 'sonnet' UNION SELECT 'haiku' UNION SELECT 'fable' UNION SELECT 'mythos')
  ON model GLOB 'claude-[4-9]-' || family OR model GLOB 'claude-[4-9]-[1-9]-' || family;
UPDATE turns SET model = new FROM renamed WHERE model = old;
UPDATE api_failures SET model = new FROM renamed WHERE model = old;
UPDATE OR IGNORE client_usage SET model = new FROM renamed WHERE model = old;
DELETE FROM price_periods WHERE model IN (SELECT new FROM renamed);
DELETE FROM settings WHERE name = 'prices' AND EXISTS (SELECT 1 FROM renamed);
DROP TABLE renamed;
