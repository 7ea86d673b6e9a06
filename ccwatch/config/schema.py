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

from ccwatch.config import DEFAULT_TICKET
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


class AlertsTable(Section):
    """The [alerts] table. Its keys are those of `config.Alerts`."""

    session_usd: Limit = None
    hourly_usd: Limit = None
    budget_rate: float | str | None = None
    limit_rate: float | str | None = None
    waiting_minutes: Limit = None
    stop_session_usd: Limit = None
    command: Annotated[str, Meta(min_length=1)] | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 10

    def __post_init__(self) -> None:
        for name in ("budget_rate", "limit_rate"):
            if (value := getattr(self, name)) is not None:
                setattr(self, name, _share(name, value))
            if getattr(self, name) == 0:
                raise ValueError(f"`{name}` must be above 0. To turn the alert off, remove it.")


class ConfigFile(Section):
    """The whole of config.toml, as written."""

    roots: list[Name] = []
    exclude: list[Name] = []
    machine: Name | None = None
    user: Name | None = None
    ticket: Name = DEFAULT_TICKET
    discount: float | str = 0.0
    plan_usd: Limit = None
    sync_dir: Name | None = None
    pseudonym_key: Name | None = None
    accounts: dict[Name, Name] = {}
    aliases: dict[Name, Name | list[Name]] = {}
    prices: list[PriceEntry] = []
    budget: Budget = field(default_factory=Budget)
    alerts: AlertsTable | None = None

    def __post_init__(self) -> None:
        self.discount = _share("discount", self.discount)
        try:
            re.compile(self.ticket)
        except (re.error, OverflowError) as error:
            raise ValueError(f"`ticket` is not a valid regular expression: {error}") from None
        for glob in self.exclude:
            # It would match nothing, and what it was meant to keep out would be stored.
            if not re.match(r"[/*\\]|[A-Za-z]:", os.path.expanduser(glob)):
                raise ValueError(f"exclude: {glob} must start with /, ~/ or */")


TOP_LEVEL_KEYS = ("roots", "exclude", "machine", "sync_dir", "pseudonym_key")
#: Top-level keys that could also be the name of an alias or an account.
AMBIGUOUS_KEYS = ("user", "ticket", "discount", "plan_usd")


def _share(name: str, value: float | str) -> float:
    """Return 0.2 for 0.2 or "20%". Raises ValueError for anything outside 0 to 1."""
    try:
        is_percent = isinstance(value, str) and value.endswith("%")
        share = float(str(value)[:-1]) / 100 if is_percent else float(value)
        if 0 <= share <= 1:
            return share
    except ValueError:
        pass
    raise ValueError(f'`{name}` must be a share from 0 to 1, such as 0.2 or "20%", not {value!r}')


def is_path(value: object) -> bool:
    """Whether a value under [aliases] or [accounts] is clearly a path or a list of globs."""
    return isinstance(value, list) or str(value).startswith(("/", "~", "*", "./", "../"))


def misplaced(name: str, table: str, path: Path) -> str:
    """Return the error message for a top-level key that is inside a table."""
    return f"{path}: `{name}` is under [{table}]. Move it above the first [table]."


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
            for name, value in entry.items() if isinstance(entry, dict) else ():
                if name in TOP_LEVEL_KEYS or (name in AMBIGUOUS_KEYS and not is_path(value)):
                    raise ConfigError(misplaced(name, table, path))


def price_entry(values: dict[str, Any]) -> dict[str, Any]:
    """Validate a price entry that does not come from config.toml. Raises ValueError."""
    return msgspec.convert(values, PriceEntry, strict=False).given()


def _readable_error(message: str) -> str:
    problem, _, where = message.partition(" - at `$.")
    where = re.sub(r"\[(\d+)\]", lambda index: f" #{int(index[1]) + 1}", where.rstrip("`"))
    where = where.replace("[...]", "").replace(".", ", ")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        sections = (ConfigFile, PriceEntry, Budget, AlertsTable)
        keys = [key for section in sections for key in section.__struct_fields__]
        problem = f"unknown key `{unknown[1]}`.{did_you_mean(unknown[1], keys)}"
    problem = problem.replace(" | null", "").replace("Object missing required field", "missing key")
    problem = re.sub(
        r"Expected `str` matching regex .*", "must be one line of text, not empty", problem
    )
    if where == "prices" and "array" in problem:
        problem = "write each entry under [[prices]], with its `model` as a key"
    return f"{where}: {problem}" if where else problem
