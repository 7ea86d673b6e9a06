"""Acts out one sample session: its prompts, tool calls, agents, waits and failures."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from typing import NamedTuple

from ccwatch.demo import catalog
from ccwatch.demo.allowance import Allowance
from ccwatch.demo.catalog import HAIKU, OPUS, SONNET
from ccwatch.demo.transcript_writer import Json, TranscriptWriter

_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
}
# The sample client's prices for those counts, in dollars per million tokens.
_RATES = {OPUS: (4, 20, 5, 0.2), SONNET: (2, 10, 2.5, 0.1), HAIKU: (1, 5, 1.25, 0.1)}
_COMPACT_AT_TOKENS = 165_000


class Task(NamedTuple):
    """What a session is about."""

    project: catalog.Project
    title: str
    feature: str
    branch: str
    prompts: int
    #: Whether it reads large files, with long breaks between prompts.
    is_large: bool
    has_new_reviewer: bool


class Session:
    """Writes the transcripts of one session. Rows later than `until` are left out."""

    def __init__(
        self, task: Task, random: Random, allowance: Allowance, start: datetime, until: datetime
    ) -> None:
        """Open the session at `start`."""
        self._task, self._random, self._allowance, self._until = task, random, allowance, until
        model = OPUS if task.is_large or task.prompts > 3 or random.random() < 0.5 else SONNET
        self._main = TranscriptWriter(random, start, model, {})
        self._id = self._main.new_uuid()
        self._main.common.update(
            sessionId=self._id, cwd=task.project.path, gitBranch=task.branch, version="2.1.358"
        )
        self._agents: dict[str, TranscriptWriter] = {}
        self._usages: list[Json] = []

    def write(self, projects: Path) -> datetime:
        """Write the session under `projects`, and return when it ended."""
        main, random, task = self._main, self._random, self._task
        started = main.clock
        self._load()
        for number in range(task.prompts):
            if main.clock < self._until:
                self._exchange(number)
                breaks = [60, 420, 900, 1500] if task.is_large else [20, 45, 90, 150, 240, 1200]
                main.wait(random.choice(breaks))
        title = {"type": "ai-title", "sessionId": self._id, "aiTitle": task.title}
        main.rows.append(title)
        # A session that is still open, or was killed, has no total.
        if main.clock < self._until and random.random() < 0.8:
            self._write_total(started)
        folder = projects / task.project.path.replace("/", "-") / self._id
        main.save(folder.with_suffix(".jsonl"), self._until)
        for agent_id, agent in self._agents.items():
            agent.save(folder / "subagents" / f"agent-{agent_id}.jsonl", self._until)
        return main.clock

    def _load(self) -> None:
        self._main.load("." * 24_000, catalog.TOOLS)
        notes = {"path": f"{self._task.project.path}/CLAUDE.md", "content": "." * 7000}
        self._main.attach(notes["content"], type="instructions", files=[notes])

    def _exchange(self, number: int) -> None:
        main, random, task = self._main, self._random, self._task
        if number and number == task.prompts - 1 and random.random() < 0.6:
            self._command("ship", 1800)
            self._use_tool(main, "test")
            self._push()
        elif number and random.random() < 0.18:
            self._command("review", 900)
            self._delegate("reviewer")
        else:
            main.say(random.choice(catalog.FOLLOW_UPS) if number else task.title)
            self._work(random.randint(8, 16) if task.is_large else random.randint(3, 12))
        self._answer(main)
        hook = {"command": "prettier --write .", "durationMs": random.randint(400, 1600)}
        main.add("system", subtype="stop_hook_summary", hookInfos=[hook])
        main.skill = None

    def _command(self, name: str, size: int) -> None:
        self._main.say(f"<command-name>/{name}</command-name>")
        self._main.say("." * size, isMeta=True)

    def _work(self, steps: int) -> None:
        main, random = self._main, self._random
        for _ in range(steps):
            if main.context_tokens > _COMPACT_AT_TOKENS:
                main.compact(random.uniform(40, 80), "." * 14_000)
                self._load()
            draw = random.random()
            if draw < 0.13:
                self._delegate(random.choices(list(catalog.AGENTS), [5, 1, 2, 4])[0])
            elif draw < 0.145 and not main.skill:
                call = self._call(main, "Skill", skill="migrations")
                main.result(call, "Launching skill: migrations")
                main.say("." * 9000, isMeta=True)
                main.skill = "migrations"
            else:
                self._use_tool(main, catalog.MAIN_ACTIONS)

    def _respond(self, writer: TranscriptWriter, tokens: int, *blocks: Json) -> None:
        if self._hit_limit(writer):
            writer.clock = self._allowance.blocked_until(writer.clock) or writer.clock
            writer.wait(self._random.uniform(120, 900))
            writer.say("Continue")
        if self._random.random() < 0.012:
            writer.retry(self._random.choice([529, 529, 500, 429]))
        usage = writer.respond(1 + tokens / (160 if writer.model == HAIKU else 70), tokens, *blocks)
        if writer.clock <= self._until:
            self._usages.append(usage)
            self._allowance.spend(writer.clock, _dollars(usage))

    def _limit_message(self, writer: TranscriptWriter) -> str | None:
        if reset := self._allowance.blocked_until(writer.clock):
            return f"You've hit your session limit · resets {reset.astimezone(UTC):%H:%M} (UTC)"
        return None

    def _hit_limit(self, writer: TranscriptWriter) -> bool:
        """Fail the main thread's request if the limit is used up. An agent checks between steps."""
        message = self._limit_message(writer) if writer is self._main else None
        if message:
            writer.give_up(429, message)
        return message is not None

    def _block(self, tool: str, **arguments: str) -> Json:
        tool_use_id = self._main.new_id("toolu_01")
        return {"type": "tool_use", "id": tool_use_id, "name": tool, "input": arguments}

    def _call(self, writer: TranscriptWriter, tool: str, **arguments: str) -> str:
        block = self._block(tool, **arguments)
        self._respond(writer, round(self._random.lognormvariate(5.7, 0.8)), block)
        return str(block["id"])

    def _answer(self, writer: TranscriptWriter) -> None:
        tokens = self._random.randint(200, 900)
        self._respond(writer, tokens, {"type": "text", "text": "." * round(tokens * 2.4)})

    def _use_tool(self, writer: TranscriptWriter, actions: str) -> None:
        random, project = self._random, self._task.project
        action = random.choice(actions.split())
        path = f"{project.path}/{random.choice(project.files)}"
        seconds, size = random.uniform(0.02, 0.3), random.randint(100, 3000)
        if action == "read":
            call = self._call(writer, "Read", file_path=path)
            size = random.randint(1500, 14_000)
            size *= 4 if self._task.is_large and writer is self._main else 1
        elif action == "edit":
            new = "new\n" * random.randint(1, 25)
            call = self._call(writer, "Edit", file_path=path, old_string="old\n", new_string=new)
            size = 150
        elif action == "test":
            call = self._call(writer, "Bash", command=project.test_command)
            seconds = min(random.lognormvariate(2.9, 0.6), 110)
        elif action == "tracker":
            call = self._call(writer, "mcp__tracker__search", query=self._task.feature)
            seconds, size = random.lognormvariate(0.5, 0.7), size * 4
        elif action == "search":
            call = self._call(writer, "Grep", pattern=self._task.feature)
        else:
            call = self._call(writer, "Bash", command="git diff")
        if action in ("test", "edit") and random.random() < 0.04:
            self._ask(writer, call)
        errors = catalog.ERRORS.get(action, {})
        (error,) = random.choices([*errors, ""], [*errors.values(), 1 - sum(errors.values())])
        writer.wait(120 if "timed out" in error else seconds)
        writer.result(call, error or "." * size, is_error=bool(error))

    def _ask(self, writer: TranscriptWriter, call: str) -> None:
        """Wait at a permission prompt, which now and then stays open over lunch."""
        random = self._random
        is_away = random.random() < 0.12
        writer.wait(random.uniform(900, 3600) if is_away else random.lognormvariate(2.5, 1))
        writer.approve(call)

    def _push(self) -> None:
        """Make two calls in one turn, so that the second queues behind a permission prompt."""
        main, random = self._main, self._random
        push = self._block("Bash", command="git push")
        pull_request = self._block("Bash", command="gh pr create --fill")
        self._respond(main, 260, push, pull_request)
        if random.random() < 0.1:
            main.wait(random.uniform(5, 40))
            main.result(push["id"], catalog.REFUSAL, is_error=True)
            main.result(pull_request["id"], "Sibling tool call errored", is_error=True)
            return
        self._ask(main, push["id"])
        for block in (push, pull_request):
            main.wait(random.uniform(0.8, 2.5))
            main.result(block["id"], "." * 300)

    def _delegate(self, agent_type: str) -> None:
        main, random = self._main, self._random
        is_thorough = agent_type == "reviewer" and self._task.has_new_reviewer
        kind = catalog.THOROUGH_REVIEWER if is_thorough else catalog.AGENTS[agent_type]
        description = kind.description.format(self._task.feature)
        if agent_type == "test-runner" and random.random() < 0.07:
            call = self._call(main, "Agent", subagent_type="test_runner", description=description)
            main.result(call, "Agent type 'test_runner' not found.", is_error=True)
        call = self._call(main, "Agent", subagent_type=agent_type, description=description)
        agent_id = f"a{random.getrandbits(64):016x}"
        common = {**main.common, "isSidechain": True, "agentId": agent_id}
        agent = self._agents[agent_id] = TranscriptWriter(random, main.clock, kind.model, common)
        agent.has_final_counts = random.random() < 0.8
        agent.say(description)
        system = f"You are {agent_type}.".ljust(9000 if is_thorough else 3000, ".")
        agent.load(system, catalog.TOOLS)
        error = self._run_agent(agent, kind)
        main.clock = agent.clock
        main.result(
            call, error or "." * 1500, is_error=bool(error), toolUseResult={"agentId": agent_id}
        )

    def _run_agent(self, agent: TranscriptWriter, kind: catalog.AgentKind) -> str | None:
        """Take an agent through its steps. Return its error, if it ends in one."""
        random = self._random
        status, message = 429, None
        for _ in range(random.randint(kind.max_steps // 3, kind.max_steps)):
            self._use_tool(agent, kind.actions)
            if message := self._limit_message(agent):
                break
        if not message and random.random() < kind.failure_rate:
            status = random.choices(list(catalog.API_ERRORS), [3, 1])[0]
            message = f"API Error: {status} {catalog.API_ERRORS[status]}"
            for _ in range(3):
                agent.retry(status)
        if message:
            agent.give_up(status, message)
            return f"Agent terminated early due to an API error: {message}"
        if random.random() < 0.03:
            agent.wait(random.uniform(2, 20))
            agent.say("[Request interrupted by user]")
            return "[Request interrupted by user for tool use]"
        self._answer(agent)
        return None

    def _write_total(self, started: datetime) -> None:
        """Add the client's cost total: every turn's tokens, plus a few for the title."""
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        usages = [*self._usages, {"model": HAIKU, "input_tokens": 950, "output_tokens": 30}]
        for usage in usages:
            for name, client_name in _COUNTS.items():
                totals[usage["model"]][client_name] += usage.get(name, 0)
        self._main.rows.append(
            {
                "type": "cost-state",
                "sessionId": self._id,
                "startTime": int(started.timestamp() * 1000),
                "totalCostUSD": sum(map(_dollars, usages)),
                "modelUsage": totals,
            }
        )


def _dollars(usage: Json) -> float:
    rates = zip(_COUNTS, _RATES[usage["model"]], strict=True)
    return float(sum(usage.get(name, 0) * rate for name, rate in rates)) / 1e6
