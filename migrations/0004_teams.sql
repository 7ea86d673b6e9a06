-- Users and tickets.

ALTER TABLE roots ADD user TEXT /* Login name, or `user` in config.toml; NULL if merged from format 1 */;
ALTER TABLE places ADD ticket TEXT /* The part of the branch name that `ticket` in config.toml matches */;

CREATE TABLE session_users (
  -- The user that `ccwatch ingest --user` gave one session. It overrides the user of the session's root.
  session_id TEXT PRIMARY KEY REFERENCES sessions (session_id),
  user TEXT NOT NULL, -- As given
  at TEXT NOT NULL -- When it was given, UTC; in a merge the latest wins
) WITHOUT ROWID;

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
DELETE FROM settings WHERE name = 'derived';
