"""Several machines in one test, each with its own transcripts and its own ccwatch folder."""

import json
import shutil
from random import Random

from builder import Transcript
from click.testing import CliRunner
from replay import contents, tangled_history, write
from support import select

from ccwatch import Filters, History
from ccwatch.cli import cli


class Machine:
    def __init__(self, scratch, name, **settings):
        self.name = name
        self.claude, self.home = scratch / name / "claude", scratch / name / "ccwatch"
        self.database = self.home / "ccwatch.db"
        self.environment = {"CLAUDE_CONFIG_DIR": str(self.claude), "CCWATCH_HOME": str(self.home)}
        self.home.mkdir(parents=True)
        self.configure(**settings)

    def configure(self, **settings):
        values = {"machine": self.name, **settings}
        lines = (f"{key} = {json.dumps(value, default=str)}\n" for key, value in values.items())
        (self.home / "config.toml").write_text("".join(lines))

    def session(self, cwd="/home/dev/shop"):
        """In the folder that the client would choose."""
        session = Transcript(self.claude, str(cwd))
        folder = "".join(letter if letter.isalnum() else "-" for letter in str(cwd))
        session.path = self.claude / "projects" / folder / session.path.name
        return session

    def copy(self, session):
        """As it is now, subagents included."""
        folder = self.claude / session.path.parent.relative_to(session.claude)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(session.path, folder)
        if session.path.with_suffix("").is_dir():
            shutil.copytree(session.path.with_suffix(""), folder / session.id, dirs_exist_ok=True)

    def run(self, *arguments, exit_code=0, **options):
        arguments = [str(argument) for argument in arguments]
        result = CliRunner().invoke(
            cli, arguments, env=self.environment, catch_exceptions=False, **options
        )
        assert result.exit_code == exit_code, result.output
        return result.output

    def ingested(self):
        self.run("ingest")
        return self.database

    def select(self, sql, *parameters):
        return select(self.home, sql, *parameters)

    def dimes(self, by="project"):
        query = f"SELECT {by}, round(10 * sum(cost_usd)) FROM spend_totals GROUP BY 1"
        return dict(self.select(query))

    def answer(self, query, tz):
        return History(self.home, auto_ingest=False).query(query, Filters(tz=tz))


def checkout(folder, remote):
    (folder / ".git").mkdir(parents=True)
    (folder / ".git" / "config").write_text(f'[remote "origin"]\n\turl = {remote}\n')
    return folder


def scatter(files, machines, random):
    """Every file goes whole to one machine, and to the others whole, in part or not at all."""
    for name, data in files.items():
        owner = random.choice(machines)
        for machine in machines:
            lines = data.splitlines(keepends=True)
            kept = random.choice([0, random.randint(0, len(lines)), len(lines)])
            if part := data if machine is owner else b"".join(lines[:kept]):
                write(machine.claude, name, part)


def overlapping_team(scratch):
    """Three machines, and a fourth that has merged them."""
    team = laptop, desktop, runner = [Machine(scratch, name) for name in ("lap top", "007", "ci=1")]
    for seed, machine in enumerate(team):
        tangled_history(machine.claude, Random(seed), 40_000)
        for path in machine.claude.rglob("*.jsonl"):  # else their totals would pass for one chain
            path.write_text(path.read_text().replace('"startTime": 178', f'"startTime": 17{seed}'))
    for name, data in contents(laptop.claude).items():
        write(desktop.claude, name, data)

    # One repository at two paths, and one path that has held two.
    here = checkout(scratch / "b" / "api", "git@example.com:team/api.git")
    there = checkout(scratch / "a" / "backend", "https://example.com/team/api")
    laptop.session(here).run_agent(50_000, 7, "Plan", error=True)
    runner.session(there).run_agent(400_000, 9, "Plan", dimes=3)
    for machine in (laptop, runner):
        shutil.rmtree(scratch / "work", ignore_errors=True)
        folder = checkout(scratch / "work", f"https://example.com/{machine.name[:2]}")
        machine.session(folder).reply(-2_000_000, dimes=5)
        machine.ingested()

    # Copied in the middle of a response and of an agent's run, and again without its agent.
    session = laptop.session("/srv/blog")
    session.prompt(0)
    session.append({"type": "custom-title", "customTitle": "Ünïcode; 'x'", "sessionId": session.id})
    message = session.reply(1)["message"]["id"]
    desktop.copy(session)
    session.reply(2, dimes=4, id=message)
    call, agent = session.call(3, "Agent", {"subagent_type": "Explore"}), session.agent()
    agent.prompt(3)
    agent.result(5, agent.call(4), error=True)
    desktop.copy(session)
    agent.reply(6, dimes=2)
    session.result(9, call, toolUseResult={"agentId": agent.agent_id})
    session.total(started=0, dimes=8)
    session.reply(20, model="unpriced")
    runner.copy(session)
    shutil.rmtree(runner.claude / session.path.with_suffix("").relative_to(laptop.claude))

    merged = Machine(scratch, "merged")
    merged.run("db", "merge", *(machine.ingested() for machine in team))
    return team, merged


def assert_same_answer(columns, rows, expected):
    """Sums differ in their last digits, and with them the order of rows that tie."""
    assert list(columns) == expected.columns
    found, wanted = (
        [tuple(round(v, 9) if isinstance(v, float) else v for v in row) for row in each]
        for each in (rows, expected.rows)
    )
    assert len(found) == len(wanted) > 0
    assert set(found) == set(wanted), (set(found) - set(wanted), set(wanted) - set(found))
    if expected.columns[0] in ("day", "week", "agent_type"):
        assert found == wanted
    else:
        costs = expected.columns.index("cost_usd")
        assert [row[costs] for row in found] == [row[costs] for row in wanted]
