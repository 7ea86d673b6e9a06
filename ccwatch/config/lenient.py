"""Parses config.toml despite a mistake in a part that ingest can do without.

The mistake may be a syntax error, so the file is split into parts line by line before parsing.
"""

import re
from pathlib import Path

from ccwatch.config import prices
from ccwatch.config.schema import TOP_LEVEL_KEYS, ConfigFile, is_path, misplaced, parse
from ccwatch.errors import ConfigError, did_you_mean

#: The parts that may have a mistake, and the key of each in the file.
_TABLES = {"budgets": "budget", "prices": "prices", "alerts": "alerts"}
_VALUES = {key: key for key in ("ticket", "discount", "plan_usd")}

_OPTIONAL_TABLE = re.compile(r"[\s\[]*(budget|price|alert)", re.IGNORECASE)
_OPTIONAL_VALUE = re.compile(rf"\s*({'|'.join(_VALUES)})(?![\w-])[\s=]*[\"']?(.*)")
_FIRST_WORD = re.compile(r"[\s\"']*(\w+)")
#: A line, or several if a string spans them, as an alert's `command` may.
_LINE = re.compile(r"""(?:(\"{3}|'{3})[\s\S]*?\1|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#.*|.)*\n?""")


def parse_leniently(text: str, path: Path) -> tuple[ConfigFile, dict[str, str]]:
    """Return the usable settings, and the error message for each optional part that is invalid."""
    try:
        return _parse_and_check(text, path), {}
    except ConfigError:
        lines, mistakes = _lines_by_part(text, path)
        # A misplaced or misspelt `exclude` must not be skipped with the table that it fell into.
        if any(part and _resembles_top_level_key(line) for part, line in lines):
            raise

    def only(wanted: str | None) -> ConfigFile:
        kept = (line if part in (None, wanted) else "\n" * line.count("\n") for part, line in lines)
        return _parse_and_check("".join(kept), path)

    given = only(None)
    for part, key in (_TABLES | _VALUES).items():
        try:
            if part not in mistakes:
                setattr(given, key, getattr(only(part), key))
        except ConfigError as error:
            mistakes[part] = str(error)
    return given, mistakes


def _parse_and_check(text: str, path: Path) -> ConfigFile:
    given = parse(text, path)
    prices.check([entry.given() for entry in given.prices])
    return given


def _lines_by_part(text: str, path: Path) -> tuple[list[tuple[str | None, str]], dict[str, str]]:
    """Return each line with its optional part, and messages for values that are under a table."""
    lines: list[tuple[str | None, str]] = []
    mistakes = {}
    part, table = None, None
    for line in (match[0] for match in _LINE.finditer(text)):
        is_header = line.lstrip().startswith("[")
        if is_header:
            table = line.partition("]")[0].strip("[ \t")
        if is_header or table is None:
            match = _OPTIONAL_TABLE.match(line)
            part = f"{match[1].lower()}s" if match else None
        value = _OPTIONAL_VALUE.match(line)
        if value and table is not None:
            if is_path(value[2].lstrip("[\"' ")) or value[2].startswith("{"):
                value = None  # an alias, an account or a project's budget of that name
            else:
                mistakes[value[1]] = misplaced(value[1], table, path)
        lines.append((value[1] if value else part, line))
    return lines, mistakes


def _resembles_top_level_key(line: str) -> bool:
    word = _FIRST_WORD.match(line)
    return bool(word and did_you_mean(word[1].lower(), list(TOP_LEVEL_KEYS), 0.7))
