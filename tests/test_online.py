"""The mock counts a token for each 5 bytes, 7 for any request, and 300 for having tools."""

import json
import sys

import fake_server
import pytest
from fake_api import fake_api
from samples import captured, conversation, save


def count(handler):
    body = json.loads(handler.body)
    blocks = [*body.get("tools", ()), *body.get("system", ())]
    tokens = sum(len(json.dumps(block, separators=(",", ":"))) // 5 for block in blocks)
    tokens += 7 + 300 * ("tools" in body) + 900 * (len(body["messages"]) - 1)
    handler.reply({"input_tokens": tokens})


def refuse(handler, status, message="No."):
    handler.reply({"error": {"message": message}}, status, {"retry-after-ms": "1"})


@pytest.fixture(autouse=True)
def api(monkeypatch):
    with fake_api() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "for-the-mock")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
        server.answer = count
        yield server


@pytest.fixture
def online(cli, scratch):
    def run(*options, request=None, exit_code=0):
        path = save(scratch / "request.json", request or captured(conversation(), fresh=8000))
        command = ["request", "analyze", path, "--online", "--format", "json", *options]
        done = cli(*command, exit_code=exit_code)
        return done.stderr if exit_code else json.loads(done.stdout)

    return run


def test_tools_and_system_are_counted_and_the_estimate_is_judged(api, online):
    found = online()
    exact = {
        c["name"]: (c["tokens"], c["estimated_tokens"]) for c in found["components"] if c["exact"]
    }
    assert exact == {
        "read": (1600, 1600),
        "mcp__depot__stock": (2400, 2400),
        "system": (2000, 2000),
        "tool overhead": (300, None),
    }
    assert (found["total_tokens"], found["measured_calls"], len(api.seen)) == (8000, 6, 6)
    assert {path for path, _, _ in api.seen} == {"/v1/messages/count_tokens"}
    assert not any(b"tool_result" in body for _, _, body in api.seen)


def test_a_tool_that_the_api_cannot_count_is_estimated(api, online):
    api.answer = lambda call: refuse(call, 400) if b"mcp__depot" in call.body else count(call)
    found = online()
    assert {c["name"] for c in found["components"] if c["exact"]} == {
        "read",
        "system",
        "tool overhead",
    }


def test_the_model_is_named_as_in_the_request(api, online):
    model = "us.anthropic.claude-opus-4-8-v1:0"
    online(request=conversation() | {"model": model})
    assert {json.loads(body)["model"] for _, _, body in api.seen} == {model}


def test_without_usage_the_total_is_counted_too(online):
    found = online(
        "--bytes-per-token",
        4,
        request=conversation(system=conversation()["messages"][2]["content"][1:]),
    )
    assert (found["total_tokens"], found["reconciled"]) == (4000 + 400 + 307 + 1800, False)
    assert found["estimate_error"] == pytest.approx(0.25)


def test_messages_that_the_api_refuses_are_estimated(api, online):
    api.answer = lambda h: refuse(h, 400) if b"tool_result" in h.body else count(h)
    found = online("--bytes-per-token", 4, request=conversation())
    assert found["total_tokens"] == 6300 + 2500 and "refused" in found["caveats"][0]


def test_the_call_limit_is_checked_before_any_call(api, online):
    assert "would make 6 calls" in online("--online-max-calls", 5, exit_code=2)
    assert api.seen == []


def test_a_rate_limit_is_waited_out_within_the_call_limit(api, online):
    api.answer = lambda h: refuse(h, 429, "Slow down.") if len(api.seen) % 2 else count(h)
    assert online()["measured_calls"] == len(api.seen) == 12
    api.seen.clear()
    assert "429: Slow down." in online("--online-max-calls", 8, exit_code=1)
    assert len(api.seen) == 5


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda h: refuse(h, 401, "invalid x-api-key"), "401: invalid x-api-key"),
        (lambda h: refuse(h, 529), "529"),
        (lambda h: h.reply(b"<html>", headers={"Content-Type": "text/html"}), "holds no count"),
        (lambda h: h.reply(b"{"), "no count from 127.0.0.1"),
        (lambda h: setattr(h, "close_connection", True), "no count from 127.0.0.1"),
    ],
)
def test_api_errors_are_reported(api, online, answer, message):
    api.answer = answer
    assert message in online("--online-max-calls", 6, exit_code=1)


def test_no_key_and_no_text(api, online, monkeypatch, session, cli):
    session.reply(0)
    assert "request file" in cli("request", "analyze", session.id, "--online", exit_code=2).stderr
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "set ANTHROPIC_API_KEY" in online(exit_code=2)
    assert api.seen == []


def test_a_server_is_counted_too(cli, scratch):
    server = {"command": sys.executable, "args": [fake_server.__file__, "ok"]}
    config = save(scratch / "config.json", {"mcpServers": {"depot": server}})
    found = json.loads(cli("request", "mcp-tools", config, "--online", "--format", "json").stdout)
    # Its two tools have 1,334 and 78 bytes, and its instructions are estimated from 90.
    assert found["servers"][0]["tokens_per_request"] == 266 + 15 + 40
