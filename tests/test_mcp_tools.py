import json
import signal
import subprocess
import sys

import fake_server
import pytest
from builder import OPUS
from fake_api import fake_api
from samples import save
from support import wait_until

OPTIONS = ["--model", OPUS, "--bytes-per-token", 1, "--format", "json"]


def server(*arguments, **more):
    return {"command": sys.executable, "args": [fake_server.__file__, *map(str, arguments)], **more}


@pytest.fixture
def price(cli, scratch):
    def run(servers, *options, exit_code=0):
        config = save(scratch / ".mcp.json", {"mcpServers": servers})
        done = cli("request", "mcp-tools", config, *OPTIONS, *options, exit_code=exit_code)
        return json.loads(done.stdout)

    return run


def are_gone(pid_file):
    pids = ",".join(pid_file.read_text().split())
    states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, check=False)
    return all(state.startswith(b"Z") for state in states.stdout.split())


def test_every_page_of_tools_is_priced(price, monkeypatch):
    monkeypatch.setenv("WANTED", "refund")
    found = price({"my depot": server("ok", env={"TOOL": "${WANTED}-${UNSET:-all}"})})
    sent = [
        '{"name":"mcp__my_depot__stock","description":"","input_schema":{"type":"object",'
        '"properties":{"sku":{"type":"string","description":""}}}}',
        '{"name":"mcp__my_depot__refund-all","description":"","input_schema":{"type":"object"}}',
    ]
    (row,) = found["servers"]
    tokens = len("".join(sent)) + 1200 + 90
    assert (row["tool_count"], row["tokens_per_request"], row["prose_tokens"]) == (2, tokens, 1200)
    assert row["usd_per_request_cold"] == pytest.approx(tokens * 5e-6)
    assert row["deferred_tokens"] == 90 + len("mcp__my_depot__stock\nmcp__my_depot__refund-all\n")


def test_one_failure_does_not_stop_the_rest(price, scratch):
    servers = {
        "crashes": server("crash"),
        "missing": {"command": "no-such-program"},
        "unset": server("ok", env={"KEY": "${NOT_SET}"}),
        "off": server("ok", scratch / "started", disabled=True),
        "good": server("ok"),
    }
    rows = {row["server"]: row for row in price(servers, exit_code=1)["servers"]}
    assert "DEPOT_URL is missing" in rows["crashes"]["error"]
    assert "no-such-program" in rows["missing"]["error"]
    assert rows["unset"]["error"] == "$NOT_SET is not set"
    assert [row["tool_count"] for row in rows.values()] == [None, None, None, 2]
    assert not (scratch / "started").exists()
    assert [row["server"] for row in price(servers, "--server", "good")["servers"]] == ["good"]


def test_no_process_is_left(price, scratch):
    """Each starts a child and ignores SIGTERM; one answers and exits, the other never does."""
    servers = {manner: server(manner, scratch / manner) for manner in ("ok", "hang")}
    assert (
        price(servers, "--timeout", 3, exit_code=1)["servers"][1]["error"] == "no answer within 3 s"
    )
    wait_until(lambda: are_gone(scratch / "ok") and are_gone(scratch / "hang"))


def test_no_process_is_left_when_ccwatch_is_stopped(start, scratch):
    pids = scratch / "pids"
    config = save(scratch / "config.json", {"mcpServers": {"a": server("hang", pids)}})
    process = start("request", "mcp-tools", config)
    wait_until(lambda: pids.exists() and pids.read_text().endswith("\n"))
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 130
    wait_until(lambda: are_gone(pids))


def test_over_http(price, monkeypatch):
    def answer(handler):
        request = json.loads(handler.body or "{}")
        if handler.headers["Authorization"] != "Bearer open":
            handler.reply({}, 401)
        elif "id" in request:
            handler.reply(fake_server.answer(request))
        else:
            handler.reply(b"", 202 if request else 405)

    monkeypatch.setenv("TOKEN", "open")
    monkeypatch.setenv("no_proxy", "*")
    with fake_api() as api:
        api.answer = answer
        remote = {"type": "http", "url": f"{api.url}/mcp?key=hush"}
        servers = {"in": remote | {"headers": {"Authorization": "Bearer ${TOKEN}"}}, "out": remote}
        found = price(servers | {"old": remote | {"type": "sse"}}, exit_code=1)
    assert [row["tool_count"] for row in found["servers"]] == [2, None, None]
    assert [row["error"] for row in found["servers"]] == [None, "HTTP 401", "HTTP 401"]
    assert "hush" not in json.dumps(found)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"mcpServers": {}}, "no servers"),
        ({"mcpServers": {"a": {"cmd": "x"}}}, "neither `command` nor `url`"),
        ({"mcpServers": {"a": {"command": "x", "args": "-y"}}}, "server 'a': Expected `array`"),
    ],
)
def test_a_bad_config(cli, scratch, config, message):
    path = save(scratch / "config.json", config)
    assert message in cli("request", "mcp-tools", path, exit_code=2).stderr
