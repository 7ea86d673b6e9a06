"""Lists the sync folder. The daemon calls this often, so it has almost no imports."""

import re
from contextlib import suppress
from pathlib import Path


def snapshot_name(machine: str, own_id: str) -> str:
    """Name a machine's snapshot file."""
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', machine)[:60]}-{own_id}.db"


def version_of(path: Path) -> list[int]:
    """Return numbers that change with the file. They include ctime, which a sync tool cannot set."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def versions(folder: Path) -> dict[str, list[int]]:
    """Return the version of every database in the folder, by name."""
    found = {}
    with suppress(OSError):  # sync() reports a problem with the folder
        for path in sorted(folder.glob("[!.]*.db")):
            with suppress(OSError):
                found[path.name] = version_of(path)
    return found
