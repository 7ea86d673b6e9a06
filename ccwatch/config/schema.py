"""The keys of config.toml and their types."""

import json
import os
import re
import tomllib
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from ccwatch.errors import ConfigError, did_you_mean

Rate = Annotated[float, Meta(ge=0, le=1_000_000)] | None
Limit = Annotated[float, Meta(gt=0, le=1e9)] | None
Tokens = Annotated[int, Meta(ge=0, le=10**12)]
Name = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]+$")]


class Section(Struct, forbid_unknown_fields=True):
    """A table of config.toml. Unknown keys are errors."""


class PriceEntry(Section):
    """One [[prices]] entry. Token rates are in dollars per million."""

    model: Name | list[Name]
    since: str | None = None
    until: str | None = None
    above_tokens: Tokens | None = None
    input: Rate = None
    output: Rate = None
    cache_write_5m: Rate = None
    cache_write_1h: Rate = None
    cache_read: Rate = None
    web_search: Rate = None
    fast_factor: Rate = None
    batch_factor: Rate = None
    us_factor: Rate = None
    regional_factor: Rate = None
    gov_factor: Rate = None
    window_tokens: Tokens | None = None

    def __post_init__(self) -> None:
        for name, day in (("since", self.since), ("until", self.until)):
            try:
                if day is not None and str(date.fromisoformat(day)) != day:
                    raise ValueError
            except ValueError:
                raise ValueError(f"`{name}` must be a date such as 2026-06-10, not {day}") from None
        if self.since and self.until and self.until < self.since:
            raise ValueError(f"`until` ({self.until}) is before `since` ({self.since})")

    def given(self) -> dict[str, Any]:
        """Return the keys that the entry sets."""
        fields = msgspec.structs.asdict(self)
        return {name: value for name, value in fields.items() if value is not None}


class Limits(Section):
    """Spending limits in dollars."""

    daily: Limit = None
    weekly: Limit = None
    monthly: Limit = None

    def given(self) -> list[tuple[str, float]]:
        """Return the period and dollars of each limit that is set."""
        limits = {"day": self.daily, "week": self.weekly, "month": self.monthly}
        return [(period, usd) for period, usd in limits.items() if usd is not None]


class Budget(Limits):
    """The [budget] table: overall limits, and limits by project."""

    projects: dict[Name, Limits] = field(default_factory=dict)


class ConfigFile(Section):
    """The whole of config.toml, as written."""

    roots: list[Name] = []
    exclude: list[Name] = []
    machine: Name | None = None
    sync_dir: Name | None = None
    pseudonym_key: Name | None = None
    accounts: dict[Name, Name] = {}
    aliases: dict[Name, Name | list[Name]] = {}
    prices: list[PriceEntry] = []
    budget: Budget = field(default_factory=Budget)

    def __post_init__(self) -> None:
        for glob in self.exclude:
            # It would match nothing, and what it was meant to keep out would be stored.
            if not re.match(r"[/*\\]|[A-Za-z]:", os.path.expanduser(glob)):
                raise ValueError(f"exclude: {glob} must start with /, ~/ or */")


TOP_LEVEL_KEYS = ("roots", "exclude", "machine", "sync_dir", "pseudonym_key")


def parse(text: str, path: Path) -> ConfigFile:
    """Parse and validate TOML text. `path` is only for error messages."""
    try:
        # Through JSON, so that a date means the same with and without quotes.
        values = json.loads(json.dumps(tomllib.loads(text), default=str))
        _reject_misplaced_keys(values, path)
        return msgspec.convert(values, ConfigFile)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: {error}") from error
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {_readable_error(str(error))}") from error


def _reject_misplaced_keys(values: dict[str, Any], path: Path) -> None:
    """Raise ConfigError if a top-level key is inside a table.

    That happens to a line added at the end of the file, and some tables accept any key.
    """
    for table, entries in values.items():
        for entry in entries if isinstance(entries, list) else [entries]:
            for name in TOP_LEVEL_KEYS if isinstance(entry, dict) else ():
                if name in entry:
                    raise ConfigError(
                        f"{path}: `{name}` stands under [{table}]. Move it above the first [table]."
                    )


def price_entry(values: dict[str, Any]) -> dict[str, Any]:
    """Validate a price entry that does not come from config.toml. Raises ValueError."""
    return msgspec.convert(values, PriceEntry, strict=False).given()


def _readable_error(message: str) -> str:
    problem, _, where = message.partition(" - at `$.")
    where = re.sub(r"\[(\d+)\]", lambda index: f" #{int(index[1]) + 1}", where.rstrip("`"))
    where = where.replace("[...]", "").replace(".", ", ")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        keys = [
            key for section in (ConfigFile, PriceEntry, Budget) for key in section.__struct_fields__
        ]
        problem = f"unknown key `{unknown[1]}`.{did_you_mean(unknown[1], keys)}"
    problem = problem.replace(" | null", "").replace("Object missing required field", "missing key")
    problem = re.sub(
        r"Expected `str` matching regex .*", "must be one line of text, not empty", problem
    )
    if where == "prices" and "array" in problem:
        problem = "write each entry under [[prices]], with its `model` as a key"
    return f"{where}: {problem}" if where else problem
