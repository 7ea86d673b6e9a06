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
