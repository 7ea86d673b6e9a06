"""Parses config.toml despite a mistake in its budgets or prices, so that collection continues.

The mistake may be a syntax error, so the file is split into tables line by line before parsing.
"""

import re
from pathlib import Path

from ccwatch.config import prices
from ccwatch.config.schema import TOP_LEVEL_KEYS, ConfigFile, parse
from ccwatch.errors import ConfigError, did_you_mean

_OPTIONAL = re.compile(r"[\s\[]*(budget|price)", re.IGNORECASE)
_FIRST_WORD = re.compile(r"[\s\"']*(\w+)")


def parse_leniently(text: str, path: Path) -> tuple[ConfigFile, dict[str, str]]:
    """Return the usable settings, and the error message for `budgets` or `prices` if invalid."""
    try:
        return _parse_and_check(text, path), {}
    except ConfigError:
        lines = _lines_by_part(text)
        # A misplaced or misspelt `exclude` must not be skipped with the table that it fell into.
        if any(part and _resembles_top_level_key(line) for part, line in lines):
            raise

    def only(wanted: str | None) -> ConfigFile:
        kept = (line if part in (None, wanted) else "" for part, line in lines)
        return _parse_and_check("\n".join(kept), path)

    given, mistakes = only(None), {}
    for part, key in (("budgets", "budget"), ("prices", "prices")):
        try:
            setattr(given, key, getattr(only(part), key))
        except ConfigError as error:
            mistakes[part] = str(error)
    return given, mistakes


def _parse_and_check(text: str, path: Path) -> ConfigFile:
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


def _resembles_top_level_key(line: str) -> bool:
    word = _FIRST_WORD.match(line)
    return bool(word and did_you_mean(word[1].lower(), list(TOP_LEVEL_KEYS), 0.7))
