"""Records why collection fails, since nobody sees the errors of a hook or a service.

Each record is a small file in ccwatch's folder, because the database may be what is broken.
"""

from contextlib import suppress

from ccwatch.config import Config, Home
from ccwatch.errors import CcwatchError

#: The last unattended catch-up failed.
INGEST = "ingest-failed"
#: hooks/feed.sh could not start ccwatch. It writes this one itself.
HOOK = "hook-failed"
#: Collection continues, but ignores part of config.toml.
CONFIG = "config-mistake"
ALL = (INGEST, HOOK, CONFIG)


def describe(error: Exception) -> str:
    """Describe an error without quoting any transcript text."""
    if isinstance(error, CcwatchError | OSError):
        return str(error)
    from traceback import extract_tb

    where = extract_tb(error.__traceback__)[-1]  # its message might quote a transcript
    return f"{type(error).__name__} at {where.filename}:{where.lineno}"


def record(home: Home, kind: str, reason: str) -> None:
    """Save the reason for a failure of the given kind."""
    with suppress(OSError):
        (home.path / kind).write_text(reason, encoding="utf-8", errors="replace")


def read(home: Home, kind: str) -> str | None:
    """Return the saved reason, or None if there is no such failure."""
    try:
        reason = (home.path / kind).read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return None
    return reason or "the reason could not be saved (is the disk full?)"


def clear(home: Home, *kinds: str) -> None:
    """Delete the records of the given kinds."""
    for kind in kinds:
        with suppress(OSError):
            (home.path / kind).unlink()


def record_success(home: Home, config: Config) -> None:
    """Clear the ingest failure, and record any mistakes in config.toml."""
    clear(home, INGEST)
    if config.mistakes:
        record(home, CONFIG, "\n".join(config.mistakes.values()))
    else:
        clear(home, CONFIG)
