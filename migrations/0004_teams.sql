-- Users and tickets.

ALTER TABLE roots ADD user TEXT /* Login name, or `user` in config.toml; NULL if merged from format 1 */;
ALTER TABLE places ADD ticket TEXT /* The part of the branch name that `ticket` in config.toml matches */;

CREATE TABLE session_users (
  -- The user that `ccwatch ingest --user` gave one session. It overrides the user of the session's root.
  session_id TEXT PRIMARY KEY REFERENCES sessions (session_id),
  user TEXT NOT NULL, -- As given
  at TEXT NOT NULL -- When it was given, UTC; in a merge the latest wins
) WITHOUT ROWID;
