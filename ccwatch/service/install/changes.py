"""A change to one file, which can be shown before it is made."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ccwatch.errors import CcwatchError


def read(path: Path) -> str | None:
    """With its line ends and byte-order mark as they are. None if it does not exist."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise CcwatchError(f"{path} is not UTF-8 text. It was left as it is.") from None


class Change(NamedTuple):
    path: Path
    #: None stands for no file.
    before: str | None
    after: str | None
    #: Before and after of the part to show, if the rest may hold the user's keys.
    shown: tuple[str, str] | None = None

    @property
    def is_needed(self) -> bool:
        return self.before != self.after

    def diff(self) -> str:
        import difflib

        texts = self.shown or (self.before, self.after)
        before, after = ((text or "").splitlines() for text in texts)
        name = f"{self.path} (other settings not shown)" if self.shown else str(self.path)
        return "\n".join(difflib.unified_diff(before, after, name, name, n=0, lineterm=""))

    def apply(self) -> None:
        """All at once, through any symlink, keeping the file's mode."""
        import tempfile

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
        descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(self.after.encode(errors="backslashreplace"))
                file.flush()
                os.fsync(descriptor)
                if status:
                    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
                    with suppress(PermissionError):
                        os.fchown(descriptor, status.st_uid, status.st_gid)
            os.replace(temporary, target)
        finally:
            Path(temporary).unlink(missing_ok=True)
