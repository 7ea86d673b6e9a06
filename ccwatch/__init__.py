"""See where your time and money go in Claude Code."""

from typing import TYPE_CHECKING

from ccwatch.errors import CcwatchError, ConfigError, DatabaseError, UsageError

if TYPE_CHECKING:
    from ccwatch.api import Filters, History, Result, Summary

__all__ = [
    "CcwatchError",
    "ConfigError",
    "DatabaseError",
    "Filters",
    "History",
    "Result",
    "Summary",
    "UsageError",
]


def __getattr__(name: str) -> object:
    """Import the API on first use, so that workers and small commands start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ccwatch import api

    return getattr(api, name)
