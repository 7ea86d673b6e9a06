-- Which MCP servers, skills, agent types and tools earn their place in the context?
-- One row per extension, the never used first. `turns` counts the turns that carried its definition
-- (for a deferred tool, only its name), and is NULL where the client records none.
-- `project` is where most of those turns were.
WITH
  -- `item` keeps apart the listings that name one extension in the same turns.
  loaded AS MATERIALIZED (
    SELECT hash, name AS item, project, sum(turns) AS turns, sum(cost_usd) AS usd
    FROM (SELECT * FROM context_totals WHERE hash)
    CROSS JOIN thread_projects USING (thread_id)
    GROUP BY hash, name, project
  ),
  defined AS (
    SELECT
      item_hash AS hash, sum(share) AS share, iif(server = '', name, server) AS extension,
      CASE WHEN server != '' THEN 'mcp server' WHEN kind = 'skill listing' THEN 'skill'
        WHEN kind = 'agent listing' THEN 'agent type' ELSE 'tool' END AS type
    FROM context_parts
    WHERE item_hash IN (SELECT hash FROM loaded) AND bytes AND name != '' AND kind IN (
      'tool definition', 'deferred tool', 'mcp instructions', 'skill listing', 'agent listing')
    GROUP BY item_hash, type, extension
  ),
  definitions AS (
    SELECT
      type, extension, max(iif(place = 1, project, NULL)) AS project, count(*) AS projects,
      sum(turns) AS turns, sum(usd) AS usd
    FROM (
      SELECT
        type, extension, project, max(turns) AS turns, sum(usd) AS usd,
        row_number() OVER (PARTITION BY type, extension ORDER BY max(turns) DESC, project) AS place
      FROM (
        SELECT type, extension, project, sum(turns) AS turns, sum(usd * share) AS usd
        FROM loaded JOIN defined USING (hash) GROUP BY type, extension, project, item
      )
      GROUP BY type, extension, project
    )
    GROUP BY type, extension
  ),
  results AS (
    SELECT
      CASE WHEN name GLOB 'mcp__*' THEN 'mcp server' WHEN kind = 'skill' THEN 'skill'
        WHEN kind = 'agent result' THEN 'agent type' ELSE 'tool' END AS type,
      CASE WHEN name GLOB 'mcp__*' THEN substr(name, 6, instr(substr(name, 6) || '__', '__') - 1)
        WHEN kind IN ('file read', 'repeated read', 'image') THEN 'Read' ELSE name END AS extension,
      kind = 'tool definition' AS is_definition, usd
    FROM (
      SELECT kind, name, sum(cost_usd) AS usd FROM context_totals
      WHERE kind IN (
          'tool result', 'file read', 'repeated read', 'agent result', 'skill', 'image', 'tool definition')
        AND name NOT IN ('pasted', 'unknown')
      GROUP BY name, kind
    )
  ),
  called AS MATERIALIZED (
    SELECT
      tool, iif(tool = 'Skill' OR bucket = 'mcp', program, '') AS program, count(*) AS calls,
      sum(status = 'error') AS errors, max(at) AS at
    FROM tool_calls GROUP BY 1, 2
  ),
  uses (type, extension, calls, errors, at) AS (
    SELECT 'tool', tool, calls, errors, at FROM called WHERE tool NOT GLOB 'mcp__*'
    UNION ALL
    SELECT iif(tool = 'Skill', 'skill', 'mcp server'), program, calls, errors, at
    FROM called WHERE program != ''
    UNION ALL
    SELECT
      iif(command GLOB 'mcp__*', 'mcp server', 'skill'),
      iif(command GLOB 'mcp__*', substr(command, 6, instr(substr(command, 6) || '__', '__') - 1), command),
      count(*), 0, max(at)
    FROM prompts
    WHERE command IS NOT NULL AND (command GLOB 'mcp__*' OR command IN (
      SELECT extension FROM defined WHERE type = 'skill'
      UNION ALL SELECT extension FROM results WHERE type = 'skill'))
    GROUP BY command
    UNION ALL
    SELECT 'agent type', agent_type, count(*), sum(status = 'error'), max(at)
    FROM agent_invocations WHERE kind != 'internal' AND agent_type != 'unknown' GROUP BY agent_type
  )
SELECT
  type AS kind, extension AS name, sum(calls) AS calls, sum(errors) AS errors, max(at) AS last_used_at,
  sum(definition_usd) AS definition_usd, sum(results_usd) AS results_usd,
  sum(coalesce(definition_usd, results_usd)) AS cost_usd,
  sum(turns) AS turns, sum(projects) AS projects, max(project) AS project
FROM (
  SELECT
    type, extension, 0 AS calls, 0 AS errors, NULL AS at, usd AS definition_usd, NULL AS results_usd,
    turns, projects, project
  FROM definitions
  UNION ALL
  SELECT
    type, extension, 0, 0, NULL, iif(is_definition, usd, NULL), iif(is_definition, NULL, usd),
    NULL, NULL, NULL
  FROM results
  UNION ALL
  SELECT type, extension, calls, errors, at, NULL, NULL, NULL, NULL, NULL FROM uses
)
GROUP BY type, extension
ORDER BY sum(calls) > 0, cost_usd DESC, 1, 2
