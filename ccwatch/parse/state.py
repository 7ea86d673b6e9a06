"""What the parser remembers between two reads of a file.

It is saved with the cursor, so a file gives the same facts however it is split into reads. Every
collection is bounded, so an append costs the same whatever came before it, and none holds content.
"""

from typing import TypeVar

from msgspec import Struct

from ccwatch.facts import AgentCall, ClientTotal, Prompt, ToolCall, Turn

K = TypeVar("K")
V = TypeVar("V")


def remember(memory: dict[K, V], name: K, value: V, limit: int) -> V | None:
    """Add an entry, and return the oldest if that had to go."""
    memory[name] = value
    return memory.pop(next(iter(memory))) if len(memory) > limit else None


class Saved(Struct, array_like=True, gc=False):
    pass


class OpenCall(Saved):
    """A tool call that awaits its result."""

    call: ToolCall
    path: str | None = None
    lines_added: int = 0
    lines_removed: int = 0
    agent: AgentCall | None = None


class Launch(Saved):
    """What a tool's result says about the agent or workflow that it started."""

    task_id: str | None
    workflow_run_id: str | None
    is_background: bool
    is_resume: bool


class Outcome(Saved):
    at: str | None
    status: str
    error_class: str | None
    result_bytes: int
    launch: Launch | None = None
    #: When a person who was asked about the call gave the answer.
    answered_at: str | None = None


class Request(Saved):
    """An API request that awaits its response."""

    at: str
    model: str | None
    purpose: str | None


class ThreadState(Saved):
    id: int
    session_id: str
    agent_id: str | None
    cwd: str = ""
    branch: str | None = None
    client_version: str | None = None
    has_input: bool = False
    #: Time and session of the last message: the best guess at when the next request went out.
    last_at: str | None = None
    last_session_id: str | None = None
    prompt_id: int | None = None
    unanswered: Prompt | None = None
    response: Turn | None = None
    response_uuids: list[str] = []
    #: Made-up message id, to the input counts and the turn that it last stood for.
    relayed: dict[str, tuple[tuple[int, int, int], int]] = {}
    #: The latest rows of such responses, to their turns.
    relayed_rows: dict[int, int] = {}
    requests: dict[str, Request] = {}
    #: The skill or slash command whose text may come next.
    invoked: str | None = None
    #: The row before each recent prompt, to that prompt's id and position.
    prompt_parents: dict[int, tuple[int, int]] = {}
    #: The hash and size of the system prompt and tools in use.
    preamble: tuple[int, int] | None = None
    #: What parse/marks.py has last noted, by the name of the mark.
    marks: dict[str, int] = {}


class FileState(Saved):
    position: int = 0
    at: str | None = None
    session_id: str | None = None
    route: str | None = None
    #: Forks copy no api-request rows, so whatever follows one happened in this file.
    has_made_request: bool = False
    origin_turn_id: int | None = None
    #: Prompts before the first turn that it does not answer, such as /model.
    opening_prompts: list[Prompt] = []
    threads: dict[str, ThreadState] = {}
    #: Row uuid to agent id, for the agents that 1.0 clients write into the main file.
    chains: dict[str, str] = {}
    open_calls: dict[str, OpenCall] = {}
    #: When calls began to run, after any wait for permission.
    call_starts: dict[str, str] = {}
    early_outcomes: dict[str, Outcome] = {}
    #: Background task id to the prompt that started it.
    task_prompts: dict[str, int] = {}
    open_totals: list[ClientTotal] = []
    #: The size of each preamble that a request may name.
    preamble_bytes: dict[int, int] = {}
    in_oversized_line: bool = False
    #: Whether a row of the conversation has been read, as opposed to a title or the like.
    has_begun: bool = False
