"""One round with the sync folder: leave our snapshot there, and merge the others that have changed."""

import json
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ccwatch.config import Config, Home
from ccwatch.db import locks, schema
from ccwatch.errors import CcwatchError, NotWritableError, UsageError
from ccwatch.sharing import snapshot
from ccwatch.sharing.folder import snapshot_name, version_of, versions
from ccwatch.sharing.merge import Merged, fold_in
from ccwatch.store.store import Store


@dataclass
class Synced:
    """What one round did."""

    #: Our snapshot, if it was written.
    published: Path | None = None
    merged: list[Merged] = field(default_factory=list)
    #: Why each of the other files was left for later.
    postponed: list[str] = field(default_factory=list)


def sync(home: Home, config: Config, *, publish: bool = True) -> Synced:
    """Merge the snapshots that have changed, then publish our own."""
    if config.sync_dir is None:
        raise UsageError(f"there is no `sync_dir` in {home.config}")
    folder, done = Path(config.sync_dir), Synced()
    if not folder.parent.is_dir():  # as on a disk that is not mounted
        raise CcwatchError(f"cannot sync: no such folder: {folder.parent}")
    folder.mkdir(mode=0o700, exist_ok=True)
    with closing(Store(home, config)) as store, locks.copy_lock(home):
        own = folder / snapshot_name(store.machine, store.own_id())
        with store.transaction() as db:
            earlier = snapshot.last_published(db, home)
            merged = json.loads(schema.setting(db, "merged_snapshots") or "{}")
        is_damaged = False
        # Merge our own snapshot too, unless we wrote it. After a restore it has rows that we lack.
        for name, version in versions(folder).items():
            if folder / name != home.database and merged.get(name) != version:
                try:
                    done.merged.append(fold_in(store, home, folder / name))
                except NotWritableError:
                    raise
                except CcwatchError as error:
                    if publish and name == own.name:
                        is_damaged = True
                    else:
                        done.postponed.append(str(error))
                else:
                    merged[name] = version
        if publish:
            if earlier and earlier != own:  # the machine or the folder has another name now
                earlier.unlink(missing_ok=True)
            _save_if_changed(store, "snapshot", str(own))
            if snapshot.publish(home, own, even_if_same=is_damaged):
                done.published, merged[own.name] = own, version_of(own)
        _save_if_changed(store, "merged_snapshots", json.dumps(merged))
        _save_if_changed(store, "postponed_snapshots", json.dumps(done.postponed))
    return done


def _save_if_changed(store: Store, name: str, value: str) -> None:
    """Save a setting only if it differs, since the daemon reacts to every write."""
    with store.transaction() as db:
        if schema.setting(db, name) != value:
            schema.save_setting(db, name, value)
