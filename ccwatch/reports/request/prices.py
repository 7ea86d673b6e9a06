"""Prices a request with the same SQL as a stored turn, but without the user's database."""

import sqlite3
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import asdict

from ccwatch import config
from ccwatch.config import Home
from ccwatch.config.prices import in_force
from ccwatch.facts import Turn
from ccwatch.metrics.pricing import cost_sql, fee_sql, rate_sql

_COLUMNS = (
    "model since before min_tokens input_usd output_usd cache_write_5m_usd cache_write_1h_usd "
    "cache_read_usd web_search_usd fast_factor batch_factor us_factor regional_factor gov_factor "
    "window_tokens source"
).split()
_RATES = ", ".join(rate_sql("t", f"{name}_usd") for name in ("input", "cache_read", "output"))
_PRICED = f"""
SELECT {cost_sql("t")}, {fee_sql("t")}, {_RATES}
FROM (SELECT {", ".join(f":{name} AS {name}" for name in Turn.__struct_fields__)}) t"""


class Bill(NamedTuple):
    """A request's cost and its rates."""

    total_usd: float
    fee_usd: float
    #: Dollars for one token.
    input_rate: float
    read_rate: float
    output_rate: float


class Prices:
    """The prices in force: built-in, configured and fetched, after the discount."""

    def __init__(self, home: Home) -> None:
        self.config = home.config
        self._settings = config.load(home)
        self._periods: dict[str, list[tuple[object, ...]]] = {}

    def bill(self, turn: Turn) -> Bill | None:
        """Price a turn. Returns None if its model had no price at that time."""
        if turn.model not in self._periods:
            self._periods[turn.model] = in_force(self._settings, [turn.model])
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute(f"CREATE TABLE price_periods ({', '.join(_COLUMNS)})")
            marks = ", ".join("?" * len(_COLUMNS))
            db.executemany(
                f"INSERT INTO price_periods ({', '.join(_COLUMNS)}) VALUES ({marks})",
                self._periods[turn.model],
            )
            row = db.execute(_PRICED, asdict(turn)).fetchone()
        return None if row[0] is None else Bill(*row)
