"""Records what may not be stored. Only hashes are kept, so the names cannot be read back."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from ccwatch.facts import key
from ccwatch.store.derive import projects

#: A session that is gone whole, and one that has lost only what it did in some directories.
SESSION, MIXED = "session", "mixed"
#: A folder with all that is in it, a folder alone, its name under projects/, and a git remote.
TREE, FOLDER, ENCODED, REMOTE = "tree", "folder", "encoded", "remote"
#: A forgotten user's config folder, which is stored again only along with new sessions.
ROOT = "root"

_SEPARATOR = re.compile(r"[\\/]")


def of(kind: str, name: str) -> int:
    """Return the id of the tombstone for a name."""
    return key(f"{kind}\n{name}")


def of_any_spelling(kind: str, path: str) -> int:
    """Like `of`, for a path in any case and Unicode form. Format 1 had only the exact kind."""
    return of(f"{kind}, folded", projects.folded(path))


def _ids(kind: str, path: str) -> list[int]:
    """Every tombstone that would cover the path."""
    return [of_any_spelling(kind, path), *(of(kind, form) for form in unicode_forms(path))]


def unicode_forms(path: str) -> set[str]:
    """Return the path as given, and in its composed and decomposed forms."""
    return {path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)}


def encoded(path: str) -> str:
    """The name of the folder under projects/ in which the client keeps a directory's sessions."""
    return re.sub(r"[^A-Za-z0-9*]", "-", path)


class Tombstones:
    """The stored tombstones, and `exclude` from config.toml. Valid for one transaction."""

    def __init__(self, db: sqlite3.Connection, excluded: Sequence[str] = ()) -> None:
        self._db = db
        self._excluded = excluded
        self._excluded_names = {
            encoded(form).lower() for glob in excluded for form in unicode_forms(glob)
        }
        self._hidden_until: dict[str, str] = {}

    def exist(self) -> bool:
        """Whether anything is forgotten or excluded."""
        return bool(self._excluded or self._db.execute("SELECT 1 FROM tombstones").fetchone())

    def may_hide_repository(self, at: str) -> bool:
        """Whether work that began at that time could be hidden because of its repository."""
        query = "SELECT 1 FROM tombstones WHERE until > ?"
        return bool(self._excluded or self._db.execute(query, [at]).fetchone())

    def add(self, ids: Iterable[int], until: str | None = None, *, for_good: bool) -> None:
        """Store tombstones. Without `for_good`, they last only while `exclude` stays the same."""
        self._db.executemany(
            "INSERT INTO tombstones (id, until, is_excluded) VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
            "SET until = excluded.until, is_excluded = min(is_excluded, excluded.is_excluded)",
            ((id, until, not for_good) for id in ids),
        )
        self._hidden_until.clear()

    def among(self, ids: Iterable[int]) -> dict[int, str]:
        """Return the ids that have a tombstone, each with the time until which it holds."""
        query = """SELECT t.id, coalesce(until, '9999')
            FROM json_each(?) CROSS JOIN tombstones t ON t.id = value"""
        return dict(self._db.execute(query, [str(list(ids))]))

    def named(self, kind: str, names: Iterable[str]) -> set[str]:
        """Return the names that have a tombstone of this kind."""
        by_id = {of(kind, name): name for name in names}
        return {by_id[id] for id in self.among(by_id)}

    def is_hidden_directory(self, cwd: str, remote: str | None, at: str) -> bool:
        """Whether work that began there at that time is hidden."""
        ids = [*_ids(FOLDER, projects.normalize_path(cwd)), of(REMOTE, remote or "")]
        return any(self._hide(path, ids) > at for path in {cwd, projects.folder_of(cwd)})

    def is_hidden_path(self, path: str, at: str = "") -> bool:
        """Whether a file's path would give away a hidden folder or session."""
        if path not in self._hidden_until:
            names = {part.partition(".")[0] for part in _SEPARATOR.split(path)}
            ids = [of(kind, name) for name in names for kind in (SESSION, MIXED)]
            ids += [id for name in names for id in _ids(ENCODED, name)]
            is_excluded = any(
                fnmatchcase(name.lower(), glob) for glob in self._excluded_names for name in names
            )
            self._hidden_until[path] = "9999" if is_excluded else self._hide(path, ids)
        return self._hidden_until[path] > at

    def _hide(self, path: str, other_ids: list[int]) -> str:
        if any(projects.matches(path, glob) for glob in self._excluded):
            return "9999"
        path = projects.normalize_path(path)
        folders = [path, *(path[: cut.start()] for cut in _SEPARATOR.finditer(path))]
        ids = [*other_ids, *(id for folder in folders for id in _ids(TREE, folder))]
        return max(self.among(ids).values(), default="")
