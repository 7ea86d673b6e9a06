"""Updates the stored views, prices and names to match this version and config.toml."""

import sqlite3

from ccwatch.config import Config
from ccwatch.db import checksums, schema
from ccwatch.resources import PARSER_VERSION
from ccwatch.store import prices, roots
from ccwatch.store.derive import stale
from ccwatch.store.merge import insert

_BUDGET_COLUMNS = ("project", "period", "limit_usd")


def set_up(db: sqlite3.Connection, config: Config) -> None:
    """Redo each part whose checksum has changed."""
    if schema.setting(db, "machine") is None:
        schema.save_setting(db, "parser_version", str(PARSER_VERSION))
    outdated = checksums.outdated(db, config)
    if "names" in outdated:
        roots.rename(db, config)
    if "exclude" in outdated:  # what it no longer covers is read and merged again
        db.execute("DELETE FROM tombstones WHERE is_excluded")
        db.execute("DELETE FROM files WHERE path LIKE ? || '%'", [checksums.REDACTED])
        schema.save_setting(db, "merged_snapshots", "{}")
    if "budgets" in outdated:
        db.execute("DELETE FROM budgets")
        insert(db, "budgets", _BUDGET_COLUMNS, config.budgets)
    if "views" in outdated:
        schema.recreate_views(db)
    if "prices" in outdated:
        prices.save(db, config)
    if "aliases" in outdated:
        stale.mark_projects(db)
    if "derived" in outdated:
        stale.mark_everything(db)
    for part, checksum in outdated.items():
        schema.save_setting(db, part, checksum)
