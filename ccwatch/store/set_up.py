"""Brings views, prices and names in line with this version and with config.toml."""

import sqlite3
from collections.abc import Sequence

from ccwatch.config import Config
from ccwatch.db import checksums, schema
from ccwatch.resources import PARSER_VERSION
from ccwatch.store import roots
from ccwatch.store.derive import stale, turns


def set_up(db: sqlite3.Connection, config: Config) -> None:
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
        _replace(db, "budgets", config.budgets)
    if "views" in outdated:
        schema.recreate_views(db)
    if "prices" in outdated:
        from ccwatch.config.prices import periods

        _reprice(db, periods(config.prices))
    if "aliases" in outdated:
        stale.mark_projects(db)
    if "derived" in outdated:
        stale.mark_everything(db)
    for part, stamp in outdated.items():
        schema.save_setting(db, part, stamp)


def _replace(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[object]]) -> None:
    db.execute(f"DELETE FROM {table}")
    if rows:
        db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


def _reprice(db: sqlite3.Connection, periods: Sequence[Sequence[object]]) -> None:
    """Most new versions only add a model, which changes nothing that is stored."""
    before = set(db.execute("SELECT * FROM price_periods"))
    _replace(db, "price_periods", periods)
    models = {model for model, *_ in before ^ set(db.execute("SELECT * FROM price_periods"))}
    turns.reprice(db, models)
    stale.mark_models(db, models)
