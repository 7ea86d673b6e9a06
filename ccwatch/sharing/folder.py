"""What lies in the sync folder. The daemon looks often, so this imports next to nothing."""

import re
from contextlib import suppress
from pathlib import Path


def snapshot_name(machine: str, own_id: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', machine)[:60]}-{own_id}.db"


def version_of(path: Path) -> list[int]:
    """A sync tool can set the modification time, but not the time of that change."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def versions(folder: Path) -> dict[str, list[int]]:
    """Of every database there, by name."""
    found = {}
    with suppress(OSError):  # the round itself says what is wrong with the folder
        for path in sorted(folder.glob("[!.]*.db")):
            with suppress(OSError):
                found[path.name] = version_of(path)
    return found
