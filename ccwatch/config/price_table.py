"""Reads LiteLLM's public price table, and keeps its rates in prices.json in the data folder."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ccwatch.config.schema import price_entry
from ccwatch.errors import CcwatchError, ConfigError
from ccwatch.utils import atomic
from ccwatch.utils.models import canonical

Entry = dict[str, Any]

_MAX_BYTES = 50 * 1024 * 1024
_TIMEOUT_SECONDS = 30
#: The providers that make their own models, in order of preference. The others resell them.
_MAKERS = (
    "anthropic openai gemini deepseek moonshot zai minimax xai mistral meta dashscope"
).split()
_RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_write_5m": "cache_creation_input_token_cost",
    "cache_write_1h": "cache_creation_input_token_cost_above_1hr",
    "cache_read": "cache_read_input_token_cost",
}
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


class _Stored(msgspec.Struct):
    """The contents of prices.json."""

    source: str
    fetched_on: str
    #: Each model's entries, decoded only when needed: the daemon reads this file too.
    models: dict[str, msgspec.Raw]


def update(path: Path, source: str, today: str) -> int:
    """Replace the file at `path` with the table at a URL or path. Returns the number of models.

    Raises CcwatchError, and changes nothing, unless the whole table arrives and has prices.
    """
    from http.client import HTTPException
    from urllib.error import HTTPError

    # A mirror's address can hold a password or a token.
    shown = re.sub(r"(?<=://)[^/]*@|\?.*", "", source) if "://" in source else source
    try:
        models = _convert(json.loads(_read(source)))
    except (OSError, HTTPException, ValueError, RecursionError) as error:
        if isinstance(error, HTTPError):
            error.close()
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
            reason = "it is incomplete, or not JSON"
        raise CcwatchError(f"cannot use {shown}: {reason}. No price has changed.") from error
    with atomic.replacing(path) as draft:
        draft.write_text(json.dumps({"source": shown, "fetched_on": today, "models": models}))
    return len(models)


def entries_for(path: Path | None, models: Iterable[str]) -> list[Entry]:
    """Return the stored price entries of those models that the table has."""
    if not (path and (models := sorted(models)) and path.exists()):
        return []
    try:
        table = msgspec.json.decode(path.read_bytes(), type=_Stored)
        source = f"{table.source} ({table.fetched_on})"
        return [
            price_entry({**entry, "model": model}) | {"source": source}
            for model in models
            if (name := next(filter(table.models.__contains__, _spellings(model)), None))
            for entry in msgspec.json.decode(table.models[name], type=list[Entry])
        ]
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise ConfigError(f"{path} is damaged. Replace it: ccwatch prices update") from error


def _spellings(model: str) -> Iterator[str]:
    """Yield a model's id, then the same without a gateway's prefix, then without a date.

    A variant such as `:free` is kept, because it has other prices.
    """
    name = model.lower().removesuffix("[1m]")
    last = name.rpartition("/")[2]
    yield from (name, last, re.sub(r"-20\d\d-?\d\d-?\d\d$", "", last))


def _read(source: str) -> bytes:
    if not source.startswith(("http://", "https://")):
        return Path(source).read_bytes()
    from urllib.request import urlopen

    with urlopen(source, timeout=_TIMEOUT_SECONDS) as response:
        body: bytes = response.read(_MAX_BYTES + 1)
        if len(body) > _MAX_BYTES:
            raise ValueError("it is too large for a price table")
        if response.length:
            raise ValueError("the download is incomplete")
    return body


def _convert(table: object) -> dict[str, list[Entry]]:
    """Return the entries by lower-case id. A bare id gets its maker's price, not a reseller's."""
    models: dict[str, list[Entry]] = {}
    by_maker = []
    for key, row in table.items() if isinstance(table, dict) else ():
        try:
            entries = _entries(row)
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
            continue  # not a chat model, or without usable rates
        if row.get("litellm_provider") in _MAKERS:
            by_maker.append((_MAKERS.index(row["litellm_provider"]), "/" in key, key, entries))
        models[key.lower()] = entries
    for *_, key, entries in sorted(by_maker, reverse=True):
        models[canonical(key.split("/", 1)[-1])[0].lower()] = entries
    if not models:
        raise ValueError("it has no prices in the format of LiteLLM's table")
    return models


def _entries(row: Any) -> list[Entry]:
    """Convert one model to [[prices]] entries: the base rates, then each long-prompt tier."""
    if row.get("mode", "chat") not in ("chat", "responses"):
        raise ValueError
    if "tiered_pricing" in row:
        tiers = {int(tier["range"][0]): tier for tier in row["tiered_pricing"]}
    else:
        tiers = {0: row}
        for match in filter(None, map(_TIER.fullmatch, row)):
            higher = {key.removesuffix(match[1]): row[key] for key in row if key.endswith(match[1])}
            tiers[int(match[2]) * 1000] = row | higher
    entries = [_rates(tiers.pop(0))]
    entries += [_rates(tier) | {"above_tokens": size} for size, tier in sorted(tiers.items())]
    if not (entries[0]["input"] or entries[0]["output"]):
        raise ValueError  # the table also writes 0 for a price that it does not know
    factors = row.get("provider_specific_entry") or {}
    extras = {
        "fast_factor": factors.get("fast"),
        "us_factor": factors.get("us"),
        "regional_factor": factors.get("us"),
        "window_tokens": row.get("max_input_tokens"),
    }
    entries[0] |= {name: value for name, value in extras.items() if value}
    for entry in entries:
        price_entry({**entry, "model": "any"})
    return entries


def _rates(row: Any) -> Entry:
    """Return the five rates per million tokens. Without a cache rate, a token costs as input does."""
    rates = {
        name: round(row[key] * 1e6, 9) for name, key in _RATES.items() if row.get(key) is not None
    }
    # A write rate of 0 means that writing costs nothing extra.
    write = rates.get("cache_write_5m") or rates["input"]
    return {
        "input": rates["input"],
        "output": rates["output"],
        "cache_write_5m": write,
        "cache_write_1h": max(rates.get("cache_write_1h", 0), write),
        "cache_read": rates.get("cache_read", rates["input"]),
    }
