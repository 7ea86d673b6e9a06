"""Translates a saved query for an engine that reads an export, and sets that engine up for it."""

import glob
import re
from contextlib import closing

import sqlglot
from sqlglot import exp

from ccwatch import resources
from ccwatch.config import Home, real_path
from ccwatch.db import reader, schema
from ccwatch.db.failures import translate_errors
from ccwatch.errors import UsageError
from ccwatch.query import times
from ccwatch.query.saved import SavedQuery

#: The queries that are tested on every engine. Others might run but give different results.
PORTABLE = (
    "agent-errors agent-latency cost-by-cwd cost-by-model cost-by-project cost-by-session "
    "daily-cost weekly-cost"
).split()

# Type inference is off in both engines: it would read a machine named 007 as the number 7.
_OPENING = {"spark": ["SET spark.sql.sources.partitionColumnTypeInference.enabled = false"]}
_SOURCES = {
    "duckdb": "AS SELECT * FROM read_parquet({}, hive_partitioning = true, "
    "hive_types_autocast = false, union_by_name = true)",
    "spark": "USING parquet OPTIONS (path {}, mergeSchema 'true')",
}
_LOCAL_DATES = {
    "'localtime'": "CAST(CAST(:at AS DATE) AS TEXT)",
    "'localtime', '-6 days', 'weekday 1'": "CAST(CAST(date_trunc('week', :at) AS DATE) AS TEXT)",
}


def located(home: Home, tree: str | None) -> str:
    """Return the export's path or URL: `tree`, else the last export, else ./ccwatch-export."""
    if tree is None and home.database.exists():
        with translate_errors(home.database, "read"), closing(reader.connect(home.database)) as db:
            tree = schema.setting(db, "export") if schema.is_current(db, home.database) else None
    return tree if tree and "://" in tree else real_path(tree or "ccwatch-export")


def translate(query: SavedQuery, dialect: str, tree: str, tz: str | None = None) -> list[str]:
    """Return the statements to run, with the query last. `tree` is the export's path or URL."""
    if not (query.is_built_in and query.name in PORTABLE):
        raise UsageError(f"{query.name} runs on SQLite only. For {dialect}: {', '.join(PORTABLE)}")
    statements = [*_OPENING.get(dialect, ())]
    if tz:
        with times.in_zone(tz):
            statements.append(f"SET TIME ZONE {exp.Literal.string(tz).sql(dialect)}")
    for name in map(schema.view_name, sorted(resources.SQL.glob("export/*.sql"))):
        path = exp.Literal.string(_files(f"{tree.rstrip('/')}/{name}", dialect)).sql(dialect)
        source = _SOURCES[dialect].format(path)
        statements.append(f"CREATE OR REPLACE TEMPORARY VIEW exported_{name} {source}")
    set_up = (resources.SQL / "cluster" / "set-up.sql").read_text(encoding="utf-8")
    statements += sqlglot.transpile(set_up, "duckdb", dialect, pretty=True, comments=False)
    select = sqlglot.parse_one(query.sql(), "sqlite")
    for node in reversed([*select.walk()]):
        node.replace(_portable(node))
    return [*statements, select.sql(dialect, pretty=True)]


def _files(folder: str, dialect: str) -> str:
    """Return the pattern for a folder. Both engines treat paths as globs, so it is escaped."""
    if dialect == "spark":
        return re.sub(r"[][{}*?\\]", r"\\\g<0>", folder)
    return f"{glob.escape(folder)}/*/*/*.parquet"


def _portable(node: exp.Expr) -> exp.Expr:
    """Rewrite SQL that sqlglot leaves alone but that means something else outside SQLite."""
    if isinstance(node, exp.Anonymous) and node.name.lower() == "total":
        return exp.func("coalesce", exp.Sum(this=node.expressions[0].copy()), "0")
    if isinstance(node, exp.Literal) and node.is_number and not node.is_int:
        return exp.cast(node.copy(), "DOUBLE")  # else a decimal, whose average has five digits
    if isinstance(node, exp.Join) and node.args.get("using"):
        node.set("kind", None)  # CROSS only tells SQLite's planner the order
    if isinstance(node, exp.Identifier) and node.name == "at":
        node.set("quoted", True)
    if isinstance(node, exp.Anonymous) and node.name.lower() == "date":
        modifiers = ", ".join(part.sql() for part in node.expressions[1:])
        template = sqlglot.parse_one(_LOCAL_DATES[modifiers], "postgres")
        return exp.replace_placeholders(template, at=node.expressions[0])
    return node
