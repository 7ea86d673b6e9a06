"""Adds and removes ccwatch's hooks in a Claude Code settings.json, leaving the rest alone."""

import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ccwatch import resources
from ccwatch.config import INSTALL_RECORD, Home
from ccwatch.errors import CcwatchError
from ccwatch.service.install import commands
from ccwatch.service.install.changes import Change, read

Json = dict[str, Any]

_BOM = "\ufeff"
#: Earlier versions wrote this event. It adds little, and clients before 2.1.78 reject it.
_RETIRED_EVENT = "StopFailure"
#: Older clients drop a hook's `args`.
_FIRST_WITH_ARGS = (2, 1, 139)


def recorded(home: Home) -> dict[str, list[str]]:
    """Return each settings file that `install` changed, with its earlier `empty_parts`."""
    try:
        return dict(json.loads(read(home.path / INSTALL_RECORD) or "{}"))
    except (ValueError, TypeError, OSError, CcwatchError):
        return {}


def _plugin_hooks() -> dict[str, Json]:
    plugin = json.loads((resources.HOOKS / "hooks.json").read_text(encoding="utf-8"))["hooks"]
    return {event: group for event, (group,) in plugin.items()}


class Settings:
    """One settings.json. Methods that edit it return a `Change` and write nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = read(path)
        self.values = self._parse()

    def _parse(self) -> Json:
        try:
            text = (self._text or "").removeprefix(_BOM)
            values = (
                json.loads(text, object_pairs_hook=_reject_duplicate_keys) if text.strip() else {}
            )
            if not isinstance(values, dict) or not isinstance(values.get("hooks", {}), dict):
                raise ValueError("it must be an object, and so must its `hooks`")
            for event, groups in values.get("hooks", {}).items():
                if not isinstance(groups, list):
                    raise ValueError(f"`hooks.{event}` must be a list")
        except (ValueError, RecursionError) as error:
            message = (
                f"cannot read {self.path}: {error}. It was left as it is; fix it and try again."
            )
            raise CcwatchError(message) from None
        return values

    def our_hooks(self) -> dict[str, list[Json]]:
        """Return ccwatch's hooks by event."""
        found = {
            event: [hook for group in groups for hook in _hooks_in(group) if commands.is_ours(hook)]
            for event, groups in self.values.get("hooks", {}).items()
        }
        return {event: hooks for event, hooks in found.items() if hooks}

    def hook_target(self) -> commands.HookTarget | None:
        """Return the paths that ccwatch's hooks use, or None if there are no such hooks."""
        targets = (commands.target_of(hook) for hook, *_ in self.our_hooks().values())
        return next(filter(None, targets), None)

    def has_plugin(self) -> bool:
        """Whether the ccwatch plugin is enabled."""
        plugins = self.values.get("enabledPlugins")
        return isinstance(plugins, dict) and any(
            name.startswith("ccwatch@") and is_on for name, is_on in plugins.items()
        )

    @cached_property
    def _oldest_client(self) -> tuple[int, ...] | None:
        from ccwatch.service.install import clients

        return clients.oldest_version(self.path.parent)

    @cached_property
    def _accepted_events(self) -> list[str]:
        from ccwatch.service.install import clients

        return [event for event in _plugin_hooks() if clients.accepts(self._oldest_client, event)]

    def omitted_events(self) -> list[str]:
        """Return the plugin's events that some client of this file is not known to accept."""
        return [event for event in _plugin_hooks() if event not in self._accepted_events]

    def unsafe_events(self) -> list[str]:
        """Return the events with a hook of ours that could make a client ignore the file."""
        return [event for event in self.our_hooks() if event not in self._accepted_events]

    def has_retired_hook(self) -> bool:
        """Whether an earlier version's StopFailure hook is still there."""
        return _RETIRED_EVENT in self.our_hooks()

    def _wanted_hooks(self, home: Home) -> dict[str, Json]:
        accepts_args = (self._oldest_client or ()) >= _FIRST_WITH_ARGS
        groups = {e: group for e, group in _plugin_hooks().items() if e in self._accepted_events}
        for event, group in groups.items():
            group["hooks"][0] |= commands.hook(home, event, accepts_args=accepts_args)
        return groups

    def has_hooks(self, home: Home) -> bool:
        """Whether the hooks are exactly those that `install` would write for `home`."""
        return self.our_hooks() == {
            e: group["hooks"] for e, group in self._wanted_hooks(home).items()
        }

    def empty_parts(self) -> list[str]:
        """Return the parts that exist even without hooks in them, which `uninstall` must keep."""
        if self._text is None:
            return []
        hooks = self.values.get("hooks")
        events = [event for event, groups in (hooks or {}).items() if not groups]
        return ["file", *(["hooks"] if hooks == {} else []), *events]

    def has_our_status_line(self) -> bool:
        """Whether the status line is ccwatch's."""
        return commands.is_ours(self.values.get("statusLine"))

    def has_other_status_line(self) -> bool:
        """Whether another program's status line is set."""
        return "statusLine" in self.values and not self.has_our_status_line()

    def with_hooks(self, home: Home, *, status_line: bool) -> Change:
        """Return the change that installs the hooks, and the status line if asked.

        A ccwatch status line that is already there is always updated.
        """
        values = self._parse()
        if not self.has_hooks(home):
            # Even an empty list under an unknown event makes an old client ignore the file.
            values = self._without_ours(keep=["hooks", *self._accepted_events])
            for event, group in self._wanted_hooks(home).items():
                values.setdefault("hooks", {}).setdefault(event, []).append(group)
        if self.has_our_status_line() or (status_line and not self.has_other_status_line()):
            command = commands.status_line(home)
            values.setdefault("statusLine", {}).update(type="command", command=command)
        return self._change(values)

    def without_hooks(self, keep: list[str]) -> Change:
        """Return the change that removes ccwatch. `keep` is `empty_parts` before the install."""
        values = self._without_ours(keep) if self.our_hooks() else self._parse()
        if self.has_our_status_line():
            del values["statusLine"]
        change = self._change(values)
        is_left_empty = change.is_needed and not values and "file" not in keep
        return change._replace(after=None) if is_left_empty else change

    def without_unsafe_hooks(self) -> Change:
        """Return the change that removes the hooks for `unsafe_events`."""
        return self._change(self._without_ours(["hooks"], self.unsafe_events()))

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

    def _without_ours(self, keep: list[str], events: list[str] | None = None) -> Json:
        values = self._parse()
        for event in self.our_hooks() if events is None else events:
            groups = values["hooks"][event]
            for group in [
                group for group in groups if any(map(commands.is_ours, _hooks_in(group)))
            ]:
                group["hooks"] = [hook for hook in group["hooks"] if not commands.is_ours(hook)]
                if not group["hooks"]:
                    groups[:] = [other for other in groups if other is not group]
            if not groups and event not in keep:
                del values["hooks"][event]
        if values.get("hooks") == {} and "hooks" not in keep:
            del values["hooks"]
        return values

    def _dump(self, values: Json) -> str:
        """Format `values` as JSON with the file's own indentation and line ends."""
        old = self._text or "\n"
        indent = re.search(r'^([ \t]+)"', old, re.MULTILINE)
        text = json.dumps(values, indent=indent[1] if indent else 2, ensure_ascii=False)
        text += "\n" if old.endswith("\n") else ""
        text = text.replace("\n", "\r\n") if "\r\n" in old else text
        return _BOM + text if old.startswith(_BOM) else text


def repair(home: Home) -> list[str]:
    """Remove old hooks that can disable a settings file. Return a message for each file."""
    notes = []
    for path in recorded(home):
        with suppress(CcwatchError, OSError):  # `status` reports what is left
            settings = Settings(Path(path))
            if settings.has_retired_hook():
                settings.without_unsafe_hooks().apply()
                notes.append(
                    f"Removed ccwatch's hook for {', '.join(settings.unsafe_events())} from {path}: "
                    "it makes older versions of Claude Code ignore that file."
                )
    return notes


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> Json:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"`{repeated[0]}` appears twice")
    return dict(pairs)


def _hooks_in(group: object) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []
