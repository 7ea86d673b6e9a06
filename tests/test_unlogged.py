import pytest
from builder import Transcript


def unlogged(history):
    return {row["session_id"]: row["unlogged_usd"] for row in history.query("cost-by-session")}


def test_a_fork_starts_from_its_parents_last_total_before_it(session, history):
    session.prompt(0)
    session.reply(1)
    session.total(started=0, dimes=3)
    fork = session.fork()
    fork.prompt(10)
    fork.reply(11)
    fork.total(started=0, dimes=8)
    session.prompt(20)
    session.reply(21)
    session.total(started=0, dimes=4)
    assert unlogged(history) == pytest.approx({session.id: 0.2, fork.id: 0.4})
    assert [row["difference_usd"] for row in history.query("reconciliation")] == pytest.approx(
        [0, 0]
    )


def test_a_fork_has_none_until_its_parents_total_is_known(session, history):
    session.prompt(0)
    session.reply(1)
    fork = session.fork()
    fork.prompt(10)
    fork.reply(11)
    fork.total(started=0, dimes=8)
    assert unlogged(history) == {session.id: 0, fork.id: 0}
    assert [row["client_usd"] for row in history.query("reconciliation")] == [None]
    session.total(started=0, dimes=3)
    assert unlogged(history) == pytest.approx({session.id: 0.2, fork.id: 0.4})


def test_a_branch_starts_from_zero(session, history):
    session.prompt(0)
    session.reply(1)
    branch = session.fork()
    branch.prompt(10)
    branch.reply(11)
    branch.total(started=9, dimes=3)
    assert unlogged(history) == pytest.approx({session.id: 0, branch.id: 0.2})


def test_an_agent_that_outlives_the_last_main_row_is_not_counted_twice(session, history):
    session.reply(1)
    session.total(started=0, dimes=5)
    assert unlogged(history) == pytest.approx({session.id: 0.4})
    agent = session.agent()
    agent.prompt(2)
    agent.reply(60, dimes=4)
    assert unlogged(history) == {session.id: 0}


def test_it_is_dated_and_placed_with_the_last_turn(session, history):
    session.reply(1)
    session.reply(86400, cwd="/home/dev/blog")
    session.total(started=0, dimes=3)
    assert [(r["day"], r["cwd"], r["unlogged_usd"]) for r in history.cost("day,cwd")] == [
        ("2026-06-10", "/home/dev/shop", 0),
        ("2026-06-11", "/home/dev/blog", pytest.approx(0.1)),
    ]


def test_a_fork_that_copied_only_a_summary(session, history):
    session.reply(1)
    boundary = session.row("system", 2, subtype="compact_boundary")
    session.total(started=0, dimes=3)
    fork = Transcript(session.claude)
    fork.append(boundary | {"sessionId": fork.id})
    fork.reply(11)
    fork.total(started=0, dimes=4)
    assert unlogged(history) == pytest.approx({session.id: 0.2, fork.id: 0})


@pytest.fixture(params=["at once", "parents first", "forks first"])
def read(request, history):
    """Returns the unlogged spend of each of the sessions, whose files are read in some order."""

    def in_order(*sessions):
        if request.param != "at once":
            for session in sessions[:: 1 if request.param == "parents first" else -1]:
                history.ingest(session.path)
        found = unlogged(history)
        return pytest.approx([found.get(session.id, 0) for session in sessions])

    return in_order


def fork_of(parent, dimes, turn_at=None, named=True, started=0):
    fork = parent.fork(named)
    if turn_at:
        fork.prompt(turn_at - 1)
        fork.reply(turn_at)
    fork.total(started, dimes)
    return fork


def test_a_fork_of_a_fork_that_made_no_turn(session, read):
    session.reply(1)
    session.total(started=0, dimes=3)
    asked_aside = fork_of(session, dimes=7)
    assert read(session, asked_aside, fork_of(asked_aside, 9, turn_at=21)) == [0.2, 0.4, 0.1]


def test_a_sibling_is_not_taken_for_a_parent(session, read):
    session.reply(1)
    session.total(started=0, dimes=3)
    forks = [fork_of(session, 7), fork_of(session, 5, turn_at=11), fork_of(session, 7, turn_at=21)]
    assert read(session, *forks) == [0.2, 0.4, 0.1, 0.3]


def test_two_forks_with_one_total_count_it_once(session, history):
    session.reply(1)
    session.total(started=0, dimes=3)
    fork_of(fork_of(session, 7), 7)
    assert sum(unlogged(history).values()) == pytest.approx(0.6)


def test_a_fork_of_a_session_that_made_no_turn(session, read):
    session.prompt(0)
    session.total(started=0, dimes=3)
    assert read(session, fork_of(session, 5, turn_at=11)) == [0.3, 0.1]


def test_a_fork_of_a_fork_whose_copies_are_not_marked(session, history):
    session.reply(1)
    session.total(started=0, dimes=3)
    fork_of(fork_of(session, 5, turn_at=11, named=False), 7, turn_at=21, named=False)
    (total,) = history.cost("")
    assert total["turns"] == 3 and 0.3 < total["cost_usd"] < 0.7 + 1e-9


def test_without_its_parents_file_a_fork_is_not_taken_for_a_branch(session, history):
    session.reply(1)
    session.total(started=5, dimes=3)  # killed, then resumed for a side question
    fork = fork_of(session, 5, turn_at=11, started=5)
    away = session.path.rename(session.path.with_suffix(".away"))
    assert unlogged(history) == {session.id: 0, fork.id: 0}
    away.rename(session.path)
    assert unlogged(history) == pytest.approx({session.id: 0.3, fork.id: 0.1})


@pytest.mark.parametrize("has_command", [True, False])
def test_a_branch_is_known_by_its_command_or_its_parents_file(session, history, has_command):
    session.reply(1)
    branch = session.fork()
    if has_command:
        command = "<command-name>/branch</command-name>"
        branch.row("system", 9, subtype="local_command", content=command)
    branch.reply(11)
    branch.total(started=9, dimes=3)
    away = session.path.rename(session.path.with_suffix(".away"))
    assert unlogged(history)[branch.id] == pytest.approx(0.2 if has_command else 0)
    away.rename(session.path)
    assert unlogged(history)[branch.id] == pytest.approx(0.2)


def test_a_fork_has_none_if_its_parents_last_total_was_never_read(session, history):
    session.reply(1)
    session.total(started=0, dimes=1)
    history.ingest()
    session.reply(5, dimes=4)
    session.total(started=0, dimes=5)
    fork = fork_of(session, 6, turn_at=11)
    session.path.unlink()
    assert unlogged(history) == {session.id: 0, fork.id: 0}
