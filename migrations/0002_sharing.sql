-- Made again rather than altered, which would lose the new column's comment.
CREATE TEMP TABLE unnamed_roots AS SELECT * FROM roots;
DROP TABLE roots;
CREATE TABLE roots (
  -- One Claude Code config folder on one machine.
  id INTEGER PRIMARY KEY,
  machine TEXT NOT NULL, -- Host name, or `machine` in config.toml
  path TEXT NOT NULL, -- The folder that holds projects/
  account TEXT NOT NULL, -- Its name under [accounts] in config.toml, else the path
  is_watched INTEGER NOT NULL DEFAULT 0, -- 1 if every catch-up here reads it
  renamed_at TEXT -- When its machine or account last got another name, UTC; in a merge the latest wins
);
INSERT INTO roots SELECT *, NULL FROM unnamed_roots;
DROP TABLE unnamed_roots;

CREATE TABLE tombstones (
  -- One thing that was forgotten or excluded, and that neither ingest nor merge may store.
  id INTEGER PRIMARY KEY, -- The id of its row, or a hash of the session id, folder or remote
  until TEXT, -- For a folder or remote: what began there after this time is stored, UTC
  is_excluded INTEGER NOT NULL -- 1 if it lasts only while `exclude` in config.toml stays the same
);
