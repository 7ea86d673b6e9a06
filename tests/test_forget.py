import errno
import json
import os
import shutil
import sqlite3
from contextlib import closing
from random import Random

import pytest
from builder import new_id, seconds_now
from machines import Machine, checkout
from replay import contents, tangled_history, write
from support import fire, tables, wait_until

from ccwatch import History
from ccwatch.config import Home
from ccwatch.db import locks
from ccwatch.facts import key
from ccwatch.ingest import files, heartbeat, workers
from ccwatch.reports.request.capture.exchange import Body, Exchange, save
from ccwatch.store import repositories

SECRET = "/home/dev/zanzibar"
SHOP = "/home/dev/shop"


@pytest.fixture
def laptop(scratch):
    return Machine(scratch, "laptop", sync_dir=scratch / "sync")


@pytest.fixture
def desktop(scratch):
    return Machine(scratch, "desktop")


@pytest.fixture(autouse=True)
def keep_the_state_of_small_files_too(monkeypatch):
    monkeypatch.setattr(files, "_KEEP_STATE_FROM_BYTES", 0)


def title(session, text):
    session.append({"type": "custom-title", "customTitle": text, "sessionId": session.id})


def read_file(session, at, path):
    instructions = {"path": path, "content": {"path": path, "content": "Be brief."}}
    session.row("attachment", at, attachment={"type": "nested_memory", **instructions})
    session.result(at + 1, session.call(at, "Read", {"file_path": path}))


def secret_work(machine, cwd=SECRET):
    """A session with a row of every kind, and all that would give it away."""
    session = machine.session(cwd)
    session.common["gitBranch"] = "feature/quokka"
    session.prompt(0)
    title(session, "Wombat merger")
    read_file(session, 1, f"{cwd}/CLAUDE.md")
    agent = session.agent(agentType="Explore", description="Find the narwhal")
    call = session.call(5, "Agent", {"description": "Find the narwhal", "prompt": "Look."})
    session.result(6, call, toolUseResult={"status": "async_launched", "agentId": agent.agent_id})
    agent.prompt(6, "Look.")
    message = agent.reply(7)["message"]["id"]
    session.notify(9, agent.agent_id)
    session.total(started=0, dimes=9)
    with session.path.open("a") as file:
        file.write("damage, which is logged\n")
    payload = {"session_id": session.id, "cwd": str(cwd), "tool_use_id": call, "duration_ms": 5}
    fire("PostToolUse", payload, **machine.environment)
    words = ["zanzibar", "quokka", "Wombat", "narwhal", session.id, agent.agent_id, call, message]
    return session, words


def traces(words, *folders):
    found = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return {
        (path.name, word)
        for path in found
        for word in words
        if path.name != "config.toml" and word.encode() in path.read_bytes()
    }


@pytest.mark.parametrize("option", ["--project", "--session"])
def test_no_byte_is_left_and_nothing_comes_back(scratch, laptop, desktop, start, option):
    laptop.ingested()
    kept = laptop.session()
    kept.reply(0)
    daemon = start("daemon", env=os.environ | laptop.environment)
    wait_until(lambda: heartbeat.read(Home(laptop.home)))
    session, words = secret_work(laptop)
    if option == "--project":
        read_file(kept, 1, f"{SECRET}/notes.md")
        title(laptop.session(SECRET), "Wombat again")
    desktop.copy(session)
    wait_until(lambda: "zanzibar" in (laptop.home / "daemon.log").read_text())
    wait_until(lambda: laptop.dimes().get(SECRET) == 9)
    wait_until(lambda: list(laptop.home.glob("reports/*.html")))
    laptop.run("profile", "start", "narwhal", "--session", session.id)
    laptop.run("db", "backup")
    laptop.run("db", "sync")
    (laptop.home / "spool" / "7").write_text(f'Stop {session.id}\n{{"cwd": "{SECRET}", "unfini')
    request = Body({}, [json.dumps({"system": f"cwd: {SECRET}", "user": session.id}).encode()])
    (laptop.home / "captures").mkdir()
    save(Exchange(request, {}), laptop.home / "captures")
    unrelated = save(Exchange(Body({}, [b'"/home/dev/zanzib"']), {}), laptop.home / "captures")
    everywhere = (laptop.home, scratch / "sync")
    assert {word for _, word in traces(words, *everywhere)} == set(words)
    shop = {SHOP: laptop.dimes()[SHOP]}

    laptop.run("db", "forget", option, SECRET if option == "--project" else session.id[:8], "--yes")
    assert traces(words, *everywhere) == set() and laptop.dimes() == shop
    assert list(laptop.home.glob("reports/*.html")) and unrelated.exists()

    session.run_agent(20, 5)
    fire("Stop", {"session_id": session.id}, **laptop.environment)
    kept.reply(30)
    shop[SHOP] += 1
    wait_until(lambda: laptop.dimes() == shop)
    daemon.terminate()
    daemon.wait()
    os.utime(session.path)
    laptop.ingested()
    laptop.run("db", "merge", desktop.ingested(), *laptop.home.glob("backups/*.db"))
    laptop.run("db", "sync")
    assert traces(words, *everywhere) == set() and laptop.dimes() == shop
    assert laptop.select("PRAGMA foreign_key_check") == []
    laptop.run("uninstall", "--purge", "--yes")
    assert not laptop.home.exists()


def test_what_stays_is_as_if_the_rest_had_never_been(scratch, laptop):
    tangled_history(laptop.claude, Random(1))
    laptop.ingested()
    before = tables(laptop.home, {"tombstones", "later_rows"})
    tangled_history(scratch / "other", Random(2))
    for name, data in contents(scratch / "other").items():
        moved = data.replace(SHOP.encode(), SECRET.encode()).replace(b"/blog", b"/zanzibar/blog")
        write(laptop.claude, name, moved)
    secret_work(laptop)
    laptop.run("db", "forget", "--project", "zanzibar", "--yes")
    assert tables(laptop.home, {"tombstones", "later_rows"}) == before


def test_forget_asks_first(laptop):
    secret_work(laptop)
    asked = laptop.run("db", "forget", "--project", "zanzibar", input="n\n", exit_code=1)
    assert f"{SECRET}: 3 turns in 1 session, $0.90" in asked and laptop.dimes() == {SECRET: 9}
    laptop.run("db", "forget", "--project", "zanzibar", input="", exit_code=1)
    for wrong in ([], ["--session", ""], ["--project", "nowhere"], ["--project=a", "--session=b"]):
        laptop.run("db", "forget", *wrong, "--yes", exit_code=2)
    assert laptop.dimes() == {SECRET: 9}
    laptop.run("db", "forget", "--project", "zanzibar", input="y\n")
    assert laptop.dimes() == {}


def test_a_project_stays_out_wherever_it_was_but_new_work_is_stored(scratch, laptop, desktop):
    here = checkout(scratch / "zanzibar", "git@example.com:team/wombat.git")
    there = checkout(scratch / "island", "https://example.com/team/wombat")
    laptop.session(here).reply(0)
    laptop.run("db", "forget", "--project", here, "--yes")
    desktop.session(there).reply(0)
    desktop.session(here / "src").reply(0)
    desktop.session().reply(0)
    laptop.run("db", "merge", desktop.ingested())
    assert laptop.dimes() == {SHOP: 1}
    assert traces(["zanzibar", "wombat", "island"], laptop.home) == set()

    read_file(laptop.session(here), seconds_now() + 1, f"{here}/new.md")
    laptop.ingested()
    assert laptop.dimes() == {SHOP: 1, str(here): 1}
    assert (f"{here}/new.md",) in laptop.select("SELECT name FROM context_items")


def test_a_folder_does_not_take_the_projects_in_it_along(laptop, desktop):
    laptop.session("/home/dev").reply(0)
    laptop.session().reply(0)
    laptop.run("db", "forget", "--project", "/home/dev", "--yes")
    desktop.session("/home/dev").reply(0)
    desktop.session("/home/dev/blog").reply(0)
    laptop.run("db", "merge", desktop.ingested())
    assert laptop.dimes() == {SHOP: 1, "/home/dev/blog": 1}


@pytest.mark.parametrize("named", [True, False])
def test_a_fork_keeps_its_own_spend_and_does_not_inherit_the_forgotten(laptop, named):
    parent = laptop.session()
    parent.prompt(0)
    parent.reply(1, dimes=7)
    parent.total(started=0, dimes=7)
    laptop.ingested()
    fork = parent.fork(named)
    fork.prompt(10)
    fork.reply(11)
    fork.total(started=0, dimes=8)
    laptop.ingested()
    spent = laptop.dimes("session_id")
    (owner,) = (session_id for session_id in spent if spent[session_id] >= 7)
    laptop.run("db", "forget", "--session", owner, "--yes")
    del spent[owner]
    for _ in range(2):
        assert laptop.dimes("session_id") == spent and traces([owner], laptop.home) == set()
        os.utime(fork.path)
        os.utime(parent.path)
        laptop.ingested()


def test_a_forgotten_fork_takes_nothing_from_its_parent(laptop):
    parent = laptop.session()
    parent.prompt(0)
    parent.reply(1)
    parent.prompt(2)
    launch = {"status": "async_launched", "agentId": "a1"}
    parent.result(4, parent.call(3, "Agent", {"prompt": "Look."}), toolUseResult=launch)
    fork = parent.fork()
    fork.reply(5, dimes=4)
    laptop.run("db", "forget", "--session", fork.id, "--yes")
    os.utime(fork.path)
    laptop.ingested()
    parent.reply(6)
    parent.notify(13, "a1")
    laptop.ingested()
    assert laptop.dimes("session_id") == {parent.id: 3}
    assert laptop.select("SELECT count(prompt_id) FROM turns") == [(3,)]
    assert laptop.select("SELECT status, duration_ms FROM agent_invocations") == [("ok", 10_000)]


@pytest.mark.parametrize("how", ["forget", "exclude"])
@pytest.mark.parametrize("start_in", [SHOP, SECRET])
def test_a_session_in_two_projects_keeps_the_other(laptop, desktop, how, start_in):
    if how == "exclude":
        laptop.configure(exclude=[SECRET])
    session = laptop.session(start_in)
    for at, cwd in enumerate([start_in, SECRET, SHOP]):
        session.common["cwd"] = cwd
        session.prompt(10 * at)
        session.run_agent(10 * at + 1, 2)
        read_file(session, 10 * at + 5, f"{cwd}/notes.md")
        laptop.ingested()
    title(session, "Wombat merger")
    session.total(started=0, dimes=9)
    desktop.copy(session)
    if how == "forget":
        laptop.run("db", "forget", "--project", SECRET, "--yes")
    os.utime(session.path)
    for command in (
        ["sql", "SELECT 1", "--no-ingest"],
        ["ingest"],
        ["db", "merge", desktop.ingested()],
    ):
        laptop.run(*command)
        assert laptop.dimes() == {SHOP: 6 if start_in == SHOP else 3}
        assert laptop.select("SELECT count(*) FROM agent_invocations") == [
            (1 + (start_in == SHOP),)
        ]
        assert traces(["zanzibar", "Wombat"], laptop.home) == set()
        assert laptop.select("PRAGMA foreign_key_check") == []


def test_excluded_work_is_never_stored_until_the_exclusion_ends(laptop, desktop):
    laptop.configure(exclude=["/home/dev/zanz*"])
    laptop.ingested()
    with closing(sqlite3.connect(laptop.database)) as other:  # keeps every write in the log
        other.execute("SELECT * FROM turns")
        session, words = secret_work(laptop)
        read_file(laptop.session(), 0, f"{SECRET}/CLAUDE.md")
        title(laptop.session(SECRET), "Wombat again")
        laptop.ingested()
        title(session, "Wombat takeover")
        call = session.call(20, tool_use_id=new_id("toolu"))
        laptop.ingested()
        session.result(21, call)
        laptop.ingested()
        secret_work(desktop, f"{SECRET}/src")
        laptop.run("db", "merge", desktop.ingested())
        assert traces(words[:4], laptop.home) == set()
    assert traces(words[4:], laptop.home) == set() and laptop.dimes() == {SHOP: 1}
    laptop.configure()
    laptop.ingested()
    assert laptop.dimes() == {SHOP: 1, SECRET: 10}


def test_excluding_deletes_nothing_and_status_says_so(laptop):
    session = laptop.session(SECRET)
    session.reply(0)
    laptop.ingested()
    laptop.configure(exclude=[SECRET])
    session.reply(1)
    laptop.ingested()
    assert laptop.dimes() == {SECRET: 1}
    assert f"{SECRET} was stored before it was excluded" in laptop.run("status")
    laptop.configure(exclude=["zanzibar"])
    assert "exclude: zanzibar must start with" in laptop.run("ingest", exit_code=1)


def test_an_excluded_repository_takes_its_worktrees_and_links_along(scratch, laptop):
    root, worktree = checkout(scratch / "zanzibar", "x:y"), scratch / "elsewhere"
    worktree.mkdir()
    (worktree / ".git").write_text(f"gitdir: {root}/.git/worktrees/elsewhere")
    (scratch / "link").symlink_to(root)
    laptop.configure(exclude=[scratch / "link"])
    for cwd in (root, worktree, f"{root}-worktrees/fix", f"{root}-public"):
        laptop.session(cwd).reply(0)
    laptop.ingested()
    assert laptop.dimes() == {f"{root}-public": 1}


def test_a_snapshot_that_is_out_of_reach_is_reported_and_cleaned_later(scratch, laptop):
    _, words = secret_work(laptop)
    laptop.run("db", "sync")
    shutil.move(scratch / "sync", scratch / "unplugged")
    assert "traces remain" in laptop.run("db", "forget", "--project", SECRET, "--yes", exit_code=1)
    assert "Run: ccwatch db forget" in laptop.run("status")
    shutil.move(scratch / "unplugged", scratch / "sync")
    laptop.run("db", "forget")
    assert traces(words, laptop.home, scratch / "sync") == set()
    assert "db forget" not in laptop.run("status")


def test_a_hidden_transcript_is_read_once_and_then_from_where_it_grew(laptop):
    laptop.configure(exclude=[SECRET])
    session, _ = secret_work(laptop)
    laptop.ingested()
    assert "Nothing new" in laptop.run("ingest") and "Lag       none" in laptop.run("status")
    size = session.path.stat().st_size
    session.reply(50)
    assert History(laptop.home).ingest().read_bytes == session.path.stat().st_size - size


def test_a_session_in_two_projects_is_read_from_where_it_grew(scratch, laptop, desktop):
    for machine in (laptop, desktop):
        machine.configure(exclude=[SECRET], machine="laptop")
    session = laptop.session(SECRET)
    for at, cwd in enumerate([SECRET, SHOP, SECRET, SECRET, SHOP]):
        size = session.path.stat().st_size if at else 0
        session.common |= {"cwd": cwd, "gitBranch": "quokka" if cwd == SECRET else "main"}
        session.prompt(10 * at)
        session.call(10 * at + 1, "Read", {"file_path": f"{SECRET}/notes.md"})
        session.call(10 * at + 2, "Agent", {"description": "Find the narwhal"})
        assert History(laptop.home).ingest(laptop.claude).read_bytes == (
            session.path.stat().st_size - size
        )
        assert traces(["zanzibar", "quokka", "narwhal"], laptop.home) == set()
    desktop.copy(session)
    desktop.ingested()
    turns = "SELECT id, position, prompt_id, api_ms FROM turns ORDER BY position"
    assert laptop.select(turns) == desktop.select(turns) and laptop.dimes() == {SHOP: 4}


SPELLINGS = [
    "/Users/me/Zanzibar/Caf\u00e9",
    "/Users/me/zanzibar/caf\u00e9",
    "/Users/me/Zanzibar/Cafe\u0301",
]


@pytest.mark.parametrize("given", SPELLINGS)
def test_exclude_covers_every_spelling_of_a_folder(laptop, given):
    laptop.configure(exclude=[given])
    for cwd in SPELLINGS:
        laptop.session(f"{cwd}/src").reply(0)
        read_file(laptop.session(), 0, f"{cwd}/notes.md")
    laptop.ingested()
    assert laptop.dimes() == {SHOP: 3} and traces(["anzibar"], laptop.home) == set()


def test_forgetting_covers_every_spelling_of_a_folder(laptop, desktop):
    for cwd in SPELLINGS:
        laptop.session(cwd).reply(0)
    assert "3 turns in 3 sessions" in laptop.run("db", "forget", "--project", SPELLINGS[0], "--yes")
    desktop.session(SPELLINGS[0].upper()).reply(0)
    laptop.run("db", "merge", desktop.ingested())
    assert laptop.dimes() == {} and traces(["anzibar", "ANZIBAR"], laptop.home) == set()


def test_forgetting_spares_another_folder_that_differs_only_in_case(scratch, laptop, desktop):
    forgotten, kept = scratch / "acme", scratch / "Acme"
    forgotten.mkdir()
    if kept.exists():
        pytest.skip("this disk ignores case")
    kept.mkdir()
    for cwd in (forgotten, kept):
        laptop.session(cwd).reply(0)
        desktop.session(cwd).reply(0)
    laptop.run("db", "forget", "--project", forgotten, "--yes")
    laptop.run("db", "merge", desktop.ingested())
    assert laptop.dimes() == {str(kept): 2}


def test_a_tombstone_of_format_1_still_holds(laptop):
    with closing(sqlite3.connect(laptop.ingested())) as db, db:
        id = key(f"tree\n{SPELLINGS[0]}")
        db.execute("INSERT INTO tombstones VALUES (?, '2026-07-01T00:00:00.000Z', 0)", [id])
    for cwd in (SPELLINGS[0], SPELLINGS[2], SHOP):
        laptop.session(cwd).reply(0)
    laptop.ingested()
    assert laptop.dimes() == {SHOP: 1}


@pytest.fixture
def unreadable(monkeypatch):
    """The files that look-ups cannot open. Permissions would not stop a test that runs as root."""
    paths = set()

    def refusing(path, **options):
        if path in paths:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return open(path, **options)

    monkeypatch.setattr(repositories, "open", refusing, raising=False)
    return paths


def worktree_of(root, folder):
    folder.mkdir()
    (folder / ".git").write_text(f"gitdir: {root}/.git/worktrees/{folder.name}")
    return folder


def test_work_that_may_be_excluded_waits_until_its_repository_is_known(scratch, laptop, unreadable):
    secret, public = checkout(scratch / "zanzibar", "x:y"), checkout(scratch / "blog", "x:z")
    laptop.configure(exclude=[secret])
    for root, name in ((secret, "wombat"), (public, "draft")):
        session = laptop.session(worktree_of(root, scratch / name))
        session.reply(0, dimes=2)
        session.agent(agentType="Explore", description=f"Find the {name}")
        unreadable.add(f"{scratch}/{name}/.git")
    laptop.session().reply(0)
    for _ in range(2):
        assert f"{scratch}/draft/.git" in laptop.run("ingest")
        assert laptop.dimes() == {SHOP: 1} and traces(["wombat", "draft"], laptop.home) == set()
    unreadable.clear()
    laptop.ingested()
    assert laptop.dimes() == {SHOP: 1, str(public): 2} and traces(["wombat"], laptop.home) == set()
    assert "Nothing new" in laptop.run("ingest")


def test_with_nothing_excluded_such_work_is_stored_and_asked_about_later(
    scratch, laptop, unreadable
):
    root = checkout(scratch / "blog", "x:z")
    laptop.session(worktree_of(root, scratch / "draft")).reply(0, dimes=2)
    unreadable.add(f"{scratch}/draft/.git")
    laptop.ingested()
    assert laptop.dimes() == {f"{scratch}/draft": 2}
    unreadable.clear()
    laptop.session().reply(0)
    laptop.ingested()
    assert laptop.dimes() == {SHOP: 1, str(root): 2}


@pytest.mark.parametrize("exclude", [[], [SECRET]])
def test_no_repository_is_looked_up_under_the_write_lock(scratch, laptop, monkeypatch, exclude):
    laptop.configure(exclude=exclude)
    monkeypatch.setattr(workers, "TASK_BYTES", 5000)  # a batch for each file
    monkeypatch.setattr(workers, "worker_count", lambda *_: 0)
    locked, find = [], repositories.find

    def watched(*arguments):
        locked.append(locks.is_held(laptop.home / "write.lock"))
        return find(*arguments)

    monkeypatch.setattr(repositories, "find", watched)
    roots = [checkout(scratch / name, f"x:{name}") for name in "abc"]
    for root in roots:
        laptop.session(root / "src").reply(0)
    laptop.ingested()
    assert locked == [False] * 3 and laptop.dimes() == {str(root): 1 for root in roots}


@pytest.mark.parametrize("damage", [slice(0, 4096), slice(8192, 16384)])
def test_a_damaged_backup_is_named_and_does_not_stop_forgetting(laptop, damage):
    _, words = secret_work(laptop)
    laptop.ingested()
    laptop.run("db", "backup")
    data = bytearray(next(laptop.home.glob("backups/*.db")).read_bytes())
    data[damage] = bytes(damage.stop - damage.start)
    (laptop.home / "backups" / "broken.db").write_bytes(data)
    said = laptop.run("db", "forget", "--project", SECRET, "--yes", exit_code=1)
    assert f"may remain in {laptop.home}/backups/broken.db" in said and laptop.dimes() == {}
    assert {name for name, _ in traces(words, laptop.home)} == {"broken.db"}
