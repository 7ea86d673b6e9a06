"""Reads the budget file. It takes the keys of claude-context-cost and ctxprofile, plus `buckets`."""

import re
import tomllib
from pathlib import Path
from typing import Annotated
from unicodedata import normalize

from msgspec import Meta, Struct

from ccwatch.errors import UsageError, did_you_mean
from ccwatch.utils import inputs

Positive = Annotated[int, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]

_MAX_BYTES = 1_000_000
_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_PIECE = re.compile(r"(?:\*\*/)+|\*+|.", re.DOTALL)


class Budget(Struct):
    """The limits in a budget file."""

    bytes_per_token: Annotated[float, Meta(ge=0.1, le=100)] | None = None
    startup: Positive | None = None
    limits: dict[str, int] = {}
    model: str | None = None
    max_input_tokens: Positive | None = None
    max_total_usd_cold: Dollars | None = None
    max_dead_tools: Count | None = None
    max_wasted_usd_cold: Dollars | None = None
    buckets: dict[str, int] = {}

    def given(self, *keys: str) -> list[str]:
        """Return those of `keys` that the file sets."""
        return [key for key in keys if getattr(self, key) not in (None, {})]


def read_budget(path: Path) -> Budget:
    """Read and validate a budget file."""
    try:
        values = tomllib.loads(inputs.read_text(path, _MAX_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not TOML: {error}") from error
    _refuse_unknown(f"{path}: unknown key", list(values), list(Budget.__struct_fields__))
    for table, kind in (("limits", Positive), ("buckets", Count)):
        for key, limit in inputs.checked(values.get(table, {}), dict, f"{path}: {table}").items():
            if isinstance(limit, dict):
                raise UsageError(f'{path}: put a pattern with a dot in quotes: "{key}.md" = ...')
            if key in Budget.__struct_fields__:
                raise UsageError(f"{path}: `{key}` must come before the line [{table}]")
            inputs.checked(limit, kind, f"{path}: the limit of {key!r}")
    budget = inputs.checked(values, Budget, path)
    if budget.buckets:
        from ccwatch.reports.context.allocation import BUCKETS

        _refuse_unknown(f"{path}: unknown bucket", list(budget.buckets), list(BUCKETS))
    return budget


def _refuse_unknown(message: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
            raise UsageError(f"{message} `{name}`.{hint}")


def matching(pattern: str, names: list[str]) -> list[str]:
    """Return the names that match a glob.

    Only `*`, `?` and `**` are special, because folder names such as `[id]` are common.
    """
    # macOS and Linux spell an accent in a file's name differently.
    pieces = _PIECE.findall(normalize("NFC", pattern).removeprefix("./"))
    parts = (_WILDCARDS.get(piece[:3], re.escape(piece)) for piece in pieces)
    glob = re.compile("".join(parts), re.DOTALL)
    return [name for name in names if glob.fullmatch(normalize("NFC", name))]
