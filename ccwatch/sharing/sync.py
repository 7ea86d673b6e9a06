"""One round with the sync folder: leave our snapshot there, and merge the others that have changed."""

import json
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ccwatch.config import Config, Home
from ccwatch.db import locks, schema
from ccwatch.errors import CcwatchError, NotWritableError, UsageError
from ccwatch.sharing import snapshot
from ccwatch.sharing.folder import versions
from ccwatch.sharing.merge import Merged, fold_in
from ccwatch.store.store import Store


@dataclass
class Synced:
    #: Our snapshot, if it was written.
    published: Path | None = None
    merged: list[Merged] = field(default_factory=list)
    #: Why each of the other files was left for later.
    postponed: list[str] = field(default_factory=list)


def sync(home: Home, config: Config, *, publish: bool = True) -> Synced:
    if config.sync_dir is None:
        raise UsageError(f"there is no `sync_dir` in {home.config}")
    folder, done = Path(config.sync_dir), Synced()
    if not folder.parent.is_dir():  # as on a disk that is not mounted
        raise CcwatchError(f"cannot sync: no such folder: {folder.parent}")
    folder.mkdir(mode=0o700, exist_ok=True)
    with closing(Store(home, config)) as store, locks.over_copies(home):
        with store.transaction() as db:
            own, earlier = folder / store.snapshot_name, schema.setting(db, "snapshot")
            merged = json.loads(schema.setting(db, "merged_snapshots") or "{}")
        if earlier not in (None, str(own)):  # the machine or the folder has another name now
            Path(str(earlier)).unlink(missing_ok=True)
        _note(store, "snapshot", str(own))
        for name, version in versions(folder).items():
            if folder / name not in (own, home.database) and merged.get(name) != version:
                try:
                    done.merged.append(fold_in(store, home, folder / name))
                except NotWritableError:
                    raise
                except CcwatchError as error:
                    done.postponed.append(str(error))
                else:
                    merged[name] = version
                    _note(store, "merged_snapshots", json.dumps(merged))
        _note(store, "postponed_snapshots", json.dumps(done.postponed))
        if publish and snapshot.publish(home, own):
            done.published = own
    return done


def _note(store: Store, name: str, value: str) -> None:
    """A needless write would look like news to the daemon."""
    with store.transaction() as db:
        if schema.setting(db, name) != value:
            schema.save_setting(db, name, value)
