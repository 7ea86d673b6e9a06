"""Describes a change to a file, so that it can be previewed before it is applied."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from ccwatch.errors import CcwatchError
from ccwatch.utils import atomic, system


def read(path: Path) -> str | None:
    """Return a file's text with its line ends and byte-order mark, or None if it is missing."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise CcwatchError(f"{path} is not UTF-8 text. It was left as it is.") from None


class Change(NamedTuple):
    """The old and new text of one file."""

    path: Path
    #: The file's text, or None if there is no file.
    before: str | None
    after: str | None
    #: The part to show in a diff, before and after. The rest may hold the user's API keys.
    shown: tuple[str, str] | None = None

    @property
    def is_needed(self) -> bool:
        """Whether the new text differs from the old."""
        return self.before != self.after

    def diff(self) -> str:
        """Return the change as a unified diff."""
        import difflib

        texts = self.shown or (self.before, self.after)
        before, after = ((text or "").splitlines() for text in texts)
        name = f"{self.path} (other settings not shown)" if self.shown else str(self.path)
        return "\n".join(difflib.unified_diff(before, after, name, name, n=0, lineterm=""))

    def apply(self) -> None:
        """Write or delete the file atomically. Follows symlinks, and keeps mode and owner."""
        target = Path(os.path.realpath(self.path))
        if read(target) != self.before:
            raise CcwatchError(f"{self.path} changed just now. It was left as it is: try again.")
        if self.after is None:
            target.unlink(missing_ok=True)
            return
        status = target.stat() if self.before is not None else None
        if status and not os.access(target, os.W_OK):
            raise CcwatchError(f"{target} is read-only. It was left as it is.")
        target.parent.mkdir(parents=True, exist_ok=True)
        # The daemon, a query and `install` can all write this file, and they share no lock.
        with atomic.replacing(target, unique=True) as draft:
            draft.write_bytes(self.after.encode(errors="backslashreplace"))
            if status:
                draft.chmod(stat.S_IMODE(status.st_mode))
                system.copy_owner(status, draft)
