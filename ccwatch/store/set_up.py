"""Updates the stored views, prices and names to match this version and config.toml."""

import sqlite3
from collections.abc import Sequence

from ccwatch.config import Config
from ccwatch.db import checksums, schema
from ccwatch.resources import PARSER_VERSION
from ccwatch.store import roots
from ccwatch.store.derive import stale, turns
from ccwatch.store.merge import insert

_BUDGET_COLUMNS = ("project", "period", "limit_usd")
_PRICE_COLUMNS = tuple(
    (
        "model since before min_tokens input_usd output_usd cache_write_5m_usd cache_write_1h_usd "
        "cache_read_usd web_search_usd fast_factor batch_factor us_factor regional_factor "
        "gov_factor window_tokens source"
    ).split()
)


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
        _replace(db, "budgets", _BUDGET_COLUMNS, config.budgets)
    if "views" in outdated:
        schema.recreate_views(db)
    if "prices" in outdated:
        from ccwatch.config.prices import periods

        _reprice(db, periods(config.prices))
    if "aliases" in outdated:
        stale.mark_projects(db)
    if "derived" in outdated:
        stale.mark_everything(db)
    for part, checksum in outdated.items():
        schema.save_setting(db, part, checksum)


def _replace(
    db: sqlite3.Connection, table: str, columns: tuple[str, ...], rows: Sequence[Sequence[object]]
) -> None:
    db.execute(f"DELETE FROM {table}")
    insert(db, table, columns, rows)


def _reprice(db: sqlite3.Connection, periods: Sequence[Sequence[object]]) -> None:
    """Store the prices, and price again only the models whose prices changed."""
    before = set(db.execute("SELECT * FROM price_periods"))
    _replace(db, "price_periods", _PRICE_COLUMNS, periods)
    models = {model for model, *_ in before ^ set(db.execute("SELECT * FROM price_periods"))}
    turns.reprice(db, models)
    stale.mark_models(db, models)
