"""ccwatch's hooks in a Claude Code settings.json, beside everybody else's."""

import json
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from ccwatch import resources
from ccwatch.config import Home
from ccwatch.errors import CcwatchError
from ccwatch.installer.changes import Change, read

Json = dict[str, Any]

_MARK = "# ccwatch"
_BOM = "\ufeff"


def wanted_hooks(home: Home) -> dict[str, Json]:
    """The plugin's hooks, with absolute paths: a hook does not inherit the user's shell."""
    script = shlex.quote(str(resources.HOOKS / "feed.sh"))
    where = shlex.join([str(home.path), sys.executable])
    plugin = json.loads((resources.HOOKS / "hooks.json").read_text(encoding="utf-8"))["hooks"]
    for event, (group,) in plugin.items():
        # The test keeps the hook quiet if ccwatch is removed without `uninstall`.
        command = f"[ -r {script} ] && exec /bin/sh {script} {event} {where}; cat >/dev/null"
        group["hooks"][0]["command"] = f"{command} {_MARK}"
    return {event: group for event, (group,) in plugin.items()}


def status_line_command() -> str:
    return shlex.join([*resources.COMMAND, "statusline"])


class Settings:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = read(path)
        self.values = self._parse()

    def _parse(self) -> Json:
        try:
            text = (self._text or "").removeprefix(_BOM)
            values = json.loads(text, object_pairs_hook=_unique) if text.strip() else {}
            if not isinstance(values, dict) or not isinstance(values.get("hooks", {}), dict):
                raise ValueError("it must be an object, and so must its `hooks`")
            for event, groups in values.get("hooks", {}).items():
                if not isinstance(groups, list):
                    raise ValueError(f"`hooks.{event}` must be a list")
        except (ValueError, RecursionError) as error:
            message = (
                f"cannot read {self.path}: {error}. It was left as it is; mend it and try again."
            )
            raise CcwatchError(message) from None
        return values

    def our_hooks(self) -> dict[str, list[Json]]:
        found = {
            event: [hook for group in groups for hook in _hooks_in(group) if _is_ours(hook)]
            for event, groups in self.values.get("hooks", {}).items()
        }
        return {event: hooks for event, hooks in found.items() if hooks}

    def has_hooks(self, home: Home) -> bool:
        return self.our_hooks() == {event: g["hooks"] for event, g in wanted_hooks(home).items()}

    def empty_parts(self) -> list[str]:
        """What exists though it holds nothing, and so must outlast an uninstall."""
        if self._text is None:
            return []
        hooks = self.values.get("hooks")
        events = [event for event, groups in (hooks or {}).items() if not groups]
        return ["file", *(["hooks"] if hooks == {} else []), *events]

    def has_our_status_line(self) -> bool:
        return _is_ours(self.values.get("statusLine"))

    def has_other_status_line(self) -> bool:
        return "statusLine" in self.values and not self.has_our_status_line()

    def with_hooks(self, home: Home, *, status_line: bool) -> Change:
        """A status line of ours is kept up to date whether asked for or not."""
        values = self._parse()
        if not self.has_hooks(home):
            values = self._without_ours(keep=["hooks", *self.values.get("hooks", {})])
            for event, group in wanted_hooks(home).items():
                values.setdefault("hooks", {}).setdefault(event, []).append(group)
        if self.has_our_status_line() or (status_line and not self.has_other_status_line()):
            command = f"CCWATCH_HOME={shlex.quote(str(home.path))} {status_line_command()} {_MARK}"
            values.setdefault("statusLine", {}).update(type="command", command=command)
        return self._change(values)

    def without_hooks(self, keep: list[str]) -> Change:
        """`keep` is what `empty_parts` gave before the hooks went in."""
        values = self._without_ours(keep) if self.our_hooks() else self._parse()
        if self.has_our_status_line():
            del values["statusLine"]
        change = self._change(values)
        is_left_empty = change.is_needed and not values and "file" not in keep
        return change._replace(after=None) if is_left_empty else change

    def _change(self, values: Json) -> Change:
        if values == self.values:
            return Change(self.path, self._text, self._text)
        before, after = (
            json.dumps(
                {name: each[name] for name in ("hooks", "statusLine") if name in each}, indent=2
            )
            for each in (self.values, values)
        )
        return Change(self.path, self._text, self._dump(values), (before, after))

    def _without_ours(self, keep: list[str]) -> Json:
        values = self._parse()
        for event in self.our_hooks():
            groups = values["hooks"][event]
            for group in [group for group in groups if any(map(_is_ours, _hooks_in(group)))]:
                group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
                if not group["hooks"]:
                    groups[:] = [other for other in groups if other is not group]
            if not groups and event not in keep:
                del values["hooks"][event]
        if values.get("hooks") == {} and "hooks" not in keep:
            del values["hooks"]
        return values

    def _dump(self, values: Json) -> str:
        """In the file's own indentation and line ends."""
        old = self._text or "\n"
        indent = re.search(r'^([ \t]+)"', old, re.MULTILINE)
        text = json.dumps(values, indent=indent[1] if indent else 2, ensure_ascii=False)
        text += "\n" if old.endswith("\n") else ""
        text = text.replace("\n", "\r\n") if "\r\n" in old else text
        return _BOM + text if old.startswith(_BOM) else text


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"`{repeated[0]}` appears twice")
    return dict(pairs)


def _hooks_in(group: object) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _is_ours(hook: object) -> bool:
    command = hook.get("command") if isinstance(hook, dict) else None
    return isinstance(command, str) and command.endswith(_MARK)
