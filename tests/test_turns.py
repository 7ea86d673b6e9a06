import pytest
from builder import Transcript, new_id, stamp


def rows(history, sql):
    return history.sql(sql).rows


def test_api_time_runs_from_the_request_to_the_last_block(session, history):
    session.prompt(0)
    session.row("api-request", 2, id="first")
    message_id = session.reply(5, requestRef="first")["message"]["id"]
    session.reply(9, id=message_id, requestRef="first")
    session.prompt(20)
    session.reply(23)
    assert rows(history, "SELECT api_ms, api_measured, stream_ms FROM turns ORDER BY at") == [
        (7000, 1, 4000),
        (3000, 0, 0),
    ]


def test_a_copy_with_new_timestamps_has_no_latency(claude, history):
    original = Transcript(claude)
    prompt, reply = original.prompt(0), original.reply(4)
    original.path.unlink()
    resumed = Transcript(claude)
    resumed.append(prompt, reply | {"sessionId": resumed.id, "timestamp": stamp(660)})
    assert rows(history, "SELECT session_id, api_ms FROM turns") == [(resumed.id, None)]


def test_a_named_copy_belongs_to_a_session_whose_file_is_gone(session, history):
    session.prompt(0)
    session.reply(1)
    fork = session.fork()
    fork.prompt(50)
    fork.reply(51, dimes=2)
    session.path.unlink()
    costs = {row["session_id"]: row["cost_usd"] for row in history.query("cost-by-session")}
    assert costs == pytest.approx({session.id: 0.1, fork.id: 0.2})
    assert rows(history, "SELECT session_id FROM prompts ORDER BY at") == [
        (session.id,),
        (fork.id,),
    ]


def test_a_copy_without_the_cache_split_does_not_double_the_write(session, history):
    written = {"cache_creation_input_tokens": 1000}
    split = {"cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    reply = session.reply(1, usage=written | split)
    Transcript(session.claude).reply(2, id=reply["message"]["id"], usage=written)
    assert rows(history, "SELECT cache_write_5m_tokens, cache_write_1h_tokens FROM turns") == [
        (0, 1000)
    ]


def test_a_copy_of_only_the_second_row_of_a_relayed_response(session, history):
    session.prompt(0)
    session.reply(1, id="chatcmpl-0")
    second = session.reply(2, id="chatcmpl-0")
    other = Transcript(session.claude)
    other.append(second | {"sessionId": other.id})
    assert rows(history, "SELECT session_id, cost_usd FROM turns") == [(session.id, 0.1)]


def test_calls_that_share_a_gateway_id_stay_separate(session, history):
    for at, failed in ((0, False), (10, True)):
        session.result(at + 2, session.call(at, tool_use_id="call_0"), error=failed)
    assert rows(history, "SELECT status FROM tool_calls ORDER BY at") == [("ok",), ("error",)]


def test_summed_iterations_take_the_tier_of_their_own_prompts(session, history):
    """Two requests of 60,000 tokens stay under Haiku 5.5's threshold of 100,000: $0.10 a million."""
    iteration = {"type": "message", "input_tokens": 60_000}
    usage = {"input_tokens": 120_000, "output_tokens": 0, "iterations": [iteration, iteration]}
    session.reply(0, model="claude-haiku-5-5", usage=usage)
    assert rows(history, "SELECT cost_usd FROM turns") == [(pytest.approx(0.012),)]


def test_turns_link_to_the_prompt_that_led_to_them(session, history):
    first = session.prompt(0)
    agent = session.agent()
    launch = {"status": "async_launched", "agentId": agent.agent_id}
    session.result(2, session.call(1, "Agent"), toolUseResult=launch)
    second = session.prompt(10)
    session.reply(11)
    agent.prompt(2)
    agent.reply(20)
    session.notify(30, agent.agent_id)
    session.reply(31)
    linked = rows(
        history, "SELECT uuid FROM turns t JOIN prompts p ON p.id = prompt_id ORDER BY t.at"
    )
    assert linked == [(row["uuid"],) for row in (first, second, first, first)]


@pytest.mark.parametrize(
    ("text", "fields", "expected"),
    [
        ("<ide_opened_file>a.py</ide_opened_file>\nFix it", {}, [("text", None)]),
        ("<system-reminder>Be brief</system-reminder>", {}, []),
        ("<command-name>/model</command-name>", {}, [("command", "model")]),
        ("<bash-input>ls</bash-input>", {}, [("shell", None)]),
        ("<bash-stdout>a.py</bash-stdout>", {}, []),
        ("<div> is broken", {}, [("text", None)]),
        ([{"type": "image", "source": {"data": "AAAA"}}], {}, [("text", None)]),
        ("<task-notification> means what?", {"origin": {"kind": "human"}}, [("text", None)]),
        ("Anything", {"promptSource": "system"}, []),
        ("Anything", {"origin": {"kind": "coordinator"}}, []),
    ],
)
def test_what_counts_as_a_prompt(session, history, text, fields, expected):
    session.prompt(0, text, **fields)
    assert rows(history, "SELECT kind, command FROM prompts") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Claude AI usage limit reached|1760000400", ("usage_limit", "unknown", None)),
        ("Weekly limit reached · resets 10am", ("usage_limit", "weekly", None)),
        ("You've hit your session limit · resets 1pm", ("usage_limit", "session", None)),
        ("You're out of extra usage · resets Feb 4", ("usage_limit", "extra", None)),
        ("API Error: 529 Overloaded", ("overloaded", None, 529)),
        ("API Error: Rate limit reached", ("unknown", None, None)),
    ],
)
def test_final_failures(session, history, text, expected):
    content = [{"type": "text", "text": text}]
    session.reply(0, 0, "<synthetic>", content=content, isApiErrorMessage=True, error="unknown")
    assert rows(history, "SELECT error_class, usage_limit, http_status FROM api_failures") == [
        expected
    ]


def test_a_request_without_a_response_failed_unless_a_person_cut_it_off(session, history):
    session.row("api-request", 0, id="failed", params={"model": "claude-opus-5"})
    session.row("api-request", 1, id="answered")
    session.reply(2, requestRef="answered")
    session.row("api-request", 3, id="escaped")
    session.prompt(4, "[Request interrupted by user]")
    session.row("api-request", 5, id="next")
    session.reply(6, requestRef="next")
    assert rows(history, "SELECT at, model FROM api_failures") == [(stamp(0), "claude-opus-5")]


def test_route_account_and_machine(session, history, configure, claude):
    configure(f'machine = "desk"\n[accounts]\nwork = "{claude}"')
    session.reply(0, id=new_id("msg_vrtx"))
    session.append({"type": "api-request-route", "provider": "firstParty", "credential": "key"})
    session.reply(1)
    assert rows(history, "SELECT machine, account, route FROM spend ORDER BY at") == [
        ("desk", "work", "vertex"),
        ("desk", "work", "firstParty/key"),
    ]


def test_a_custom_title_beats_a_later_one_by_the_client(session, history):
    session.append(
        {"type": "custom-title", "customTitle": "Mine"}, {"type": "ai-title", "aiTitle": "Its"}
    )
    assert rows(history, "SELECT title FROM sessions") == [("Mine",)]


def test_copies_never_remove_or_add_a_relayed_turn(session, history):
    session.prompt(0)
    first = session.reply(1, id="chatcmpl-0")
    session.prompt(2)
    second = session.reply(3, id="chatcmpl-0")
    session.append(first, second)
    fork = Transcript(session.claude)
    for row in (first, second):
        zeroed = row["message"] | {"usage": {}}
        fork.append(row | {"sessionId": fork.id, "requestSessionId": session.id, "message": zeroed})
    assert rows(history, "SELECT session_id, cost_usd FROM turns") == [(session.id, 0.1)] * 2


def test_commands_before_the_first_turn_stay_with_the_original(claude, history):
    originals = [Transcript(claude) for _ in range(6)]
    for session in originals:
        session.prompt(0, "<command-name>/model</command-name>")
        session.prompt(1)
        session.append({"type": "api-request", "id": "first", "timestamp": stamp(1)})
        session.reply(2)
        session.fork()
    assert set(rows(history, "SELECT session_id FROM prompts")) == {
        (each.id,) for each in originals
    }


def test_entrypoints_and_pull_requests_are_stored(session, history):
    session.reply(0, entrypoint="sdk-cli")
    session.reply(5, entrypoint="cli")
    session.append({"type": "pr-link", "prNumber": 7, "prRepository": "acme/shop"})
    query = "SELECT entrypoint FROM turns t JOIN places p ON p.id = place_id ORDER BY t.at"
    assert history.sql(query).rows == [("sdk-cli",), ("cli",)]
    assert history.sql("SELECT repository, number FROM pull_requests").rows == [("acme/shop", 7)]
