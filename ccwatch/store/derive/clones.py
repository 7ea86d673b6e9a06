"""Groups checkouts with one remote into one project, with the same name on every machine."""

import sqlite3
from collections import defaultdict
from typing import NamedTuple

from ccwatch.store.repositories import Repository, identity


class Clones(NamedTuple):
    """The checkouts of one remote."""

    project: str
    remote: str | None
    paths: tuple[str, ...]


def by_checkout(db: sqlite3.Connection) -> dict[Repository, Clones]:
    """Map each checkout to its group.

    The project is named by the first path that no other remote has had, or else by the remote. Such
    a path also stands for the project where its remote was never looked up.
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
