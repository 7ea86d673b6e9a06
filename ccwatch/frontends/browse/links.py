"""The addresses of the app's pages. Each link carries the current filters."""

import shlex
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from ccwatch.render import html

#: Parameters that belong to one page. All others are filters.
PAGE_PARAMETERS = frozenset(["sort", "reverse", "columns", "status", "all"])

#: The kind of thing that each column names.
_KINDS = {
    "session_id": "session",
    "prompt_id": "prompt",
    "run_id": "run",
    "window_id": "window",
    "agent_type": "agent",
    "tool": "tool",
    "program": "tool",
    "project": "project",
    "model": "model",
    "command": "skill",
}
#: Columns that describe the thing which another column of the row identifies.
_DESCRIBES = {"title": "session_id", "prompt": "prompt_id", "description": "run_id"}
_FLAGS = ("all", "reverse")


def thing_in(column: str, row: Mapping[str, Any]) -> str | None:
    """Return what a row's column names, in the form that `ccwatch show` takes."""
    if not row.get(column):
        return None
    if column == "step":
        column = "run_id" if row.get("run_id") else "program" if row.get("program") else "tool"
    elif (column == "title" and row.get("prompt_id")) or (
        column == "program" and "tool" not in row
    ):
        return None  # the title of a prompt's session, or a hook's program
    column = _DESCRIBES.get(column, column)
    value = row.get(f"whole_{column}", row.get(column))  # where a page has shortened it
    # Rows such as "(3 others)" stand for several things.
    if column not in _KINDS or not value or str(value).startswith("("):
        return None
    is_skill = column == "program" and row.get("tool") == "Skill"
    return f"{'skill' if is_skill else _KINDS[column]}:{value}"


def path_of(thing: str) -> str:
    """Return the path of a thing's page."""
    return f"/show/{quote(thing, safe=':')}"


class Links(html.Links):
    """The links on the page at `path`, which was asked for with `parameters`."""

    def __init__(self, path: str, parameters: Mapping[str, str]) -> None:
        self.path = path
        self.parameters = {name: value for name, value in parameters.items() if value}
        self.is_listing = path.startswith("/query/")
        #: If not, as on a session's page, the filter bar leads to the overview.
        self.takes_filters = True

    @property
    def filters(self) -> dict[str, str]:
        """The parameters that carry over to other pages."""
        return {k: v for k, v in self.parameters.items() if k not in PAGE_PARAMETERS}

    def to(self, path: str, **changes: str | None) -> str:
        """Return the address of another page. A change to None removes that filter."""
        query = urlencode({k: v for k, v in (self.filters | changes).items() if v})
        return f"{path}?{query}" if query else path

    def here(self, suffix: str = "", **changes: str | None) -> str:
        """Return the address of this page with some parameters changed."""
        return self.to(quote(self.path, safe="/:") + suffix, **(self.parameters | changes))

    def thing(self, thing: str | None) -> str | None:
        return thing and self.to(path_of(thing))

    def cell(self, column: str, row: Mapping[str, Any]) -> str | None:
        value = row.get(column)
        if column in ("day", "month") and value:
            return self.period(str(value), str(value))
        if column == "week" and value:
            return self.to(f"/week/{quote(str(value), safe='')}", since=None, until=None)
        if column == "query":
            return self.to(f"/query/{quote(str(value), safe='')}")
        return self.thing(thing_in(column, row))

    def period(self, first_day: str, last_day: str) -> str:
        is_one_day = first_day == last_day and len(first_day) == len("2026-06-10")
        return self.to("/why" if is_one_day else "/", since=first_day, until=last_day)

    def sorted_by(self, column: str) -> str | None:
        if not self.is_listing:
            return None
        is_sorted = self.parameters.get("sort") == column and "reverse" not in self.parameters
        return self.here(sort=column, reverse="1" if is_sorted else None)

    def command(self, command: str) -> str | None:
        try:
            words = iter(shlex.split(command))
        except ValueError:
            return None
        arguments: list[str] = []
        options: dict[str, str | None] = {}
        for word in words:
            if word.startswith("--"):
                options[word[2:]] = "1" if word[2:] in _FLAGS else next(words, None)
            else:
                arguments.append(word)
        match arguments:
            case ["ccwatch", "show", thing]:
                return self.to(path_of(thing), **options)
            case ["ccwatch", "query", name]:
                return self.to(f"/query/{quote(name, safe='')}", **options)
            case ["ccwatch", "context", session] if not options:
                return self.to(f"/context/{quote(session, safe='')}")
        return None
