"""Checksums of what the database derives from, so that a reader can tell cheaply if it is behind."""

import sqlite3
import zlib
from pathlib import Path

from ccwatch import resources
from ccwatch.config import Config
from ccwatch.db import schema

REDACTED = "a hidden file "


def outdated(db: sqlite3.Connection, config: Config) -> dict[str, str]:
    """Return the parts that need redoing, each with the checksum to save afterwards."""
    sources = {
        "views": schema.views(),
        "prices": (
            resources.BUILT_IN_PRICES.read_bytes(),
            config.prices,
            config.discount,
            file_version(config.fetched_prices),
        ),
        "derived": resources.DERIVATION_VERSION,
        "aliases": (config.aliases, config.ticket),
        "budgets": config.budgets,
        "names": (config.machine, config.accounts, config.user),
        "exclude": config.exclude,
    }
    checksums = {part: str(zlib.crc32(ascii(source).encode())) for part, source in sources.items()}
    for part in ("prices" if part == "discount" else part for part in config.mistakes):
        if schema.setting(db, part) is not None:
            checksums.pop(part, None)  # keep what is stored until the mistake is fixed
    return {
        part: checksum
        for part, checksum in checksums.items()
        if schema.setting(db, part) != checksum
    }


def file_version(path: Path | None) -> tuple[int, int] | None:
    """Return a file's size and modification time, or None if it is missing."""
    try:
        status = path.stat() if path else None
    except OSError:
        return None
    return status and (status.st_size, status.st_mtime_ns)


def redacted_path(path: str) -> str:
    """Hash a path that may not be stored. The hash is enough to tell that the file was read."""
    return f"{REDACTED}{zlib.crc32(path.encode()):08x}"


def is_redacted(path: str) -> bool:
    """Whether a stored path came from `redacted_path`."""
    return path.startswith(REDACTED)
