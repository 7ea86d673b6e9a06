import gzip
import http.client
import json
import socket
import stat
import threading
from contextlib import closing

import pytest
from fake_api import fake_api
from support import wait_until

KEY = "sk-ant-api03-do-not-keep-this"
REQUEST = {"model": "claude-opus-4-8", "messages": [{"role": "user", "content": "Café?"}]}
BODY = json.dumps(REQUEST, ensure_ascii=False).encode()


def events(*values):
    return "".join(f"event: {v['type']}\r\ndata: {json.dumps(v)}\r\n\r\n" for v in values).encode()


def block(index, opening, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)


OPENING = events(
    {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}
)
REST = events(
    *block(0, {"type": "text", "text": ""}, {"text": "Oui, "}, {"text": "café."}),
    *block(1, {"type": "tool_use", "input": {}}, {"partial_json": '{"a"'}, {"partial_json": ":1}"}),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {"input_tokens": None, "output_tokens": 30},
    },
)
WHOLE = {
    "usage": {"input_tokens": 9, "output_tokens": 30},
    "stop_reason": "tool_use",
    "content": [{"type": "text", "text": "Oui, café."}, {"type": "tool_use", "input": {"a": 1}}],
}


@pytest.fixture
def api():
    with fake_api() as server:
        yield server


class Proxy:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder
        self.port = int(process.stdout.readline().rpartition(":")[2])
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)

    def post(self, path="/v1/messages", body=BODY, headers=()):
        self.connection.request("POST", path, body, dict(headers))
        return self.connection.getresponse()

    def captures(self):
        self.process.terminate()
        assert self.process.wait() == 0
        return [json.loads(path.read_text()) for path in sorted(self.folder.iterdir())]


@pytest.fixture
def proxy(start, api, home):
    process = start("request", "capture", "--port", 0, "--upstream", f"{api.url}/gateway/")
    proxy = Proxy(process, home / "captures")
    with closing(proxy.connection):
        yield proxy


def test_a_stream_is_passed_on_as_it_arrives(api, proxy):
    client_has_opening = threading.Event()

    def answer(handler):
        handler.begin_stream({"Request-Id": "req_1"})
        handler.chunk(OPENING)
        client_has_opening.wait()
        handler.chunk(REST)
        handler.chunk(b"")

    api.answer = answer
    response = proxy.post("/v1/messages?beta=true&a=%2F", headers={"X-Api-Key": KEY})
    assert response.read(len(OPENING)) == OPENING
    client_has_opening.set()
    assert (response.read(), response.headers["Request-Id"]) == (REST, "req_1")

    ((path, headers, body),) = api.seen
    assert (path, body) == ("/gateway/v1/messages?beta=true&a=%2F", BODY)
    assert (headers["X-Api-Key"], f"http://{headers['Host']}") == (KEY, api.url)
    (capture,) = proxy.captures()
    assert (capture["request"], capture["response"], capture["complete"]) == (REQUEST, WHOLE, True)


def test_compressed_bodies(api, proxy):
    packed = gzip.compress(OPENING + REST)
    kind = {"Content-Type": "text/event-stream", "Content-Encoding": "gzip"}
    api.answer = lambda handler: handler.reply(packed, headers=kind)
    sent = gzip.compress(BODY)
    response = proxy.post(
        body=sent, headers={"Content-Encoding": "gzip", "Accept-Encoding": "gzip, br, zstd"}
    )
    assert response.read() == packed
    assert (api.seen[0][1]["Accept-Encoding"], api.seen[0][2]) == ("gzip", sent)
    assert [(c["request"], c["response"]) for c in proxy.captures()] == [(REQUEST, WHOLE)]


def test_no_secret_is_kept_and_files_are_private(api, proxy):
    secrets = [KEY, "bearer-secret-1", "query-secret-2", "server-secret-3", "cookie-secret-4"]
    api.answer = lambda handler: handler.reply({"error": f"bad key {KEY}, {secrets[1]}"}, 401)
    body = json.dumps(REQUEST | {"mcp_servers": [{"authorization_token": secrets[3]}]})
    headers = {"X-Api-Key": KEY, "Authorization": f"Bearer {secrets[1]}", "Cookie": secrets[4]}
    proxy.post(f"/v1/messages?key={secrets[2]}", body, headers).read()
    (capture,) = proxy.captures()
    said = proxy.process.stderr.read()
    assert capture["status"] == 401 and "hold whole prompts" in said
    assert [secret for secret in secrets if secret in json.dumps(capture) + said] == []
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (proxy.folder, *proxy.folder.iterdir())]
    assert modes == [0o700, 0o600]


@pytest.mark.parametrize("status", [307, 429, 529])
def test_errors_and_redirects_are_the_clients_to_handle(api, proxy, status):
    headers = {"Retry-After": "7", "Location": f"{api.url}/elsewhere"}
    api.answer = lambda handler: handler.reply(b"<html>", status, headers)
    response = proxy.post()
    assert (response.status, response.read()) == (status, b"<html>")
    assert {name: response.headers[name] for name in headers} == headers
    assert len(api.seen) == 1


def test_a_broken_stream_stays_broken(api, proxy):
    def answer(handler):
        handler.begin_stream()
        handler.chunk(OPENING)
        handler.close_connection = True

    api.answer = answer
    with pytest.raises(http.client.IncompleteRead):
        proxy.post().read()
    (capture,) = proxy.captures()
    assert (capture["complete"], capture["response"]["usage"]["input_tokens"]) == (False, 9)


@pytest.mark.parametrize("who_stops", ["client", "proxy"])
def test_a_stream_that_is_given_up_ends_upstream_and_is_saved(api, proxy, who_stops):
    after_opening = []

    def answer(handler):
        handler.begin_stream()
        handler.chunk(OPENING)
        after_opening.append(handler.rfile.read(1))

    api.answer = answer
    with proxy.post() as response:
        response.read(len(OPENING))
        if who_stops == "proxy":
            proxy.process.terminate()
            proxy.process.wait()
    proxy.connection.close()
    wait_until(lambda: after_opening == [b""])
    assert [capture["complete"] for capture in proxy.captures()] == [False]


def test_only_its_own_address_is_served(api, proxy):
    own = f"127.0.0.1:{proxy.port}"
    for path, headers in [
        ("/v1/messages", {"Host": "shop.example"}),
        ("/v1/messages", {"Origin": "https://shop.example"}),
        (f"{api.url}/v1/messages", {"Host": own}),
    ]:
        with proxy.post(path, headers=headers) as response:
            assert (response.status, b"only programs" in response.read()) == (403, True)
    assert api.seen == proxy.captures() == []


def test_what_cannot_be_saved_is_still_passed_on(api, proxy):
    assert proxy.post("/v1/messages/count_tokens").read() == b"{}"
    assert proxy.post(body=b"not JSON").read() == b"{}"
    assert proxy.captures() == []
    assert "not saved" in proxy.process.stderr.read()


def test_an_upstream_that_is_down(start, scratch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        upstream = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        options = ["--port", 0, "--upstream", upstream, "--out", scratch / "out"]
        proxy = Proxy(start("request", "capture", *options), scratch / "out")
        with closing(proxy.connection):
            response = proxy.post()
            assert response.status == 502
            assert upstream in json.load(response)["error"]["message"]


@pytest.mark.parametrize("upstream", ["127.0.0.1", "http://me:pw@127.0.0.1", "http://127.0.0.1:x"])
def test_a_bad_upstream(cli, upstream):
    said = cli("request", "capture", "--port", 0, "--upstream", upstream, exit_code=2).stderr
    assert "--upstream" in said and "pw" not in said
