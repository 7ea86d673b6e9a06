"""Writes the commands that Claude Code runs for the hooks and the status line, and reads them back.

All paths are absolute, since hooks lack the user's PATH.
"""

import os
import shlex
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from ccwatch import resources
from ccwatch.config import Home
from ccwatch.utils import system

_MARKER = "# ccwatch"
_CANNOT_START = "ccwatch cannot start and is not collecting: reinstall it, then run ccwatch install"
_HOOK_ARGUMENTS = [*resources.COMMAND[1:], "hook"]


class HookTarget(NamedTuple):
    """The paths in an installed hook's command."""

    #: None on Windows, where the hook is ccwatch itself.
    script: str | None
    home: str
    python: str

    def feeds(self, home: Home) -> bool:
        """Whether the hook sends its events to `home`."""
        return os.path.realpath(self.home) == os.path.realpath(home.path)


def hook(home: Home, event: str, *, accepts_args: bool) -> dict[str, Any]:
    """Return the fields of a hook that say what to run."""
    if not system.IS_WINDOWS:
        script = shlex.quote(str(resources.HOOKS / "feed.sh"))
        where = shlex.join([str(home.path), sys.executable])
        # The test keeps the hook quiet if ccwatch is removed without `uninstall`.
        command = f"[ -r {script} ] && exec /bin/sh {script} {event} {where}; cat >/dev/null"
        return {"command": f"{command} {_MARKER}"}
    if accepts_args:  # no shell has to start
        return {"command": sys.executable, "args": [*_HOOK_ARGUMENTS, event, str(home.path)]}
    return {"command": _for_either_shell(home, "hook", event)}


def status_line(home: Home) -> str:
    """Return the status line's command for settings.json."""
    if system.IS_WINDOWS:
        return _for_either_shell(home, "statusline")
    command = f"CCWATCH_HOME={shlex.quote(str(home.path))} {plain_status_line()}"
    return f"{command} 2>/dev/null || echo {shlex.quote(_CANNOT_START)} {_MARKER}"


def plain_status_line() -> str:
    """Return the shell command that prints the status line."""
    return shlex.join([*map(system.with_slashes, resources.COMMAND), "statusline"])


def _for_either_shell(home: Home, *arguments: str) -> str:
    """Return a line for Git Bash and PowerShell alike.

    Bash never gets past `exec`. PowerShell does not know that command, and goes on to the rest.
    """
    words = [system.with_slashes(word) for word in (str(home.path), *resources.COMMAND, *arguments)]
    # PowerShell also ends a string at a typographic apostrophe.
    doubled = {ord(mark): mark * 2 for mark in "'\u2018\u2019"}
    folder, *command = (f"'{word.translate(doubled)}'" for word in words)
    bash = f"CCWATCH_HOME={shlex.quote(words[0])} exec {shlex.join(words[1:])}"
    return f"{bash} ; $env:CCWATCH_HOME={folder}; . {' '.join(command)} {_MARKER}"


def is_ours(entry: object) -> bool:
    """Whether a hook or a status line in settings.json is ccwatch's."""
    if not (isinstance(entry, dict) and isinstance(command := entry.get("command"), str)):
        return False
    args = entry.get("args")
    return args[:-2] == _HOOK_ARGUMENTS if isinstance(args, list) else command.endswith(_MARKER)


def target_of(entry: dict[str, Any]) -> HookTarget | None:
    """Return the paths in one of ccwatch's hooks, or None if it was edited beyond recognition."""
    if isinstance(entry.get("args"), list):
        return HookTarget(None, str(entry["args"][-1]), entry["command"])
    with suppress(ValueError, IndexError):
        words = shlex.split(entry["command"].removesuffix(f"; cat >/dev/null {_MARKER}"))
        if words[0].startswith("CCWATCH_HOME=") and words[1] == "exec":
            return HookTarget(None, words[0].partition("=")[2], words[2])
        script, _event, home, python = words[-4:]
        return HookTarget(script, home, python)
    return None
