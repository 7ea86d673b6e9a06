"""Turns file-system events into hints. Events can be late or lost, so nothing relies on them."""

import logging
import os
from contextlib import suppress
from functools import lru_cache
from queue import SimpleQueue

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from ccwatch.config import real_path
from ccwatch.ingest.discovery import overlap
from ccwatch.utils import system

log = logging.getLogger("ccwatch")

#: The hint that anything may have changed.
EVERYTHING = ""

# Without a filter, our own reads raise events. The "created" events get new folders watched.
_EVENT_TYPES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


def linked_folders(projects: str) -> list[str]:
    """Return the project folders that are symlinks, which a recursive watch does not enter."""
    try:
        return _linked_folders(projects, os.stat(projects).st_mtime_ns)
    except OSError:
        return []


@lru_cache(maxsize=32)
def _linked_folders(projects: str, _mtime_ns: int) -> list[str]:
    links = [entry.path for entry in os.scandir(f"{projects}/") if entry.is_symlink()]
    inside = os.path.realpath(projects)
    return [
        link
        for link in links
        if os.path.isdir(link) and not overlap(inside, os.path.realpath(link))
    ]


class _Forwarder(events.FileSystemEventHandler):
    """Reports each changed path under the name by which its folder is watched."""

    def __init__(self, hints: SimpleQueue[str], folder: str, outdated: set[str]) -> None:
        self._hints = hints
        self._watched = folder
        self._outdated = outdated
        self._folder = f"{folder}/"
        self._resolved = f"{real_path(folder)}/"

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.DirMovedEvent):
            # A subfolder that was made just before the move gets no watch of its own.
            self._outdated.add(self._watched)
        path = system.with_slashes(os.fsdecode(event.dest_path or event.src_path))
        if path.startswith(self._resolved):  # FSEvents resolves symlinks
            path = self._folder + path.removeprefix(self._resolved)
        self._hints.put(EVERYTHING if isinstance(event, events.EventsLostEvent) else path)


class Watches:
    """Watches folders, and puts each changed path into the `hints` queue."""

    def __init__(self, hints: SimpleQueue[str]) -> None:
        self._hints = hints
        self._observer = Observer()
        self._observer.start()
        #: Each folder's (device, inode) and its watch, which is None if the system refused it.
        self._folders: dict[str, tuple[tuple[int, int], ObservedWatch | None]] = {}
        #: The folders whose watches are to be set up again.
        self._outdated: set[str] = set()
        self.problem: str | None = None

    def update(self, folders: list[str], *, retry: bool = False) -> bool:
        """Watch exactly those `folders` that exist. Return True if one is new and needs a scan."""
        wanted = {}
        for folder in folders:
            with suppress(OSError):
                status = os.stat(folder)
                wanted[folder] = (status.st_dev, status.st_ino)
        alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
        for folder, (identity, watch) in list(self._folders.items()):
            is_dead = watch not in alive and (watch or retry)
            if wanted.get(folder) != identity or is_dead or folder in self._outdated:
                self._outdated.discard(folder)
                del self._folders[folder]
                if watch:
                    self._observer.unschedule(watch)
        new = wanted.keys() - self._folders.keys()
        for folder in new:
            self._folders[folder] = (wanted[folder], self._watch(folder))
        if all(watch for _, watch in self._folders.values()):
            self.problem = None
        return bool(new)

    def _watch(self, folder: str) -> ObservedWatch | None:
        try:
            # With a trailing slash, a symlink's target is watched.
            return self._observer.schedule(
                _Forwarder(self._hints, folder, self._outdated),
                f"{folder}/",
                recursive=True,
                event_filter=_EVENT_TYPES,
            )
        except OSError as error:
            problem = f"cannot watch {folder}: {error.strerror or error}"
            if problem != self.problem:
                log.warning("Polling, because ccwatch %s.", problem)
            self.problem = problem
            return None

    def close(self) -> None:
        """Stop watching."""
        self._observer.stop()
        self._observer.join()
