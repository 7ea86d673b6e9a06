-- Format 1 stored some text that a person typed, and some secrets. store/old_text.py also runs the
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
INSERT OR REPLACE INTO settings SELECT 'old_text_in', 'reports snapshot database backups'
WHERE EXISTS (SELECT 1 FROM settings WHERE name = 'machine');
