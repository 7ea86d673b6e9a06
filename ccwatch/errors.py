"""Every error that ccwatch raises on purpose. Each message is one line that names the cause."""


class CcwatchError(Exception):
    """The base class of all ccwatch errors. The command line exits with code 1."""


class UsageError(CcwatchError):
    """The request itself is wrong: a name, a date, a filter, some SQL. Exit code 2."""


class ConfigError(CcwatchError):
    """config.toml cannot be used."""


class DatabaseError(CcwatchError):
    """The database cannot be used."""


class NotWritableError(DatabaseError):
    """The database cannot be written right now. It may still be readable."""


def did_you_mean(name: str, choices: list[str], likeness: float = 0.7) -> str:
    """Return a sentence that suggests the closest choice, or "" if none is close."""
    from difflib import get_close_matches

    nearest = get_close_matches(name, choices, n=1, cutoff=likeness)
    return f" Did you mean {nearest[0]}?" if nearest else ""
