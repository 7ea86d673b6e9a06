-- A table is made anew where a generated column changes. Without this setting, the renaming would
-- rewrite the views and references that name the table.
PRAGMA legacy_alter_table = ON;

ALTER TABLE context_items RENAME TO old_context_items;
CREATE TABLE context_items (
  -- One thing that entered a thread's context, other than its own turns' output. Its text is not kept.
  thread_id INTEGER NOT NULL REFERENCES threads (id),
  position INTEGER NOT NULL, -- Number of its record in the thread's file
  id INTEGER NOT NULL, -- Shared by the repeats of one record
  kind_code INTEGER NOT NULL, -- Stands for `kind`, in a tenth of the room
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

PRAGMA legacy_alter_table = OFF;
