"""Feeds a config folder to ccwatch in random pieces and order."""

import shutil

from builder import Transcript
from support import tables

from ccwatch import History


def contents(folder):
    files = sorted(path for path in (folder / "projects").rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def write(claude, name, data):
    (claude / name).parent.mkdir(parents=True, exist_ok=True)
    with (claude / name).open("ab") as file:
        file.write(data)


def clean_pass(files, claude, home):
    for folder in (claude, home):
        shutil.rmtree(folder, ignore_errors=True)
    for name, data in files.items():
        write(claude, name, data)
    History(home).ingest()
    return tables(home)


def in_pieces(files, claude, home, random, most_cuts=6, ingest_rate=0.7):
    """Cuts fall anywhere, in the middle of a line or a character too."""
    for folder in (claude, home):
        shutil.rmtree(folder, ignore_errors=True)
    pieces = {}
    for name, data in files.items():
        cuts = sorted(random.randint(0, len(data)) for _ in range(random.randint(0, most_cuts)))
        pieces[name] = [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]
    history = History(home)
    while pieces:
        name = random.choice(sorted(pieces))
        write(claude, name, pieces[name].pop(0))
        if not pieces[name]:
            del pieces[name]
        if random.random() < 0.1:
            (claude / name).touch()  # the same size at a new time: it is read again from the start
        if random.random() < ingest_rate:
            history.ingest()
    history.ingest()
    return tables(home)


def tangled_history(claude, random, step_seconds=170):
    """Sessions with agents of each kind, forks, totals, and ids that a gateway made up."""
    clock = iter(range(0, 10**7, step_seconds))
    sessions = [Transcript(claude)]
    sessions[0].prompt(next(clock))
    for _ in range(14):
        session, at = random.choice(sessions), next(clock)
        action = random.choice(
            "prompt compact empty tool agent background fork total relay warmup".split()
        )
        if action == "prompt":
            session.prompt(at, cwd=random.choice(["/home/dev/shop/src", "/home/dev/blog"]))
            session.reply(at + 1)
        elif action == "empty":
            session.reply(at, dimes=0, usage={"output_tokens": 50})
        elif action == "compact":
            session.row("system", at, subtype="compact_boundary")
        elif action == "tool":
            usage = {
                "cache_read_input_tokens": random.choice([0, at]),
                "cache_creation_input_tokens": at,
            }
            call = session.call(at, usage=usage)
            session.result(at + 2, call, "." * random.randint(1, 3000), random.random() < 0.5)
        elif action == "agent":
            session.run_agent(at, 60, random.choice(["Explore", "Plan"]))
        elif action == "background":
            agent = session.agent()
            call = session.call(at, "Agent", {"prompt": "Look."})
            launch = {"status": "async_launched", "agentId": agent.agent_id}
            session.result(at + 1, call, toolUseResult=launch)
            agent.prompt(at + 1, "Look.")
            agent.result(at + 30, agent.call(at + 20))
            random.choice(sessions).notify(at + 100, agent.agent_id)
        elif action == "fork":
            sessions.append(session.fork(named=random.random() < 0.7))
            sessions[-1].prompt(at)
            sessions[-1].reply(at + 1)
        elif action == "total":
            session.total(started=0, dimes=at // 50)
        elif action == "relay":
            session.reply(at, id="chatcmpl-0")
            session.result(at + 2, session.call(at + 1, id="chatcmpl-0", tool_use_id="call_0"))
        else:
            agent = session.agent()
            agent.prompt(at, "Warmup")
            agent.reply(at + 1)
