"""What the parser remembers between two reads of a file.

It is saved with the cursor, so a file gives the same facts however it is split into reads. Every
collection has a size limit, so reading an append takes constant time. None holds content.
"""

from typing import TypeVar

from msgspec import Struct

from ccwatch.facts import AgentCall, ClientTotal, Prompt, ToolCall, Turn
from ccwatch.metrics.working_time import Sibling

K = TypeVar("K")
V = TypeVar("V")


def remember(memory: dict[K, V], name: K, value: V, limit: int) -> V | None:
    """Add an entry. If that exceeds `limit`, remove and return the oldest."""
    memory[name] = value
    return memory.pop(next(iter(memory))) if len(memory) > limit else None


class Saved(Struct, array_like=True, gc=False):
    """Base for saved state. It is encoded as an array, so the order of fields matters."""


class OpenCall(Saved):
    """A tool call that awaits its result."""

    call: ToolCall
    path: str | None = None
    lines_added: int = 0
    lines_removed: int = 0
    agent: AgentCall | None = None
    #: The background task that it stops.
    stopped_task: str | None = None
    #: For a shell command: its timeout, and whether all its programs return at once.
    timeout_ms: int | None = None
    is_quick: bool = False
    #: Whether its latest progress row says that a PreToolUse hook started.
    is_at_hook: bool = False
    #: A command's first progress row: its time, and how long the command had run by then.
    ticked_at: str | None = None
    tick_ms: int = 0
    #: The run time in an MCP call's last progress row.
    reported_ms: int | None = None


class Launch(Saved):
    """What a tool's result says about the agent or workflow that it started."""

    task_id: str | None
    workflow_run_id: str | None
    is_background: bool
    is_resume: bool
    #: Whether a skill ran as an agent.
    is_forked_skill: bool
    tool_calls: int | None
    #: Why the agent failed, if the result claims success anyway.
    cause: str | None


class Outcome(Saved):
    """How a tool call ended."""

    at: str | None
    status: str
    error_class: str | None
    result_bytes: int
    launch: Launch | None = None
    #: As in working_time.Evidence.
    was_asked: bool | None = None
    reported_ms: int | None = None


class Request(Saved):
    """An API request that awaits its response."""

    at: str
    model: str | None
    purpose: str | None


class Relayed(Saved):
    """The latest row of a response whose id a gateway made up."""

    turn_id: int
    input_counts: tuple[int, int, int]
    has_stop_reason: bool
    has_output: bool
    #: `ThreadState.inputs` at that row.
    inputs: int


class ThreadState(Saved):
    """The state of one conversation in a file: the main one or an agent's."""

    id: int
    session_id: str
    agent_id: str | None
    cwd: str = ""
    branch: str | None = None
    client_version: str | None = None
    entrypoint: str | None = None
    #: Time and session of the last message: the best guess at when the next request went out.
    last_at: str | None = None
    last_session_id: str | None = None
    prompt_id: int | None = None
    unanswered: Prompt | None = None
    response: Turn | None = None
    response_uuids: list[str] = []
    #: The response's model, as its latest row spells it.
    response_model: str | None = None
    #: Made-up message id, to the response that it last stood for.
    relayed: dict[str, Relayed] = {}
    #: How many user rows there have been.
    inputs: int = 0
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
    """The state of one file."""

    position: int = 0
    at: str | None = None
    session_id: str | None = None
    route: str | None = None
    first_entrypoint: str | None = None
    permission_mode: str | None = None
    #: The client version that is known to log the progress of shell commands in this file.
    progress_version: str | None = None
    #: NAME@TEAM, if the file is the session of a teammate that runs in a process of its own.
    teammate: str | None = None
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
    #: The finished calls of the latest turns, which later calls of those turns queue behind.
    finished_calls: dict[int, list[Sibling]] = {}
    #: The name of each teammate that was started here, to its NAME@TEAM.
    teammates: dict[str, str] = {}
    early_outcomes: dict[str, Outcome] = {}
    #: Background task id to the prompt that started it.
    task_prompts: dict[str, int] = {}
    open_totals: list[ClientTotal] = []
    #: The size of each preamble that a request may name.
    preamble_bytes: dict[int, int] = {}
    in_oversized_line: bool = False
    #: Whether a row of the conversation has been read, as opposed to a title or the like.
    has_begun: bool = False
    has_user_row: bool = False
