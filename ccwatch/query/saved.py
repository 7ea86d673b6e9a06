"""The saved queries: the files in sql/, and the user's own."""

from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ccwatch import resources
from ccwatch.config import Home
from ccwatch.errors import CcwatchError, UsageError, did_you_mean


class SavedQuery(NamedTuple):
    """A .sql file that can be run by name."""

    name: str
    path: Path
    is_built_in: bool

    def sql(self) -> str:
        """Read the query's SQL."""
        try:
            return self.path.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise CcwatchError(f"{self.path}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise CcwatchError(f"{self.path}: not UTF-8 text; save it as UTF-8") from error

    def comment(self) -> list[str]:
        """Return the opening comment: the question, then what a row is and the units."""
        lines = takewhile(lambda line: line.startswith("--"), self.sql().lstrip().splitlines())
        return [line.lstrip("-").strip() for line in lines]


def _name(text: str) -> str:
    return text.lower().removesuffix(".sql").replace("_", "-")


def saved_queries(home: Home) -> dict[str, SavedQuery]:
    """Return all queries by name. A user's query replaces a built-in one of the same name."""
    return {
        _name(path.name): SavedQuery(_name(path.name), path, folder == resources.SQL)
        for folder in (resources.SQL, home.queries)
        for path in sorted(folder.glob("[!.]*.sql"))
    }


def find(home: Home, name: str) -> SavedQuery:
    """Return the query called `name`, ignoring case and a .sql suffix."""
    queries = saved_queries(home)
    if _name(name) not in queries:
        hint = did_you_mean(_name(name), list(queries)) or " `ccwatch query` lists them."
        raise UsageError(f"no saved query {name!r}.{hint}")
    return queries[_name(name)]
