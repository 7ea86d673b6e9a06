"""Stores the prices in force, and prices history again when they change."""

import sqlite3
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ccwatch.config import Config
from ccwatch.db import checksums
from ccwatch.errors import ConfigError
from ccwatch.store.derive import stale, turns
from ccwatch.store.merge import insert

_COLUMNS = tuple(
    (
        "model since before min_tokens input_usd output_usd cache_write_5m_usd cache_write_1h_usd "
        "cache_read_usd web_search_usd fast_factor batch_factor us_factor regional_factor "
        "gov_factor window_tokens source"
    ).split()
)
_ALL_MODELS = "SELECT model FROM turn_totals UNION SELECT model FROM client_usage"
_NEW_MODELS = """
SELECT model FROM stale_quarters CROSS JOIN turn_totals USING (thread_id, at)
UNION SELECT model FROM stale_sessions CROSS JOIN client_totals t USING (session_id)
    CROSS JOIN client_usage ON total_id = t.id
EXCEPT SELECT model FROM price_periods"""


def save(db: sqlite3.Connection, config: Config) -> None:
    """Store the prices, and price again only the models whose prices changed."""
    from ccwatch.config import prices

    models = [model for (model,) in db.execute(_ALL_MODELS)] if config.fetched_prices else []
    try:
        periods = prices.in_force(config, models)
    except ConfigError:  # a damaged prices.json leaves its models unpriced, and ingest goes on
        periods = prices.in_force(config, [])
    before = {row[:-1] for row in db.execute("SELECT * FROM price_periods")}
    db.execute("DELETE FROM price_periods")
    insert(db, "price_periods", _COLUMNS, periods)
    after = {row[:-1] for row in db.execute("SELECT * FROM price_periods")}
    changed = {model for model, *_ in before ^ after}
    turns.reprice(db, changed)
    stale.mark_models(db, changed)


def add_new_models(db: sqlite3.Connection, config: Config) -> None:
    """Price the models that this transaction saw first, if the fetched table has them."""
    version = checksums.file_version(config.fetched_prices)
    if version and not config.mistakes.keys() & {"prices", "discount"}:
        models = frozenset(model for (model,) in db.execute(_NEW_MODELS))
        if models and _has_any(config.fetched_prices, version, models):
            save(db, config)


@lru_cache(maxsize=64)
def _has_any(path: Path, _version: object, models: frozenset[str]) -> bool:
    from ccwatch.config import price_table

    with suppress(ConfigError):
        return bool(price_table.entries_for(path, models))
    return False
