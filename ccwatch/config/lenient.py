"""Reads config.toml around a mistake in its budgets or prices, which must not stop collection.

The tables are told apart by their lines, since the mistake may be one of syntax.
"""

import re
from pathlib import Path

from ccwatch.config import prices
from ccwatch.config.schema import PLAIN_KEYS, ConfigFile, parse
from ccwatch.errors import ConfigError, did_you_mean

_OPTIONAL = re.compile(r"[\s\[]*(budget|price)", re.IGNORECASE)
_FIRST_WORD = re.compile(r"[\s\"']*(\w+)")


def parse_leniently(text: str, path: Path) -> tuple[ConfigFile, dict[str, str]]:
    """Return what can be used, and the mistake in each of `budgets` and `prices` that cannot."""
    try:
        return _checked(text, path), {}
    except ConfigError:
        lines = _lines_by_part(text)
        # A misplaced or misspelt `exclude` must not be skipped with the table that it fell into.
        if any(part and _names_plain_key(line) for part, line in lines):
            raise

    def only(wanted: str | None) -> ConfigFile:
        kept = (line if part in (None, wanted) else "" for part, line in lines)
        return _checked("\n".join(kept), path)

    given, mistakes = only(None), {}
    for part, key in (("budgets", "budget"), ("prices", "prices")):
        try:
            setattr(given, key, getattr(only(part), key))
        except ConfigError as error:
            mistakes[part] = str(error)
    return given, mistakes


def _checked(text: str, path: Path) -> ConfigFile:
    given = parse(text, path)
    prices.check([entry.given() for entry in given.prices])
    return given


def _lines_by_part(text: str) -> list[tuple[str | None, str]]:
    lines: list[tuple[str | None, str]] = []
    part, is_in_table = None, False
    for line in text.split("\n"):
        is_header = line.lstrip().startswith("[")
        if is_header or not is_in_table:
            match = _OPTIONAL.match(line)
            part = f"{match[1].lower()}s" if match else None
        is_in_table |= is_header
        lines.append((part, line))
    return lines


def _names_plain_key(line: str) -> bool:
    word = _FIRST_WORD.match(line)
    return bool(word and did_you_mean(word[1].lower(), list(PLAIN_KEYS), 0.7))
