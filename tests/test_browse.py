import socket
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
from builder import Transcript
from support import fetch

from ccwatch.db import schema


@pytest.fixture
def address(claude, browse):
    """As printed, with the token."""
    Transcript(claude).run_agent(0, 5)
    Transcript(claude, "/srv/blog").run_agent(86400, 5, dimes=3)
    return browse()


@pytest.fixture
def get(address):
    base, token = address.split("?")
    return lambda path, headers=None: fetch(
        f"{base}{path}{'&' if '?' in path else '?'}{token}", headers
    )


def status_of(request, *arguments):
    with pytest.raises(HTTPError) as refusal:
        request(*arguments)
    refusal.value.close()
    return refusal.value.code


def test_every_route_needs_the_token(address):
    base, token = address.split("?token=")
    cookie = f"ccwatch-{urlsplit(base).port}"
    wrong = token[::-1]
    paths = (
        "dashboard ccwatch.json ccwatch.db ccwatch/turns.csv -/metadata -/static/app.css nothing"
    )
    for path in ["", *paths.split()]:
        for query in ("", "?token=", f"?token={wrong}", "?token=%C3%A9", f"?token={token[:-1]}"):
            assert status_of(fetch, base + path + query) == 403
        for value in ("", wrong, "é"):
            assert status_of(fetch, base + path, {"Cookie": f"{cookie}={value}"}) == 403


def test_a_browser_needs_the_token_only_once(address):
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    browser.open(address).close()
    with browser.open(address.split("?")[0] + "ccwatch/places.csv") as response:
        assert b"/srv/blog" in response.read()


def test_the_token_is_not_on_the_command_line_of_the_browser(cli, monkeypatch):
    opened = {}
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)
    monkeypatch.setattr("ccwatch.frontends.browse.server.serve", lambda *_: None)

    def launch(url):
        page = Path(urlsplit(url).path)
        opened.update(url=url, text=page.read_text(), mode=page.parent.stat().st_mode & 0o777)

    monkeypatch.setattr("click.launch", launch)
    address = cli("browse", "--port", "0").stdout.split()[2]
    assert address in opened["text"] and opened["mode"] == 0o700
    assert address.split("=")[1] not in opened["url"]


def test_every_table_view_and_query_opens(get, history):
    database = get("ccwatch.json")
    assert {view["name"] for view in database["views"]} == set(schema.views())
    assert len(database["queries"]) == len(history.queries())
    for kind in ("tables", "views", "queries"):
        for item in database[kind]:
            assert "Error" not in get(f"ccwatch/{item['name']}").partition("</title>")[0]
    assert "Without date, provider prefix" in get("ccwatch/turns")


@pytest.mark.parametrize(
    ("fields", "cost_usd", "calls"),
    [
        ("", 0.6, 2),
        ("since=2026-06-11", 0.4, 1),
        ("until=2026-06-10", 0.2, 1),
        ("project=blog", 0.4, 1),
    ],
)
def test_saved_queries_have_date_and_project_fields(get, fields, cost_usd, calls):
    def total(name, column):
        return sum(row[column] for row in get(f"ccwatch/{name}.json?_shape=array&{fields}"))

    assert total("daily-cost", "cost_usd") == pytest.approx(cost_usd)
    assert total("tool-errors", "calls") == total("agent-latency", "runs") == calls


def test_it_refuses_a_foreign_host_and_any_write(get):
    for path, headers, status in [
        ("ccwatch.json", {"Host": "example.com"}, 403),
        ("dashboard", {"Host": "127.0.0.1.example.com"}, 403),
        ("ccwatch?sql=delete+from+turns", {}, 400),
    ]:
        assert status_of(get, path, headers) == status


def test_a_busy_port(cli):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"cannot use port {port}" in cli("browse", "--port", port, exit_code=1).stderr


def test_a_missing_extra(cli, monkeypatch):
    monkeypatch.setattr("ccwatch.utils.extras.find_spec", lambda _: None)
    assert "-m pip install 'datasette" in cli("browse", exit_code=1).stderr
