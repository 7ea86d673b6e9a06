-- The comments inside each statement are the schema reference: `ccwatch db schema` prints them.
--
-- An `id` is a 63-bit hash of the row's natural key, so it is the same on every machine and in any
-- ingest order. Those of places, threads and totals sort as their sessions do. Other large tables
-- declare it BIGINT: unlike INTEGER, that is no alias of the rowid, so rows are appended rather than
-- scattered over the file.

CREATE TABLE roots (
  -- One Claude Code config folder on one machine.
  id INTEGER PRIMARY KEY,
  machine TEXT NOT NULL, -- Host name, or `machine` in config.toml
  path TEXT NOT NULL, -- The folder that holds projects/
  account TEXT NOT NULL, -- Its name under [accounts] in config.toml, else the path
  is_watched INTEGER NOT NULL DEFAULT 0, -- 1 if every catch-up here reads it
  renamed_at TEXT -- When its machine or account last got another name, UTC; in a merge the latest wins
);

CREATE TABLE projects (
  -- One repository with its worktrees, one folder outside any, or one alias.
  project TEXT PRIMARY KEY, -- The repository's root, or the alias
  name TEXT NOT NULL, -- Its last path component
  remote TEXT -- The git remote, without credentials
);

CREATE TABLE directories (
  -- What the disk said about a working directory that lies in a git repository.
  machine TEXT NOT NULL, -- Where the disk was asked
  cwd TEXT NOT NULL,
  repository TEXT NOT NULL, -- The main checkout, also for a worktree
  remote TEXT, -- The git remote, without credentials
  PRIMARY KEY (machine, cwd)
) WITHOUT ROWID;

CREATE TABLE sessions (
  -- One conversation, with its subagents.
  session_id TEXT PRIMARY KEY, -- As `claude --resume` takes it
  title TEXT, -- The name a person gave it, else the client's
  project TEXT REFERENCES projects (project), -- Of the directory it started in
  cwd TEXT, -- The directory it started in
  started_at TEXT, -- Its first own prompt or turn, UTC
  ended_at TEXT, -- Its last own prompt or turn, UTC
  route TEXT, -- Who bills it, where the client says so
  title_rank INTEGER NOT NULL DEFAULT 0 -- Decides between titles; the highest wins
) WITHOUT ROWID;

CREATE TABLE places (
  -- One combination of directory, branch, client and billing route that a session ran under.
  id INTEGER PRIMARY KEY,
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  root_id INTEGER NOT NULL REFERENCES roots (id),
  cwd TEXT NOT NULL, -- The working directory as written
  project TEXT REFERENCES projects (project),
  branch TEXT, -- The git branch
  client_version TEXT, -- Of Claude Code
  route TEXT, -- Who bills it: bedrock, vertex, gateway, or the client's own PROVIDER/CREDENTIAL
  at TEXT NOT NULL -- First seen, UTC
);
CREATE INDEX places_by_session ON places (session_id);
CREATE INDEX places_by_project ON places (project) WHERE project IS NOT NULL;

CREATE TABLE threads (
  -- One context window: a session's main conversation, or one subagent's.
  id INTEGER PRIMARY KEY,
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  agent_id TEXT, -- NULL for the main conversation
  role TEXT, -- Set for the client's own work: warmup, compaction, suggestion, side-question, model-calls
  agent_type TEXT, -- As the agent's own files state it
  description TEXT, -- As the agent's own files state it, cut to 300 characters
  tool_use_id TEXT, -- The call that started it, as the agent's own files state it
  workflow_run_id TEXT, -- The workflow that it belongs to
  task_hash INTEGER, -- Of the task it was given, which links it to a call when no id does
  prompt_hash TEXT, -- Of the agent's own system prompt, where the client records it
  reported_status TEXT, -- The outcome in its workflow's journal
  started_at TEXT, -- An agent's first message, UTC
  ended_at TEXT, -- An agent's last message, UTC
  end_position INTEGER NOT NULL DEFAULT 0, -- That message's position
  ending TEXT -- The status that the last message suggests
);
CREATE INDEX threads_by_session ON threads (session_id, agent_id);

CREATE TABLE prompts (
  -- Something a person typed, slash commands included. Its text is not kept.
  id BIGINT PRIMARY KEY,
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  place_id INTEGER NOT NULL REFERENCES places (id),
  at TEXT NOT NULL, -- UTC
  kind TEXT NOT NULL, -- text, command, shell, or queued (typed while Claude worked)
  command TEXT, -- The slash command's name
  bytes INTEGER NOT NULL, -- Size of the text
  uuid TEXT, -- Of its row in the transcript
  answered_at TEXT, -- Time of the turn that answers it, UTC
  copy_rank INTEGER NOT NULL, -- As in turns
  doubt INTEGER NOT NULL, -- As in turns
  parser_version INTEGER NOT NULL
);
CREATE INDEX prompts_by_thread ON prompts (thread_id, at);

CREATE TABLE turns (
  -- One billed API response, however many rows and files repeat it.
  id BIGINT PRIMARY KEY,
  message_id TEXT NOT NULL, -- Unique unless a gateway made it up; the request id for a compaction
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  at TEXT NOT NULL, -- When its first block was complete, UTC
  model TEXT NOT NULL, -- Without date, provider prefix or [1m]
  agent_type TEXT, -- The subagent's type, or main
  cost_usd REAL, -- At list prices; NULL if the model has no known price
  input_tokens INTEGER NOT NULL, -- Not read from or written to the cache
  output_tokens INTEGER NOT NULL, -- Thinking included
  cache_write_5m_tokens INTEGER GENERATED ALWAYS AS (cache_write_tokens - cache_write_1h_tokens), -- Writes of unknown lifetime too
  cache_write_1h_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL, -- Both lifetimes
  cache_read_tokens INTEGER NOT NULL,
  context_tokens INTEGER NOT NULL, -- Size of the prompt, which picks the price tier
  iterations INTEGER NOT NULL, -- How many requests the counts add up, if several; else 0
  thinking_tokens INTEGER NOT NULL, -- 0 where the client does not record them
  web_searches INTEGER NOT NULL,
  web_fetches INTEGER NOT NULL, -- Free of any fee
  api_ms INTEGER, -- From the request to the last block
  api_measured INTEGER NOT NULL, -- 1 if the request's time is recorded, 0 if inferred from the row before
  stream_ms INTEGER NOT NULL, -- From `at` to the last block
  stop_reason TEXT, -- As the API gives it; old clients leave it out
  effort TEXT, -- The reasoning effort, where recorded
  skill TEXT, -- The skill that the client attributes it to
  is_fast INTEGER NOT NULL, -- 1 in fast mode
  is_batch INTEGER NOT NULL, -- 1 on the batch service tier
  region TEXT NOT NULL, -- Surcharge: us (US-only inference), regional or gov (cloud endpoints), else empty
  output_bytes INTEGER NOT NULL, -- Size of its text and tool inputs
  thinking_bytes INTEGER NOT NULL, -- Size of its visible thinking
  thinking_blocks INTEGER NOT NULL, -- How many
  is_undercounted INTEGER GENERATED ALWAYS AS (output_bytes + thinking_bytes > max(200, 12 * output_tokens)), -- 1 if the client never wrote the final output count
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  position INTEGER NOT NULL, -- Number of its first record in the thread's file; 0 if seen only elsewhere
  place_id INTEGER NOT NULL REFERENCES places (id),
  prompt_id INTEGER REFERENCES prompts (id), -- The prompt that led to it
  invocation_id INTEGER REFERENCES agent_invocations (id), -- The subagent run that made it
  copy_rank INTEGER NOT NULL, -- How much this sighting looks like a copy; the lowest owns the turn
  doubt INTEGER NOT NULL, -- Breaks a tie between sightings of one rank and time
  parser_version INTEGER NOT NULL
);
CREATE INDEX turns_by_thread ON turns (thread_id, at);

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
  wait_ms INTEGER GENERATED ALWAYS AS (coalesce(measured_wait_ms, inferred_wait_ms)), -- Waiting for a person; NULL if none is known of
  measured_wait_ms INTEGER, -- By hooks
  inferred_wait_ms INTEGER, -- From the transcript, which cannot tell it from queueing
  lines_added INTEGER NOT NULL, -- By a successful edit
  lines_removed INTEGER NOT NULL, -- By a successful edit
  result_bytes INTEGER NOT NULL, -- Size of the result's text
  parser_version INTEGER NOT NULL
);
CREATE INDEX tool_calls_by_turn ON tool_calls (turn_id);

CREATE TABLE tool_timings (
  -- What hooks saw of one tool call, which can be before its transcript shows it.
  id BIGINT PRIMARY KEY, -- As in tool_calls
  session_id TEXT NOT NULL,
  agent_id TEXT, -- NULL in the main conversation
  agent_type TEXT, -- NULL in the main conversation
  tool TEXT, -- NULL if the payload was too long to keep whole
  program TEXT, -- As in tool_calls
  input_hash INTEGER, -- Finds the call that a permission request is about
  at TEXT, -- PreToolUse, UTC
  ended_at TEXT, -- PostToolUse or PostToolUseFailure, UTC
  run_ms INTEGER -- As the client reports it
);
CREATE INDEX tool_timings_by_session ON tool_timings (session_id, at);
CREATE INDEX tool_timings_unfinished ON tool_timings (at) WHERE ended_at IS NULL;

CREATE TABLE permission_requests (
  -- One time that the client asked whether a tool may run.
  session_id TEXT NOT NULL,
  at TEXT NOT NULL, -- UTC
  input_hash INTEGER NOT NULL, -- As in tool_timings; 0 if unknown
  agent_id TEXT, -- NULL in the main conversation
  tool TEXT, -- As in tool_timings
  timing_id INTEGER REFERENCES tool_timings (id), -- The call that it is about
  PRIMARY KEY (session_id, at, input_hash)
) WITHOUT ROWID;
CREATE INDEX permission_requests_by_timing ON permission_requests (timing_id);

CREATE TABLE stops (
  -- The last time that hooks saw a thread stop working.
  session_id TEXT NOT NULL,
  agent_id TEXT NOT NULL, -- Empty for the main conversation, * for the session's end
  at TEXT NOT NULL, -- UTC
  PRIMARY KEY (session_id, agent_id)
) WITHOUT ROWID;

CREATE TABLE agent_calls (
  -- What one session's transcript says about a tool call that starts or resumes agents.
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  tool_call_id INTEGER NOT NULL REFERENCES tool_calls (id),
  agent_type TEXT,
  description TEXT, -- Cut to 300 characters
  task_hash INTEGER, -- As in threads
  task_id TEXT, -- The agent's id, or the workflow's task id
  workflow_run_id TEXT, -- The workflow that it launched
  is_background INTEGER NOT NULL, -- 1 if the result came before the work was done
  is_resume INTEGER NOT NULL, -- 1 if it continues an earlier agent
  PRIMARY KEY (session_id, tool_call_id)
) WITHOUT ROWID;
CREATE INDEX agent_calls_by_task ON agent_calls (task_id);

CREATE TABLE task_endings (
  -- One notice that a background task has ended.
  task_id TEXT NOT NULL, -- As in agent_calls
  at TEXT NOT NULL, -- UTC
  tool_use_id TEXT NOT NULL, -- The call that started the task; empty in older clients
  status TEXT NOT NULL, -- ok, error or interrupted
  PRIMARY KEY (task_id, at, tool_use_id)
) WITHOUT ROWID;

CREATE TABLE agent_invocations (
  -- One run of a subagent.
  id BIGINT PRIMARY KEY,
  tool_use_id TEXT, -- The call that started it; a workflow's agents share one
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  at TEXT NOT NULL, -- Its start, UTC
  agent_type TEXT NOT NULL,
  description TEXT, -- Cut to 300 characters
  kind TEXT NOT NULL, -- foreground, background, resumed, workflow, internal (the client's own) or unlinked (call never seen)
  status TEXT NOT NULL, -- ok, error, denied, interrupted or pending
  duration_ms INTEGER, -- NULL while pending, and when denied
  cost_usd REAL DEFAULT 0, -- Of its own turns; NULL if none of them has a price
  turns INTEGER NOT NULL DEFAULT 0,
  unpriced_turns INTEGER NOT NULL DEFAULT 0,
  tool_calls INTEGER NOT NULL DEFAULT 0, -- Made by its own turns
  tool_successes INTEGER NOT NULL DEFAULT 0, -- Those that were ok
  tool_errors INTEGER NOT NULL DEFAULT 0, -- Those that ended in error
  model TEXT, -- Of its first turn
  effort TEXT, -- Of its first turn
  prompt_hash TEXT, -- Of the agent's own system prompt, where the client records it
  caller TEXT, -- The type of the agent that called it, or main
  parent_id INTEGER REFERENCES agent_invocations (id), -- The run that called it; NULL if the main thread did
  tool_call_id INTEGER REFERENCES tool_calls (id),
  thread_id INTEGER REFERENCES threads (id), -- NULL if its transcript was never seen
  place_id INTEGER NOT NULL REFERENCES places (id), -- Where it was called
  prompt_id INTEGER REFERENCES prompts (id) -- The prompt that led to it
);
CREATE INDEX agent_invocations_by_session ON agent_invocations (session_id);
CREATE INDEX agent_invocations_by_thread ON agent_invocations (thread_id);

CREATE TABLE compactions (
  -- One replacement of a thread's history by a summary.
  id BIGINT PRIMARY KEY,
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  place_id INTEGER NOT NULL REFERENCES places (id),
  at TEXT NOT NULL, -- Its end, UTC
  cause TEXT, -- auto or manual
  pre_tokens INTEGER, -- Context size before
  post_tokens INTEGER, -- Context size after, where recorded
  duration_ms INTEGER, -- Where recorded
  doubt INTEGER NOT NULL, -- As in turns
  parser_version INTEGER NOT NULL
);
CREATE INDEX compactions_by_thread ON compactions (thread_id);

CREATE TABLE api_failures (
  -- One failed attempt at an API request, usage-limit hits included.
  id BIGINT PRIMARY KEY,
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  place_id INTEGER NOT NULL REFERENCES places (id),
  at TEXT NOT NULL, -- UTC
  model TEXT, -- The one asked for, else the thread's latest
  error_class TEXT NOT NULL, -- Such as overloaded, rate_limit or usage_limit
  http_status INTEGER, -- Where recorded
  is_final INTEGER NOT NULL, -- 1 if the client gave up, 0 if it tried again
  retry_wait_ms INTEGER, -- The pause before the next attempt
  usage_limit TEXT, -- Which limit was hit: session, weekly, extra or unknown
  doubt INTEGER NOT NULL, -- As in turns
  parser_version INTEGER NOT NULL
);
CREATE INDEX api_failures_by_thread ON api_failures (thread_id);

CREATE TABLE hook_runs (
  -- One run of anybody's hook that the transcript records.
  id BIGINT PRIMARY KEY,
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  place_id INTEGER NOT NULL REFERENCES places (id),
  at TEXT NOT NULL, -- Its end, UTC
  event TEXT NOT NULL, -- Such as PreToolUse or Stop
  program TEXT NOT NULL, -- The hook's program; empty if unknown
  status TEXT, -- ok, error, denied (it blocked) or interrupted (it timed out); NULL if not recorded
  duration_ms INTEGER, -- Where recorded
  doubt INTEGER NOT NULL, -- As in turns
  parser_version INTEGER NOT NULL
);

CREATE TABLE client_totals (
  -- One running total that the client wrote on leaving a session.
  id INTEGER PRIMARY KEY,
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  place_id INTEGER NOT NULL REFERENCES places (id),
  started_at TEXT NOT NULL, -- When the total was zero, UTC; totals that share it form a chain
  at TEXT NOT NULL, -- Time of the last row before it, UTC
  resumed_at TEXT, -- Time of the earliest row after it, UTC
  origin_turn_id INTEGER, -- A turn of its file that, if another session owns it, shows a fork; 0 if the file opens with a copied summary
  total_usd REAL NOT NULL, -- By the client's own prices
  growth_usd REAL, -- Over the total it started from; NULL if that is unknown
  api_ms INTEGER, -- Running total
  tool_ms INTEGER -- Running total
);
CREATE INDEX client_totals_by_session ON client_totals (session_id);
CREATE INDEX client_totals_by_chain ON client_totals (started_at);

CREATE TABLE client_usage (
  -- One model's share of a running total.
  total_id INTEGER NOT NULL REFERENCES client_totals (id),
  model TEXT NOT NULL,
  region TEXT NOT NULL, -- As in turns
  input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL,
  cache_write_1h_tokens INTEGER NOT NULL,
  cache_read_tokens INTEGER NOT NULL,
  web_searches INTEGER NOT NULL,
  PRIMARY KEY (total_id, model)
) WITHOUT ROWID;

CREATE TABLE unlogged_spend (
  -- What a running total holds for one model beyond the turns it covers: titles, searches, side questions.
  total_id INTEGER NOT NULL REFERENCES client_totals (id),
  model TEXT NOT NULL,
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  place_id INTEGER NOT NULL REFERENCES places (id),
  prompt_id INTEGER REFERENCES prompts (id),
  at TEXT NOT NULL, -- Of the last turn before the total, UTC
  region TEXT NOT NULL, -- As in turns
  input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL,
  cache_write_1h_tokens INTEGER NOT NULL,
  cache_read_tokens INTEGER NOT NULL,
  web_searches INTEGER NOT NULL,
  cost_usd REAL, -- NULL if the model has no known price
  PRIMARY KEY (total_id, model)
) WITHOUT ROWID;
CREATE INDEX unlogged_spend_by_time ON unlogged_spend (at);

CREATE TABLE turn_totals (
  -- The turns of one thread, place, agent type and model in one quarter of an hour, added up.
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  at TEXT NOT NULL, -- Start of the quarter, UTC
  place_id INTEGER NOT NULL REFERENCES places (id),
  agent_type TEXT NOT NULL,
  model TEXT NOT NULL,
  turns INTEGER NOT NULL,
  cost_usd REAL,
  unpriced_turns INTEGER NOT NULL,
  undercounted_turns INTEGER NOT NULL, -- Turns whose final output count was never written
  input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  cache_write_5m_tokens INTEGER NOT NULL,
  cache_write_1h_tokens INTEGER NOT NULL,
  cache_read_tokens INTEGER NOT NULL,
  web_searches INTEGER NOT NULL,
  PRIMARY KEY (thread_id, at, place_id, agent_type, model)
) WITHOUT ROWID;
CREATE INDEX turn_totals_by_time ON turn_totals (at);

CREATE TABLE time_totals (
  -- What one session's wall time went to in one quarter of an hour. Each moment counts once.
  session_id TEXT NOT NULL REFERENCES sessions (session_id),
  at TEXT NOT NULL, -- Start of the quarter, UTC
  place_id INTEGER NOT NULL REFERENCES places (id), -- Where its first part of the quarter was spent
  api_ms INTEGER NOT NULL,
  permission_ms INTEGER NOT NULL,
  tool_ms INTEGER NOT NULL,
  overhead_ms INTEGER NOT NULL,
  user_ms INTEGER NOT NULL,
  idle_ms INTEGER NOT NULL,
  PRIMARY KEY (session_id, at)
) WITHOUT ROWID;

CREATE TABLE profiles (
  -- One stretch of a session that somebody chose to profile.
  id TEXT PRIMARY KEY, -- Eight hex digits
  session_id TEXT NOT NULL,
  name TEXT, -- As given
  started_at TEXT NOT NULL,
  stopped_at TEXT, -- UTC; NULL while it is open
  note TEXT, -- As given
  tags TEXT NOT NULL, -- JSON object
  cwd TEXT,
  model TEXT, -- The session's latest at the start
  git TEXT, -- JSON object: sha, branch and dirty at the start
  env TEXT NOT NULL -- JSON object: the few harmless settings that affect speed and cost
);
CREATE UNIQUE INDEX profiles_open ON profiles (session_id) WHERE stopped_at IS NULL;

CREATE TABLE profile_marks (
  -- One labelled moment in a profile.
  profile_id TEXT NOT NULL REFERENCES profiles (id), -- The profile
  at TEXT NOT NULL,
  label TEXT NOT NULL, -- As given
  PRIMARY KEY (profile_id, at, label)
) WITHOUT ROWID;

CREATE TABLE context_items (
  -- One thing that entered a thread's context, other than its own turns' output. Its text is not kept.
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  position INTEGER NOT NULL, -- Number of its record in the thread's file
  id INTEGER NOT NULL, -- Shared by the repeats of one record
  kind_code INTEGER NOT NULL, -- Stands for `kind`, in a tenth of the room
  kind TEXT GENERATED ALWAYS AS (CASE kind_code WHEN 0 THEN 'tool result' WHEN 1 THEN 'attachment' WHEN 2 THEN 'prompt' WHEN 3 THEN 'file read' WHEN 4 THEN 'preamble' WHEN 5 THEN 'agent result' WHEN 6 THEN 'skill' WHEN 7 THEN 'image' WHEN 8 THEN 'summary' WHEN 9 THEN 'output' WHEN 10 THEN 'tool definition' WHEN 11 THEN 'compaction' WHEN 12 THEN 'rewind' WHEN 13 THEN 'copied turn' END), -- A preamble is the system prompt and tools; output is a copied turn's; compaction, rewind and copied turn are marks
  name TEXT NOT NULL, -- The tool, agent type, path, skill, command or attachment type
  bytes INTEGER NOT NULL, -- As the transcript holds it; of a rewind, the position gone back to; of a copied turn, its context's tokens
  hash INTEGER NOT NULL, -- Of a file's text, or to find its rows in context_parts; else 0
  parser_version INTEGER NOT NULL,
  PRIMARY KEY (thread_id, position, id)
) WITHOUT ROWID;

CREATE TABLE context_parts (
  -- One named part of a context item, stored once however many threads load the item.
  item_hash INTEGER NOT NULL, -- context_items.hash
  ordinal INTEGER NOT NULL, -- Its place in the item
  kind TEXT NOT NULL, -- system prompt, tool definition, deferred tool, skill listing, agent listing, mcp instructions, claude.md, rule, path rule, memory or attachment (the text around the others)
  name TEXT NOT NULL, -- The tool, skill, agent type, server or path
  server TEXT NOT NULL, -- The MCP server that it comes from; else empty
  bytes INTEGER NOT NULL, -- 0 where the item withdraws the part
  prose_bytes INTEGER NOT NULL, -- The descriptions in a tool definition; the rest is schema
  share REAL NOT NULL, -- Of the item, from 0 to 1
  hash INTEGER NOT NULL, -- Of its content
  PRIMARY KEY (item_hash, ordinal)
) WITHOUT ROWID;

CREATE TABLE stretches (
  -- A thread from its start, or a compaction, to the next.
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  position INTEGER NOT NULL, -- Number of its first record; 0 for turns outside the conversation
  started_at TEXT NOT NULL, -- Its first turn, UTC
  ended_at TEXT NOT NULL, -- Its last turn, UTC
  PRIMARY KEY (thread_id, position)
) WITHOUT ROWID;

CREATE TABLE context_totals (
  -- What one source added to one stretch, and what that cost. Read it through context_sources.
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  position INTEGER NOT NULL, -- Of the stretch
  kind TEXT NOT NULL, -- As in context_items, or repeated read, thinking, fee or unattributed
  name TEXT NOT NULL, -- As in context_items
  hash INTEGER NOT NULL, -- Finds its rows in context_parts; 0 if it has none
  loads INTEGER NOT NULL, -- How often it entered
  entered_tokens INTEGER NOT NULL, -- What it brought in, or what was generated
  split_tokens INTEGER NOT NULL, -- Those that are a share, by size, of a measured growth
  estimated_tokens INTEGER NOT NULL, -- Those that are estimated
  turns INTEGER NOT NULL, -- The turns that it stayed for
  carried_tokens INTEGER NOT NULL, -- Its tokens in each of those turns, added up
  cost_usd REAL, -- At the rates that they paid; NULL if none has a price
  rebuild_usd REAL NOT NULL, -- The part of that which is the excess of cache rebuilds
  PRIMARY KEY (thread_id, position, kind, name, hash)
) WITHOUT ROWID;

CREATE TABLE rebuilds (
  -- One turn that paid again for what the cache should have held.
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  position INTEGER NOT NULL, -- Of the stretch
  turn_id INTEGER NOT NULL REFERENCES turns (id),
  cause TEXT NOT NULL, -- expiry, model switch, changed tools or system prompt, compaction or unexplained
  pause_ms INTEGER, -- Since the turn before; NULL after a compaction
  rebuilt_tokens INTEGER NOT NULL, -- Written again
  excess_usd REAL, -- What they cost, less the price of reading them
  PRIMARY KEY (thread_id, position, turn_id)
) WITHOUT ROWID;

CREATE TABLE price_periods (
  -- One model's list prices for a range of dates and prompt sizes, config.toml included. Rates are per million tokens.
  model TEXT NOT NULL,
  since TEXT NOT NULL, -- First day, UTC; empty if open
  before TEXT NOT NULL, -- First day no longer covered, UTC; 9999-12-31 if open
  min_tokens INTEGER NOT NULL, -- Smallest prompt covered
  input_usd REAL NOT NULL, -- Uncached input
  output_usd REAL NOT NULL, -- Output and thinking
  cache_write_5m_usd REAL NOT NULL, -- A five-minute cache write
  cache_write_1h_usd REAL NOT NULL, -- A one-hour cache write
  cache_read_usd REAL NOT NULL, -- A cache read
  web_search_usd REAL NOT NULL, -- Per search
  fast_factor REAL NOT NULL, -- Multiplies the rates in fast mode
  batch_factor REAL NOT NULL, -- On the batch tier
  us_factor REAL NOT NULL, -- With US-only inference
  regional_factor REAL NOT NULL, -- On a regional cloud endpoint
  gov_factor REAL NOT NULL, -- On Bedrock GovCloud
  window_tokens INTEGER, -- The largest context that the API accepts
  source TEXT NOT NULL, -- built-in or config
  PRIMARY KEY (model, min_tokens DESC, since)
) WITHOUT ROWID;

CREATE TABLE budgets (
  -- One spending limit from config.toml.
  project TEXT NOT NULL, -- A project's name or path; empty for all
  period TEXT NOT NULL, -- day, week or month
  limit_usd REAL NOT NULL, -- At list prices
  PRIMARY KEY (project, period)
);

CREATE TABLE limit_readings (
  -- One level of a subscription's usage limit that the status line was shown.
  root_id INTEGER NOT NULL REFERENCES roots (id),
  hours INTEGER NOT NULL, -- The window's length: 5 or 168
  resets_at TEXT NOT NULL, -- The window's end, UTC
  used_rate REAL NOT NULL, -- From 0 to 1
  at TEXT NOT NULL, -- First seen, UTC
  PRIMARY KEY (root_id, hours, resets_at, used_rate)
) WITHOUT ROWID;

CREATE TABLE files (
  -- How far one file on this machine has been read.
  id BIGINT PRIMARY KEY,
  path TEXT NOT NULL, -- Absolute; the file may be gone
  size_bytes INTEGER NOT NULL, -- When it was last read to its end; -1 in the middle of a read
  mtime_ns INTEGER NOT NULL, -- When it was last read
  parser_version INTEGER NOT NULL,
  thread_id INTEGER, -- The thread that it holds
  read_bytes INTEGER NOT NULL, -- The cursor
  fingerprint INTEGER NOT NULL, -- Of the bytes just before the cursor
  was_rewritten INTEGER NOT NULL, -- 1 if it ever changed other than by an append
  damaged_lines INTEGER NOT NULL, -- Junk, cut records and fields of the wrong type
  oversized_lines INTEGER NOT NULL, -- Skipped for their length
  unknown_rows TEXT, -- JSON object: row type to count
  state BLOB -- What the parser needs to go on
);

CREATE TABLE later_rows (
  -- A row after the first of a response whose id a gateway made up; exposes a copy that lacks the first row.
  id INTEGER PRIMARY KEY -- The id that a turn starting with this row would get
);

CREATE TABLE tombstones (
  -- One thing that was forgotten or excluded, and that neither ingest nor merge may store.
  id INTEGER PRIMARY KEY, -- The id of its row, or a hash of the session id, folder or remote
  until TEXT, -- For a folder or remote: what began there after this time is stored, UTC
  is_excluded INTEGER NOT NULL -- 1 if it lasts only while `exclude` in config.toml stays the same
);

CREATE TABLE settings (
  -- Notes that ccwatch keeps about the database itself.
  name TEXT PRIMARY KEY, -- What is noted
  value TEXT NOT NULL -- Mostly a checksum
) WITHOUT ROWID;
