"""Finds and stores the repository of each working directory on this machine.

A disk can be slow or hang, so `look_up` runs outside any transaction and `save` only uses its answers.
"""

import json
import os
import sqlite3
from collections.abc import Iterable

from ccwatch.db import schema
from ccwatch.facts import Place
from ccwatch.store import repositories
from ccwatch.store.derive import projects
from ccwatch.store.repositories import Repository

#: A setting: a JSON list of places whose directories are still to be looked up. It holds ids
#: rather than paths, so that `db forget` leaves nothing here.
_POSTPONED = "places_to_look_up"


class Directories:
    """The directories looked up in one round of reading."""

    def __init__(self, db: sqlite3.Connection, machine: str) -> None:
        self._db = db
        self._machine = machine
        self.asked: set[str] = set()
        self.found: dict[str, Repository] = {}
        self.unknown: dict[str, OSError] = {}

    def clear(self) -> None:
        """Start a new round."""
        self.asked, self.found, self.unknown = set(), {}, {}

    def look_up(self, cwds: Iterable[str]) -> dict[str, OSError]:
        """Find the directories' repositories. Returns those of this round that failed, with the
        error.
        """
        for cwd in set(cwds) - self.asked:
            self.asked.add(cwd)
            path, stored = projects.normalize_path(cwd), self._stored(cwd)
            answer = None
            try:
                # Keep the stored answer after the directory is deleted.
                if not stored or os.path.isdir(path):
                    answer = repositories.find(path, projects.folder_of(cwd))
            except OSError as error:
                # Format 1 stored an unreadable .git as a repository without a remote.
                if not (stored and stored.remote):
                    self.unknown[cwd] = error
            if repository := answer or stored:
                self.found[cwd] = repository
        return self.unknown

    def save(self, places: Iterable[Place]) -> None:
        """Store the places' repositories, and note the places that have no answer yet."""
        cwds = {place.id: place.cwd for place in places}
        if postponed := self._store_answers(cwds):
            ids = {*json.loads(schema.setting(self._db, _POSTPONED) or "[]"), *postponed}
            schema.save_setting(self._db, _POSTPONED, json.dumps(sorted(ids)))

    def postponed(self) -> set[str]:
        """Return the directories that earlier rounds left to look up."""
        return set(self._postponed_places().values())

    def save_postponed(self) -> None:
        """Store the answers for postponed directories, and keep the rest for later."""
        if ids := self._store_answers(self._postponed_places()):
            schema.save_setting(self._db, _POSTPONED, json.dumps(ids))
        else:
            self._db.execute("DELETE FROM settings WHERE name = ?", [_POSTPONED])

    def _postponed_places(self) -> dict[int, str]:
        query = "SELECT places.id, cwd FROM json_each(?) CROSS JOIN places ON places.id = value"
        return dict(self._db.execute(query, [schema.setting(self._db, _POSTPONED) or "[]"]))

    def _store_answers(self, cwds: dict[int, str]) -> list[int]:
        """Store the repositories of `cwds`, by place id. Returns one place for each unknown
        directory.
        """
        rows = []
        for cwd in self.found.keys() & cwds.values():
            # The first answer stands, unless it lacked the remote.
            stored = self._stored(cwd)
            if not stored or (self.found[cwd].remote and not stored.remote):
                rows.append([self._machine, cwd, *self.found[cwd]])
        projects.add_directories(self._db, rows)
        places = {cwd: id for id, cwd in cwds.items()}
        return [id for cwd, id in places.items() if cwd not in self.asked or cwd in self.unknown]

    def _stored(self, cwd: str) -> Repository | None:
        query = "SELECT repository, remote FROM directories WHERE machine = ? AND cwd = ?"
        row = self._db.execute(query, [self._machine, cwd]).fetchone()
        return Repository(*row) if row else None
