"""Generates five weeks of sample sessions on three projects, with a reviewer that got slower."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import NamedTuple

from ccwatch.demo.transcript_writer import Json, TranscriptWriter

_DAYS = 35
_REVIEWER_CHANGED_DAYS_AGO = 12
_OPUS, _SONNET, _HAIKU = "claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-4-5-20251001"
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
}
# The sample client's prices for those counts, in dollars per million tokens.
_RATES = {_OPUS: (4, 20, 5, 0.2), _SONNET: (2, 10, 2.5, 0.1), _HAIKU: (1, 5, 1.25, 0.1)}


class Project(NamedTuple):
    """A sample project, with the files and tasks that its sessions choose from."""

    path: str
    test_command: str
    files: list[str]
    tasks: list[str]


class AgentKind(NamedTuple):
    """How one type of sample subagent behaves."""

    model: str
    steps: int
    failure_rate: float
    description: str


_PROJECTS = [
    Project(
        "/home/dev/shop",
        "uv run pytest -q",
        ["shop/cart.py", "shop/checkout.py", "shop/stock.py", "tests/test_cart.py"],
        [
            "Fix rounding in cart totals",
            "Add gift cards",
            "Speed up search",
            "Retry failed payments",
        ],
    ),
    Project(
        "/home/dev/storefront",
        "npm test",
        ["src/App.tsx", "src/Basket.tsx", "src/api.ts"],
        ["Redo the basket page", "Fix the flaky login test", "Add dark mode"],
    ),
    Project(
        "/home/dev/warehouse",
        "cargo test",
        ["src/main.rs", "src/picking.rs"],
        ["Batch the picking lists", "Upgrade the database driver"],
    ),
]
_AGENTS = {
    "Explore": AgentKind(_HAIKU, 5, 0.01, "Find the code involved"),
    "Plan": AgentKind(_OPUS, 5, 0.0, "Plan the change"),
    "reviewer": AgentKind(_OPUS, 6, 0.05, "Review the diff"),
    "test-runner": AgentKind(_SONNET, 4, 0.18, "Run the tests and fix failures"),
}
_TOOLS = {"Agent": 3200, "Bash": 9000, "Edit": 1200, "Read": 1600, "mcp__tracker__search": 5200}


def write_history(projects: Path, now: datetime) -> None:
    """Write the sample transcripts into `projects`, ending at `now`."""
    for days_ago in range(_DAYS, -1, -1):
        random = Random(days_ago)
        midnight = (now - timedelta(days=days_ago)).replace(hour=0, minute=0, second=0)
        sessions = random.randint(2, 4) if midnight.weekday() < 5 else random.randint(0, 1)
        starts = [midnight + timedelta(hours=random.uniform(9, 17)) for _ in range(sessions)]
        if not days_ago:
            starts = [now - timedelta(minutes=50)]
        for start in starts:
            project = random.choices(_PROJECTS, weights=[5, 3, 2])[0]
            _Session(projects, project, Random(random.random()), start, days_ago).write(until=now)


class _Session:
    def __init__(
        self, projects: Path, project: Project, random: Random, start: datetime, days_ago: int
    ) -> None:
        self._project = project
        self._random = random
        self._has_new_reviewer = days_ago < _REVIEWER_CHANGED_DAYS_AGO
        self._task = random.choice(project.tasks)
        self._main = TranscriptWriter(
            random, start, random.choices([_OPUS, _SONNET], [4, 1])[0], {}
        )
        session_id = self._main.new_uuid()
        branch = self._task.lower().replace(" ", "-")
        self._main.common.update(
            sessionId=session_id, cwd=project.path, gitBranch=branch, version="2.1.358"
        )
        self._folder = projects / project.path.replace("/", "-") / session_id
        self._usages: list[Json] = []

    def write(self, until: datetime) -> None:
        main, random = self._main, self._random
        started = main.clock
        main.load("." * 24_000, _TOOLS)
        notes = {"path": f"{self._project.path}/CLAUDE.md", "content": "." * 7000}
        main.attach(notes["content"], type="instructions", files=[notes])
        for number in range(random.randint(2, 6)):
            if number and main.clock > until - timedelta(minutes=25):
                break
            main.say(random.choice(["Go on", "Now the tests", "Tidy up"]) if number else self._task)
            for _ in range(random.randint(3, 12)):
                if random.random() < 0.13:
                    self._delegate(random.choices(list(_AGENTS), [5, 1, 3, 3])[0])
                else:
                    self._use_tool(main)
            self._answer(main)
            hook = {"command": "prettier --write .", "durationMs": random.randint(400, 1600)}
            main.add("system", subtype="stop_hook_summary", hookInfos=[hook])
            main.wait(random.choice([20, 45, 90, 150, 600]))
        main.add("ai-title", aiTitle=self._task)
        self._write_total(started)
        main.save(self._folder.with_suffix(".jsonl"))

    def _call(self, writer: TranscriptWriter, tool: str, **arguments: str) -> str:
        random = self._random
        if random.random() < 0.012:
            writer.request()
            writer.wait(1)
            writer.add("system", subtype="api_error", error={"status": 529}, retryInMs=1200)
            writer.wait(1.2)
        tool_use_id = writer.new_id("toolu_01")
        tokens = round(random.lognormvariate(5.9, 0.8))
        block = {"type": "tool_use", "id": tool_use_id, "name": tool, "input": arguments}
        writer.respond(1 + tokens / (160 if writer.model == _HAIKU else 70), tokens, block)
        return tool_use_id

    def _answer(self, writer: TranscriptWriter) -> None:
        tokens = self._random.randint(200, 900)
        writer.respond(1 + tokens / 70, tokens, {"type": "text", "text": "Done."})

    def _use_tool(
        self, writer: TranscriptWriter, choices: str = "read read edit edit test git push"
    ) -> None:
        random, project = self._random, self._project
        action = random.choice(choices.split())
        path = f"{project.path}/{random.choice(project.files)}"
        if action == "read":
            call = self._call(writer, "Read", file_path=path)
            writer.wait(0.02)
            writer.result(call, "." * random.randint(1500, 14_000))
        elif action == "edit":
            new = "new\n" * random.randint(1, 25)
            call = self._call(writer, "Edit", file_path=path, old_string="old\n", new_string=new)
            writer.wait(0.2)
            missed = random.random() < 0.04
            writer.result(
                call, "String to replace not found" if missed else "Edited", is_error=missed
            )
        elif action == "test":
            call = self._call(writer, "Bash", command=project.test_command)
            writer.wait(random.lognormvariate(2.6, 0.6))
            failed = random.random() < 0.22
            writer.result(call, ("Exit code 1\n" if failed else "") + "." * 900, is_error=failed)
        else:
            call = self._call(
                writer, "Bash", command="git push" if action == "push" else "git diff"
            )
            asks = action == "push" and random.random() < 0.4
            if asks:
                writer.wait(random.lognormvariate(2.5, 1))
                writer.add("call-started", toolUseId=call)
            writer.wait(random.uniform(0.1, 0.9))
            decision = {"decision": "accept", "source": "user_temporary" if asks else "config"}
            writer.result(call, "." * random.randint(100, 3000), permissionDecision=decision)

    def _delegate(self, agent_type: str) -> None:
        main, random, kind = self._main, self._random, _AGENTS[agent_type]
        is_thorough = agent_type == "reviewer" and self._has_new_reviewer
        call = self._call(main, "Agent", subagent_type=agent_type, description=kind.description)
        agent_id = f"a{random.getrandbits(64):016x}"
        common = {**main.common, "isSidechain": True, "agentId": agent_id}
        agent = TranscriptWriter(random, main.clock, kind.model, common)
        agent.say(kind.description)
        agent.load(f"You are {agent_type}.".ljust(9000 if is_thorough else 3000, "."), _TOOLS)
        for _ in range(random.randint(2, kind.steps * (3 if is_thorough else 2))):
            self._use_tool(
                agent, "test edit read" if agent_type == "test-runner" else "read read git"
            )
        self._answer(agent)
        agent.save(self._folder / "subagents" / f"agent-{agent_id}.jsonl")
        self._usages += agent.usages
        main.clock = agent.clock
        failed = random.random() < kind.failure_rate
        text = "Agent terminated early due to an API error" if failed else "." * 1500
        main.result(call, text, is_error=failed, toolUseResult={"agentId": agent_id})

    def _write_total(self, started: datetime) -> None:
        """Add the client's cost total: every turn's tokens, plus a few for the title."""
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        title = {"model": _HAIKU, "input_tokens": 950, "output_tokens": 30}
        dollars = 0.0
        for usage in [*self._main.usages, *self._usages, title]:
            for (name, client_name), rate in zip(
                _COUNTS.items(), _RATES[usage["model"]], strict=True
            ):
                totals[usage["model"]][client_name] += usage.get(name, 0)
                dollars += usage.get(name, 0) * rate / 1e6
        self._main.rows.append(
            {
                "type": "cost-state",
                "sessionId": self._main.common["sessionId"],
                "startTime": int(started.timestamp() * 1000),
                "totalCostUSD": dollars,
                "modelUsage": totals,
            }
        )
