"""Combines the built-in prices and the user's into periods that do not overlap."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from itertools import pairwise
from typing import Any

from ccwatch import resources
from ccwatch.config import Config, as_list, price_table
from ccwatch.config.schema import parse
from ccwatch.errors import ConfigError
from ccwatch.utils.models import canonical

Entry = Mapping[str, Any]

_RATES = ("input", "output", "cache_write_5m", "cache_write_1h", "cache_read")
_LAST_DAY = "9999-12-30"
_DEFAULTS = {
    "web_search": 0.01,
    "fast_factor": 1,
    "batch_factor": 0.5,
    "us_factor": 1,
    "regional_factor": 1,
    "gov_factor": 1.2,
    "window_tokens": None,
    "source": "built-in",
}


def in_force(config: Config, models: Iterable[str]) -> list[tuple[object, ...]]:
    """Return the rows of price_periods, after the discount.

    Those of `models` that have no built-in or configured price take the fetched table's.
    """
    rows = periods(config.prices, config.discount)
    lacking = set(models).difference(model for model, *_ in rows)
    fetched = price_table.entries_for(config.fetched_prices, lacking)
    return rows + _all_periods(fetched, config.discount)


def periods(overrides: Sequence[Entry], discount: float = 0) -> list[tuple[object, ...]]:
    """Return the periods of the built-in prices with `overrides` applied."""
    path = resources.BUILT_IN_PRICES
    entries: list[Entry] = [entry.given() for entry in parse(path.read_text("utf-8"), path).prices]
    entries += [{**entry, "source": "config"} for entry in overrides]
    return _all_periods(entries, discount)


def _all_periods(entries: Sequence[Entry], discount: float) -> list[tuple[object, ...]]:
    by_model = defaultdict(list)
    for entry in entries:
        for model in as_list(entry["model"]):
            by_model[canonical(model)[0]].append(entry)
    return [period for model, own in by_model.items() for period in _periods(model, own, discount)]


def check(overrides: Sequence[Entry]) -> None:
    """Raise ConfigError if a model would lack a rate.

    The built-in prices are loaded only if an entry is incomplete and so depends on them.
    """
    if any("above_tokens" in entry or not entry.keys() >= set(_RATES) for entry in overrides):
        periods(overrides)


def _span(entry: Entry) -> tuple[date, date]:
    since = date.fromisoformat(entry.get("since", "0001-01-01"))
    last_day = date.fromisoformat(min(entry.get("until", _LAST_DAY), _LAST_DAY))
    return since, last_day + timedelta(days=1)


def _periods(model: str, entries: list[Entry], discount: float) -> Iterator[tuple[object, ...]]:
    """Yield one model's periods.

    A new period begins wherever an entry starts or ends. The entries that cover it apply in order.
    """
    for since, before in pairwise(sorted({day for entry in entries for day in _span(entry)})):
        tiers: dict[int, dict[str, Any]] = defaultdict(dict)
        for entry in entries:
            if _span(entry)[0] <= since < _span(entry)[1]:
                tiers[entry.get("above_tokens", -1) + 1].update(entry)
        prices: dict[str, Any] = dict(_DEFAULTS)
        for min_tokens in sorted(tiers):
            prices |= tiers[min_tokens]  # a higher tier inherits the rates that it does not set
            if missing := [rate for rate in _RATES if rate not in prices]:
                raise ConfigError(
                    f"config.toml: prices for {model} lack {', '.join(missing)}. "
                    "A model without a built-in price needs all five rates."
                )
            first_day = "" if since == date.min else str(since)
            paid = {
                rate: round(prices[rate] * (1 - discount), 12) for rate in (*_RATES, "web_search")
            }
            values = (paid.get(name, prices[name]) for name in (*_RATES, *_DEFAULTS))
            yield model, first_day, str(before), min_tokens, *values
