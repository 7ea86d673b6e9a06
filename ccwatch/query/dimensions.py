"""The dimensions of spend. Each one is a filter, a command-line option and a `cost --by` name.

To add one, add a field to `Dimensions`. For a property of a place or a session, that is all.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from ccwatch.utils.models import canonical


class Dimension(NamedTuple):
    """How a dimension is named, computed and typed in."""

    #: The column's name in results.
    column: str
    #: The option's placeholder and help.
    metavar: str
    help: str
    #: The SQL for its value as text, given a row `s` of `spend`. Default: the column.
    sql: str = ""
    #: What has one value of it. At the level "place", the SQL may use only the columns of
    #: `place_details`, which include session_id. At the level "turn" it needs single turns.
    level: Literal["place", "total", "turn"] = "place"
    #: Its name in `cost --by`. Default: the filter's name.
    by: str = ""
    #: Turns what a user typed into the stored spelling.
    normalize: Callable[[str], str] = str

    @property
    def expression(self) -> str:
        """The SQL for its value."""
        return self.sql or self.column


def _dimension(*args: Any, **options: Any) -> Any:
    return field(default=None, metadata={"dimension": Dimension(*args, **options)})


def _path(typed: str) -> str:
    is_relative = typed.replace(os.sep, "/").partition("/")[0] in (".", "..", "~")
    return os.path.abspath(os.path.expanduser(typed)) if is_relative else typed.rstrip("/") or typed


def _model(typed: str) -> str:
    return canonical(typed)[0]


def _pull_request(typed: str) -> str:
    """Return #12 for a number, and OWNER/NAME#12 for a pull request's URL."""
    if url := re.match(r"https?://[^/]+/(.+?)/pull/(\d+)", typed):
        return f"{url[1]}#{url[2]}"
    return f"#{typed}" if typed.isdigit() else typed


def _without_slash(typed: str) -> str:
    return typed.removeprefix("/")


@dataclass(frozen=True, kw_only=True)
class Dimensions:
    """The value to select in each dimension, or None for all."""

    project: str | None = _dimension(
        "project", "NAME", "A project's name or path, or . for this one."
    )
    cwd: str | None = _dimension("cwd", "DIR", "A working directory.", normalize=_path)
    branch: str | None = _dimension("branch", "NAME", "A git branch.")
    session: str | None = _dimension("session_id", "ID", "A session's id, or a unique prefix.")
    prompt: str | None = _dimension(
        "prompt_id", "ID", "A prompt's id, or a unique prefix.", level="turn"
    )
    model: str | None = _dimension(
        "model", "ID", "A model id, or a family such as opus.", level="total", normalize=_model
    )
    agent: str | None = _dimension("agent_type", "TYPE", "An agent type, or main.", level="total")
    account: str | None = _dimension(
        "account", "NAME", "An account's name or config folder.", normalize=_path
    )
    machine: str | None = _dimension("machine", "NAME", "A machine's name.")
    user: str | None = _dimension("user", "NAME", "A user's name.")
    ticket: str | None = _dimension("ticket", "ID", "A ticket in a branch name, such as ABC-123.")
    pr: str | None = _dimension(
        "pr",
        "NUMBER",
        "A pull request: 12, or OWNER/NAME#12.",
        level="turn",
        normalize=_pull_request,
    )
    route: str | None = _dimension("route", "NAME", "How the API was reached, such as bedrock.")
    client_version: str | None = _dimension(
        "client_version",
        "VERSION",
        "A version of Claude Code.",
        "(SELECT client_version FROM main.places WHERE id = s.place_id)",
        by="version",
    )
    skill: str | None = _dimension(
        "skill",
        "NAME",
        "The skill that was active in a turn.",
        """(SELECT skill FROM main.turns t
            WHERE t.thread_id = s.thread_id AND t.at = s.at AND t.message_id = s.message_id)""",
        level="turn",
        normalize=_without_slash,
    )
    command: str | None = _dimension(
        "command",
        "NAME",
        "The slash command that started the work.",
        "(SELECT command FROM main.prompts WHERE id = s.prompt_id)",
        level="turn",
        normalize=_without_slash,
    )
    entrypoint: str | None = _dimension(
        "entrypoint",
        "NAME",
        "How Claude Code was started, such as cli.",
        "(SELECT entrypoint FROM main.places WHERE id = s.place_id)",
    )

    def chosen(self) -> dict[str, str]:
        """Return the dimensions that have a value."""
        return {name: value for name in BY_FILTER if (value := getattr(self, name)) is not None}


#: Every dimension, by the name of its filter.
BY_FILTER: dict[str, Dimension] = {
    each.name: each.metadata["dimension"] for each in fields(Dimensions)
}


def option_name(name: str) -> str:
    """Return the command-line option for a filter, such as --client-version."""
    return f"--{name.replace('_', '-')}"


def is_in_family(model: str, family: str) -> bool:
    """Whether a model id belongs to a family such as opus."""
    return family.isalpha() and model.startswith("claude-") and f"-{family.lower()}-" in f"{model}-"
