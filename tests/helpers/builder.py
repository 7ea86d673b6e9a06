"""Makes transcripts row by row. Times are seconds after 10:00 UTC on Wednesday 2026-06-10.

A reply of `dimes=1` has 10,000 input and 2,000 output tokens of an Opus at $5 and $25: $0.10.
"""

import itertools
import json
import uuid
from datetime import UTC, datetime, timedelta

START = datetime(2026, 6, 10, 10, tzinfo=UTC)
OPUS = "claude-opus-4-8"
_numbers = itertools.count(1)


def stamp(seconds):
    return (START + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")[:-6] + "Z"


def seconds_now():
    return (datetime.now(UTC) - START).total_seconds()


def new_uuid():
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(next(_numbers))))


def new_id(prefix):
    return f"{prefix}_01{next(_numbers):022d}"


class Transcript:
    def __init__(self, claude, cwd="/home/dev/shop", path=None, **common):
        self.claude = claude
        self.common = {"sessionId": new_uuid(), "cwd": cwd, "version": "2.1.100", **common}
        self.id = self.common["sessionId"]
        self.path = path or claude / "projects" / "-home-dev-shop" / f"{self.id}.jsonl"
        self.rows = []

    def append(self, *rows):
        self.rows += rows
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write("".join(json.dumps(row) + "\n" for row in rows))

    def row(self, type, at, **fields):
        parent = self.rows[-1].get("uuid") if self.rows else None
        row = {"parentUuid": parent, **self.common, "type": type, "uuid": new_uuid()}
        self.append(row | {"timestamp": stamp(at)} | fields)
        return self.rows[-1]

    def prompt(self, at, text="Check the stock.", **fields):
        return self.row("user", at, message={"role": "user", "content": text}, **fields)

    def reply(self, at, dimes=1, model=OPUS, id=None, content=None, usage=(), **fields):
        message = {
            "id": id or new_id("msg"),
            "model": model,
            "content": content or [{"type": "text", "text": "Done."}],
            "usage": {
                "input_tokens": 10_000 * dimes,
                "output_tokens": 2_000 * dimes,
                **dict(usage),
            },
        }
        return self.row("assistant", at, message=message, **fields)

    def call(self, at, tool="Bash", input=None, tool_use_id=None, **fields):
        tool_use_id = tool_use_id or new_id("toolu")
        block = {"type": "tool_use", "id": tool_use_id, "name": tool, "input": input or {}}
        self.reply(at, content=[block], **fields)
        return tool_use_id

    def result(self, at, tool_use_id, text="ok", error=False, **fields):
        block = {
            "type": "tool_result",
            "tool_use_id": tool_use_id,
            "content": text,
            "is_error": error,
        }
        return self.row("user", at, message={"role": "user", "content": [block]}, **fields)

    def agent(self, agent_id=None, folder="subagents", **meta):
        agent_id = agent_id or f"a{next(_numbers):016x}"
        path = self.path.with_suffix("") / folder / f"agent-{agent_id}.jsonl"
        agent = Transcript(
            self.claude, path=path, **self.common, isSidechain=True, agentId=agent_id
        )
        agent.agent_id = agent_id
        if meta:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".meta.json").write_text(json.dumps(meta))
        return agent

    def run_agent(
        self, at, seconds, agent_type="Explore", dimes=1, text="Found.", error=False, system=None
    ):
        """The call costs $0.10, and the agent's one reply `dimes`."""
        call = self.call(at, "Agent", {"subagent_type": agent_type, "description": "Look"})
        agent = self.agent()
        agent.prompt(at, "Look around.")
        if system:
            agent.row(
                "attachment", at, attachment={"type": "prompt_snapshot", "systemPrompt": [system]}
            )
        agent.reply(at + seconds / 2, dimes)
        self.result(at + seconds, call, text, error, toolUseResult={"agentId": agent.agent_id})
        return call

    def notify(self, at, task_id, status="completed"):
        text = f"<task-notification><task-id>{task_id}</task-id><status>{status}</status>"
        return self.prompt(at, f"{text}</task-notification>")

    def total(self, started, dimes):
        usage = {"inputTokens": 10_000 * dimes, "outputTokens": 2_000 * dimes}
        self.append(
            {
                "type": "cost-state",
                "sessionId": self.id,
                "startTime": (START.timestamp() + started) * 1000,
                "totalCostUSD": dimes / 10,
                "modelUsage": {OPUS: usage},
            }
        )

    def fork(self, named=True):
        """As --fork-session copies history: under the new session's id."""
        fork = Transcript(self.claude, self.common["cwd"])
        for row in self.rows:
            if "uuid" in row:
                origin = (
                    {"requestSessionId": self.id} if named and row["type"] == "assistant" else {}
                )
                fork.append({**origin, **row, "sessionId": fork.id})
        return fork
