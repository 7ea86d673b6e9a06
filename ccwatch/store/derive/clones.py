"""Checkouts with one remote are one project, with the same name on every machine that knows them."""

import sqlite3
from collections import defaultdict
from typing import NamedTuple

from ccwatch.store.repositories import Repository, identity


class Clones(NamedTuple):
    project: str
    remote: str | None
    paths: tuple[str, ...]


def by_checkout(db: sqlite3.Connection) -> dict[Repository, Clones]:
    """The project is the first path that no other remote has had, else the remote itself.

    Such a path stands for the project also where no disk has said what it is.
    """
    checkouts: dict[str, list[Repository]] = defaultdict(list)
    remotes_at: dict[str, set[str]] = defaultdict(set)
    query = (
        "SELECT DISTINCT repository, remote FROM directories WHERE remote NOT NULL ORDER BY 1, 2"
    )
    for checkout in map(Repository._make, db.execute(query)):
        if name := identity(checkout.remote):
            checkouts[name].append(checkout)
            remotes_at[checkout.root].add(name)
    found: dict[Repository, Clones] = {}
    for name, same in checkouts.items():
        paths = tuple(checkout.root for checkout in same if len(remotes_at[checkout.root]) == 1)
        clones = Clones(paths[0] if paths else name, same[0].remote, paths)
        found |= dict.fromkeys([*same, *(Repository(path, None) for path in paths)], clones)
    return found
