"""A made-up history of 400,000 tool calls, read into a database, with the truth about it.

A test file gets the fixture with `large = large_history.large`.
It is built once per run; LARGE_HISTORY_CALLS sets its
size. Times are milliseconds since the epoch. Every call runs alone, and nobody is asked for
permission, so a call's `ms` is both its wall time and its working time.
"""

import json
import os
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import count
from random import Random
from typing import NamedTuple

import pytest

from ccwatch import History

CALLS = int(os.environ.get("LARGE_HISTORY_CALLS", 400_000))
FIRST_MS = int(datetime(2026, 3, 20, tzinfo=UTC).timestamp() * 1000)
SPAN_MS = 200 * 86_400_000

#: Dollars per million tokens of each of COUNTS.
RATES = {
    "claude-opus-4-6": (5, 25, 6.25, 10, 0.5),
    "claude-sonnet-4-6": (3, 15, 3.75, 6, 0.3),
    "claude-haiku-4-5": (1, 5, 1.25, 2, 0.1),
}
UNPRICED = "local-llm"
COUNTS = "input_tokens output_tokens cache_write_5m_tokens cache_write_1h_tokens cache_read_tokens".split()

#: Tool, program, input and median milliseconds.
TOOLS = [
    ("Read", "", {"file_path": "/srv/cart.py"}, 15),
    ("Edit", "", {"file_path": "/srv/cart.py", "old_string": "a", "new_string": "b"}, 30),
    ("Grep", "", {"pattern": "total"}, 60),
    ("Bash", "git", {"command": "git status"}, 400),
    ("Bash", "pytest", {"command": "pytest"}, 4000),
    ("WebFetch", "", {"url": "https://example.com"}, 1500),
    ("mcp__stock__count", "stock", {}, 700),
]
#: Status and the result's text, each as often as it should occur.
OUTCOMES = [
    *[("ok", "Fine.")] * 36,
    ("error", "Exit code 1"),
    ("error", "File does not exist."),
    ("denied", "Permission to use this tool has been denied."),
    ("interrupted", "Sibling tool call errored"),
]
#: Each agent type and how often it fails.
AGENTS = {"Explore": 0.02, "Plan": 0.05, "general-purpose": 0.1, "reviewer": 0.3}
HTTP_ERRORS = {429: "rate_limit", 500: "server_error", 529: "overloaded"}
STOP_HOOKS = ("git", "make", "npm", "pytest", "mypy", "cargo", "eslint")
HOOK_STATUSES = {
    "hook_success": "ok",
    "hook_non_blocking_error": "error",
    "hook_blocking_error": "denied",
    "hook_cancelled": "interrupted",
}


class Spend(NamedTuple):
    """A turn, or what a client's total has of one model beyond the turns (`api_ms` is None)."""

    at: int
    session_id: str
    project: str
    cwd: str
    agent_type: str
    model: str
    #: As recorded, in the order of COUNTS.
    tokens: tuple
    #: Retries included.
    api_ms: int | None
    #: The size of the output of a turn that has neither its final count nor a total after it.
    uncounted_bytes: int = 0


class Call(NamedTuple):
    at: int
    agent_type: str
    tool: str
    program: str
    status: str
    text: str
    ms: int


class Run(NamedTuple):
    at: int
    agent_type: str
    status: str
    ms: int
    turns: list
    calls: list


class Failure(NamedTuple):
    at: int
    model: str
    error_class: str
    is_final: bool
    retry_wait_ms: int


class Hook(NamedTuple):
    event: str
    program: str
    status: str
    ms: int


@dataclass
class Large:
    history: History | None = None
    turns: list = field(default_factory=list)
    unlogged: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    failures: list = field(default_factory=list)
    hooks: list = field(default_factory=list)
    #: The client's own dollars, for the sessions that have a total.
    client_usd: dict = field(default_factory=dict)


def stamp(ms):
    return f"{datetime.fromtimestamp(ms // 1000, UTC):%Y-%m-%dT%H:%M:%S}.{ms % 1000:03d}Z"


def price(model, tokens):
    """None for the model without a price."""
    if model in RATES:
        return sum(n * rate for n, rate in zip(tokens, RATES[model], strict=True)) / 1e6
    return None


class _Session:
    """Writes one session's files, and adds what happened in it to the truth."""

    def __init__(self, truth, random, numbers):
        self.truth, self.random, self.numbers = truth, random, numbers
        self.id = f"{random.getrandbits(32):08x}-0000-4000-8000-{next(numbers):012d}"
        self.project = self.cwd = f"/nowhere/project-{random.randrange(40)}"
        self.now = self.started = FIRST_MS + random.randrange(SPAN_MS)
        self.has_total = random.random() < 0.5
        self.lines = defaultdict(list)
        self.agent_id, self.agent_type = None, "main"
        self.unlogged = defaultdict(Counter)
        self.first_turn = len(truth.turns)

    def row(self, type, **fields):
        row = {"type": type, "uuid": f"row-{next(self.numbers)}", "timestamp": stamp(self.now)}
        row |= {"sessionId": self.id, "cwd": self.cwd, "version": "2.1.100", **fields}
        if self.agent_id:
            row |= {"isSidechain": True, "agentId": self.agent_id}
        self.lines[self.agent_id].append(json.dumps(row, separators=(",", ":")))

    def say(self, content, **fields):
        self.row("user", message={"role": "user", "content": content}, **fields)

    def wait(self, median_ms):
        ms = 1 + min(round(median_ms * self.random.lognormvariate(0, 1)), 20 * median_ms)
        self.now += ms
        return ms

    def reply(self, block):
        random, asked_at = self.random, self.now
        while self.last_model and random.random() < 0.2:
            status, wait_ms = random.choice([*HTTP_ERRORS]), self.wait(300)
            self.now -= wait_ms  # the row comes before the pause that it announces
            self.row("system", subtype="api_error", error={"status": status}, retryInMs=wait_ms)
            failure = Failure(self.now, self.last_model, HTTP_ERRORS[status], False, wait_ms)
            self.truth.failures.append(failure)
            self.now += wait_ms
        self.wait(2000)
        model = self.last_model = self.model
        tokens = [random.randrange(low, high) for low, high in ((1, 50), (99, 900), (1, 3000))]
        tokens += [random.choice((0, 500)), random.randrange(20_000, 150_000)]
        is_uncounted = block["type"] == "tool_use" and random.random() < 0.2
        if is_uncounted:
            self.unlogged[model]["output_tokens"] += tokens[1] - 1
            tokens[1] = 1
        usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
        usage["cache_creation_input_tokens"] = tokens[2] + tokens[3]
        usage["cache_creation"] = {"ephemeral_1h_input_tokens": tokens[3]}
        usage["cache_read_input_tokens"] = tokens[4]
        message = {"id": f"msg_01{next(self.numbers):022d}", "model": model, "usage": usage}
        self.row("assistant", message=message | {"content": [block]})
        size = 0
        if is_uncounted and not self.has_total:
            size = len(json.dumps(block["input"], separators=(",", ":")))
        where = (self.id, self.project, self.cwd, self.agent_type, model)
        self.truth.turns.append(Spend(self.now, *where, (*tokens,), self.now - asked_at, size))

    def start_call(self, tool, input):
        call_id = f"toolu_01{next(self.numbers):022d}"
        self.reply({"type": "tool_use", "id": call_id, "name": tool, "input": input})
        return call_id, self.now

    def end_call(self, call_id, at, tool, program, status, text, **fields):
        result = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        self.say([result | {"is_error": status != "ok"}], **fields)
        call = Call(at, self.agent_type, tool, program, status, text, self.now - at)
        self.truth.calls.append(call)

    def use_tool(self):
        tool, program, input, median_ms = self.random.choice(TOOLS)
        call = self.start_call(tool, input)
        self.wait(median_ms)
        self.end_call(*call, tool, program, *self.random.choice(OUTCOMES))
        if self.random.random() < 0.4:
            kind = self.random.choice([*HOOK_STATUSES])
            program, ms = self.random.choice(("ruff", "prettier")), self.random.randrange(900)
            hook = {"type": kind, "hookEvent": "PostToolUse", "command": program, "durationMs": ms}
            self.row("attachment", attachment=hook)
            self.truth.hooks.append(Hook("PostToolUse", program, HOOK_STATUSES[kind], ms))

    def run_agent(self):
        agent_type = self.random.choice([*AGENTS])
        call_id, at = self.start_call("Agent", {"subagent_type": agent_type, "description": "Look"})
        turns, calls = len(self.truth.turns), len(self.truth.calls)
        models = self.model, self.last_model
        agent_id = self.agent_id = f"a{next(self.numbers):016x}"
        self.agent_type = agent_type
        self.model, self.last_model = self.random.choice([*RATES]), None
        self.say("Look around.")
        for _ in range(self.random.randrange(1, 16)):
            self.use_tool()
        self.reply({"type": "text", "text": "Found."})
        self.agent_id, self.agent_type = None, "main"
        self.model, self.last_model = models
        status, text = "ok", "Found."
        if self.random.random() < AGENTS[agent_type]:
            status, text = "error", "Agent terminated early due to an API error"
        done = self.truth.turns[turns:], self.truth.calls[calls:]
        self.truth.runs.append(Run(at, agent_type, status, self.now - at, *done))
        self.end_call(call_id, at, "Agent", "", status, text, toolUseResult={"agentId": agent_id})

    def answer_prompt(self):
        random = self.random
        self.model = random.choices([*RATES, UNPRICED], (60, 30, 9, 1))[0]
        self.say("Check the stock.")
        for _ in range(random.randrange(1, 9)):
            self.run_agent() if random.random() < 0.15 else self.use_tool()
        if random.random() < 0.01:
            text = [{"type": "text", "text": "5-hour limit reached"}]
            message = {"model": "<synthetic>", "content": text}
            self.row("assistant", message=message, isApiErrorMessage=True)
            self.truth.failures.append(Failure(self.now, self.last_model, "usage_limit", True, 0))
        else:
            self.reply({"type": "text", "text": "Done."})
        hooks = [Hook("Stop", name, "ok", random.randrange(200 * len(name))) for name in STOP_HOOKS]
        infos = [{"command": hook.program, "durationMs": hook.ms} for hook in hooks]
        self.row("system", subtype="stop_hook_summary", hookInfos=infos)
        self.truth.hooks += hooks
        self.wait(120_000)
        self.cwd = self.project + random.choice(("", "/src", "/docs"))

    def add_total(self):
        """It also has a title's tokens, and the output that the turns lack."""
        self.unlogged["claude-haiku-4-5"].update(input_tokens=300, output_tokens=12)
        last = self.truth.turns[-1]
        totals = defaultdict(Counter)
        for turn in self.truth.turns[self.first_turn :]:
            totals[turn.model].update(dict(zip(COUNTS, turn.tokens, strict=True)))
        for model, extra in self.unlogged.items():
            totals[model].update(extra)
            tokens = tuple(extra[name] for name in COUNTS)
            self.truth.unlogged.append(Spend(*last[:4], "main", model, tokens, None))
        usd = sum(price(model, [n[name] for name in COUNTS]) or 0 for model, n in totals.items())
        self.truth.client_usd[self.id] = usd = usd + self.random.random()
        usage = {
            model: {
                "inputTokens": n["input_tokens"],
                "outputTokens": n["output_tokens"],
                "cacheCreationInputTokens": n["cache_write_5m_tokens"] + n["cache_write_1h_tokens"],
                "cacheCreationEphemeral1hInputTokens": n["cache_write_1h_tokens"],
                "cacheReadInputTokens": n["cache_read_tokens"],
            }
            for model, n in totals.items()
        }
        row = {"type": "cost-state", "sessionId": self.id, "startTime": self.started}
        self.lines[None].append(json.dumps(row | {"totalCostUSD": usd, "modelUsage": usage}))

    def write(self, folder):
        self.last_model = None
        for _ in range(self.random.randrange(1, 40)):
            self.answer_prompt()
        if self.has_total:
            self.add_total()
        agents = folder / self.id / "subagents"
        agents.mkdir(parents=True)
        for agent_id, lines in self.lines.items():
            path = agents / f"agent-{agent_id}.jsonl" if agent_id else folder / f"{self.id}.jsonl"
            path.write_text("\n".join(lines) + "\n")


@cache
def _build(folder):
    truth, random, numbers = Large(), Random(1), count(1)
    while len(truth.calls) < CALLS:
        _Session(truth, random, numbers).write(folder / "claude" / "projects" / "-nowhere")
    truth.history = History(folder / "ccwatch", auto_ingest=False)
    assert truth.history.ingest(folder / "claude").problems == []
    shutil.rmtree(folder / "claude")
    return truth


@pytest.fixture
def large(scratch, tmp_path_factory):
    return _build(tmp_path_factory.getbasetemp() / "large")
