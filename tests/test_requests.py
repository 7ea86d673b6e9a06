import json

import pytest
from builder import OPUS
from pytest import approx
from samples import captured, conversation, save, text, tool


@pytest.fixture
def analyze(cli, scratch):
    def run(*values, options=()):
        paths = [
            save(scratch / f"{nth}.json", value) if isinstance(value, dict) else value
            for nth, value in enumerate(values)
        ]
        return json.loads(cli("request", "analyze", *paths, *options, "--format", "json").stdout)

    return run


def column(found, key="tokens"):
    return {component["name"]: component[key] for component in found["components"]}


def test_a_capture_is_reconciled_to_its_bill(analyze, home):
    found = analyze(captured(conversation(), fresh=500, written=2000, read=7500))
    assert column(found) == {
        "read": 2000,
        "mcp__depot__stock": 3000,
        "system": 2500,
        "user[0]": 1000,
        "assistant[1]": 250,
        "tool_result[2]": 750,
        "user[2]": 500,
    }
    kinds = "tool_def system tool_def history tool_result current_user history".split()
    assert list(column(found, "kind").values()) == kinds
    assert (found["reconciled"], found["cached"], found["total_usd_cold"]) == (
        True,
        True,
        approx(0.05),
    )
    assert found["total_usd_effective"] == approx(0.0025 + 0.0125 + 0.00375)
    assert found["billed_usd"] == approx(0.01875 + 0.0025)
    # The cache holds the tools and the system prompt, so those paid $0.50 and the rest $6.
    assert column(found, "usd_effective")["user[0]"] == approx(0.006)
    assert found["dead_tools"] == ["mcp__depot__stock"]
    assert (found["wasted_usd_cold"], found["wasted_usd_effective"]) == approx((0.015, 0.0015))
    assert not home.exists()


def test_without_usage_it_says_that_it_estimates(analyze):
    found = analyze(conversation(), options=["--bytes-per-token", "2.5"])
    assert (found["total_tokens"], found["reconciled"]) == (16_000, False)
    assert (found["total_usd_cached"], found["total_usd_effective"]) == (approx(0.008), None)
    assert "estimated at 2.5 bytes" in found["caveats"][0]
    assert column(analyze(conversation()))["mcp__depot__stock"] == 5333


def test_prose_and_schema(analyze):
    schema = {"type": "object", "properties": {"description": {"description": "y" * 600}}}
    request = conversation(tools=[tool("read", 2000, input_schema=schema)])
    found = analyze(request, options=["--bytes-per-token", "1"])
    bare = '{"name":"read","input_schema":{"type":"object","properties":{"description":{"description":""}}},'
    schema_bytes = len(bare + '"description":""}')
    assert column(found, "schema_tokens")["read"] == schema_bytes
    assert column(found, "prose_tokens")["read"] == 2000 - schema_bytes


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"cache_creation": {"ephemeral_1h_input_tokens": 10_000}}, 0.1),
        ({"inference_geo": "us"}, 0.0625 * 1.1),
        ({"service_tier": "batch"}, 0.0625 / 2),
    ],
)
def test_the_rates_are_those_of_a_stored_turn(analyze, usage, usd):
    found = analyze(captured(conversation(), written=10_000, **usage))
    assert found["total_usd_effective"] == approx(usd)


def test_an_unknown_model_has_no_price_until_one_is_given(analyze, configure):
    capture = captured(conversation(model="local"), fresh=10_000)
    found = analyze(capture)
    assert (found["total_usd_cold"], found["wasted_usd_cold"]) == (None, None)
    assert "No price for local" in found["caveats"][-1]
    assert analyze(capture, options=["--model", OPUS])["total_usd_cold"] == approx(0.05)
    rates = "input output cache_write_5m cache_write_1h cache_read".split()
    configure('[[prices]]\nmodel = "local"\n' + "".join(f"{rate} = 2\n" for rate in rates))
    assert analyze(capture)["total_usd_cold"] == approx(0.02)


def test_a_call_in_the_response_counts(analyze):
    call = {"type": "tool_use", "id": "2", "name": "mcp__depot__stock"}
    assert analyze(captured(conversation(), fresh=10_000, content=[call]))["dead_tools"] == []


def test_a_deferred_tool_counts_only_once_it_is_loaded(analyze):
    request = conversation(tools=[tool(name, 900, defer_loading=True) for name in "ab"])
    reference = [{"type": "tool_reference", "tool_name": "b"}]
    request["messages"][2]["content"][0]["content"] = reference
    found = analyze(request)
    assert (found["dead_tools"], "a" in column(found)) == (["b"], False)


def test_pictures_and_documents_are_not_sized_by_their_base64(analyze):
    def with_attached(kind):
        attached = {"type": kind, "source": {"type": "base64", "data": "A" * 3_000_000}}
        return conversation(system=[text(9000)], messages=[{"role": "user", "content": [attached]}])

    assert column(analyze(with_attached("image")))["user[0]"] == approx(1600, abs=20)
    found = analyze(captured(with_attached("document"), fresh=60_000))
    assert column(found)["system"] == 4000 and found["total_tokens"] == 60_000


def test_search_results_are_not_charged_to_the_prompt(analyze):
    search = {"type": "server_tool_use", "id": "2", "name": "web_search"}
    found = analyze(captured(conversation(), fresh=90_000, content=[search]))
    assert column(found)["server tool rounds"] == approx(90_000 - 40_000 / 2.25, abs=5)


def test_a_file_as_people_save_it(analyze, scratch):
    request = conversation(system="Réponds en français. " * 50)
    saved = json.dumps({"body": request}, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    (scratch / "requête.json").write_text(saved, encoding="utf-8-sig", newline="")
    assert column(analyze(scratch / "requête.json")) == column(analyze(request))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not JSON"),
        (b"[]", "Expected `object`"),
        (b'{"model": "m"}', "no `messages`"),
        (b'{"tools": [{"type": "function", "function": {}}]}', "tool 1 has no `name`"),
        (b'{"messages": []}', "names no model"),
        (b'{"messages": [{"role": "user", "content": 5}]}', "messages[0].content"),
        (b'{"messages": [], "captured_at": "noon"}', "no ISO time"),
        (b'{"messages": [], "response": {"usage": {"input_tokens": -1}}}', "input_tokens"),
        ('{"messages": []}'.encode("utf-16"), "save it as UTF-8"),
        (b"[" * 100_000, "not JSON"),
    ],
    ids=range(10),
)
def test_a_bad_file(cli, scratch, content, message):
    (scratch / "bad.json").write_bytes(content)
    said = cli("request", "analyze", scratch / "bad.json", exit_code=2).stderr
    assert "bad.json" in said and message in said


def record(session, request):
    shape = {"system": [text(10000)], "tools": request["tools"]}
    session.append(
        {"type": "api-request-shape", "sessionId": session.id, "shapeHash": "h", "shape": shape}
    )
    session.prompt(0, "x" * 1950)
    session.row("api-request", 1, id="r1", shapeHash="h")
    session.call(2, "read", usage={"input_tokens": 8000, "output_tokens": 100}, id="msg_01first")
    compact = (json.dumps(row, separators=(",", ":")) + "\n" for row in session.rows)
    session.path.write_text("".join(compact))


def test_a_recorded_turn_needs_no_capture(analyze, session, cli):
    record(session, conversation())
    session.prompt(3, "And now?")
    session.reply(4, usage={"input_tokens": 8400})
    for source in ("msg_01first", f"{session.id[:8]}:1", f"{session.path}:-2"):
        found = analyze(source)
        assert column(found) == {
            "mcp__depot__stock": 3000,
            "system": 2500,
            "read": 2000,
            "prompt": 500,
        }
        assert (found["dead_tools"], found["total_usd_effective"]) == (
            ["mcp__depot__stock"],
            approx(0.04),
        )
    assert analyze()["total_tokens"] == 8400
    assert "has 2 turns" in cli("request", "analyze", f"{session.id}:3", exit_code=2).stderr


def test_a_recorded_turn_is_set_against_the_turn_before_it(analyze, session):
    for at, read in ((0, 0), (200, 9000), (400, 0)):
        cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": 9000 - read}
        session.reply(at, usage={"input_tokens": 0, "output_tokens": 0, **cache})
    (rebuild,) = analyze(f"{session.id}:1", f"{session.id}:3")["rebuilds"]
    assert (rebuild["cause"], rebuild["rebuilt_tokens"]) == ("unexplained", 9000)


def test_history_calibrates_the_estimate(analyze, session, history):
    record(session, conversation())
    history.ingest()
    found = analyze(conversation())
    assert found["total_tokens"] == 10_000 and "your recent turns" in found["caveats"][0]


def test_an_older_transcript_says_what_it_lacks(analyze, session):
    session.prompt(0)
    session.reply(1)
    found = analyze(session.id)
    assert found["total_tokens"] == 10_000 and "request capture" in found["caveats"][-1]


def grown(request, **changes):
    more = [
        {"role": "assistant", "content": [text(4000)]},
        {"role": "user", "content": [text(4000)]},
    ]
    return request | {"messages": request["messages"] + more} | changes


EDITED = grown(conversation())
EDITED["messages"][1] = {"role": "assistant", "content": [text(1000)]}
AN_HOUR = {"cache_creation": {"ephemeral_1h_input_tokens": 10_000}}


@pytest.mark.parametrize(
    ("first", "request_", "at", "read", "expected"),
    [
        ({}, grown(conversation()), 60, 10_000, []),
        ({}, grown(conversation()), 400, 0, [("expiry", None, 10_000)]),
        (AN_HOUR, grown(conversation()), 400, 0, [("unexplained", None, 10_000)]),
        (
            {},
            grown(conversation(), model="claude-opus-4-7"),
            60,
            0,
            [("model switch", None, 10_000)],
        ),
        (
            {},
            grown(conversation(), system=[text(10000, "noon")]),
            60,
            5000,
            [("changed tools or system prompt", "system", 5000)],
        ),
        ({}, EDITED, 60, 7500, [("changed message", "assistant[1]", 2500)]),
    ],
)
def test_cache_rebuilds(analyze, first, request_, at, read, expected):
    later = captured(request_, written=12_000 - read, read=read, at=at)
    rows = analyze(later, captured(conversation(), written=10_000, **first))["rebuilds"]
    assert [(row["cause"], row["changed"], row["rebuilt_tokens"]) for row in rows] == expected
    assert [row["excess_usd"] for row in rows] == [approx(n * 5.75e-6) for *_, n in expected]


def test_agents_errors_and_repeats_are_neither_rebuilds_nor_calls(analyze, scratch):
    main = conversation(metadata={"user_id": '{"session_id": "s"}'})
    agent = main | {
        "tools": [tool("read", 8000)],
        "messages": [{"role": "user", "content": "Look."}],
    }
    captures = [
        captured(main, written=10_000),
        captured(agent, written=4500, at=1),
        {"request": main, "status": 529, "response": None},
        *[captured(grown(main), written=2000, read=10_000, at=2)] * 2,
    ]
    for nth, capture in enumerate(captures):
        save(scratch / "captures" / f"{nth}.json", capture)
    found = analyze(scratch / "captures")
    assert (found["rebuilds"], found["window_api_calls"], found["total_tokens"]) == ([], 3, 12_000)
    keys = ("server", "tool_count", "requests", "calls", "uncalled_tools")
    assert [[row[key] for key in keys] for row in found["servers"]] == [
        ["mcp__depot", 1, 2, 0, ["mcp__depot__stock"]],
        ["(local)", 1, 3, 1, []],
    ]
    assert found["servers"][0]["usd_per_request_cold"] == approx(0.015)


@pytest.mark.parametrize(("billed", "change"), [(True, -3500), (False, -3150)])
def test_compare_shows_only_what_changed(cli, scratch, billed, change):
    a = save(scratch / "a.json", captured(conversation(), fresh=10_500))
    lean = conversation(tools=[tool("read", 8000)])
    b = save(scratch / "b.json", captured(lean, fresh=7000) if billed else lean)
    said = cli("request", "compare", a, b, "--monthly-requests", 2000, "--format", "json").stdout
    found = json.loads(said)
    assert [(row["name"], row["status"], row["change_tokens"]) for row in found["components"]] == [
        ("mcp__depot__stock", "removed", change)
    ]
    monthly = (found["monthly_usd_cold"], found["monthly_usd_cached"])
    assert monthly == approx((change / 100, change / 1000))
    assert (
        f"-${-change / 100:.2f}"
        in cli("request", "compare", a, b, "--monthly-requests", 2000).stdout
    )


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_names_stay_text(cli, scratch, format):
    request = conversation(tools=[tool("<b>|\x1b[2J", 900)])
    for at in (0, 900):
        save(scratch / "captures" / f"{at}.json", captured(request, written=9000, at=at))
    said = cli("request", "analyze", scratch / "captures", "--format", format).stdout
    assert "expiry" in said and "\x1b" not in said and ("<b>|" in said) == (format == "table")
