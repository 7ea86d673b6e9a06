import csv
import io
import re
import socket
from html import unescape
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
from builder import Transcript, seconds_now
from support import fetch

from ccwatch.db import schema

HOOK = {"command": "./notify.sh", "durationMs": 900}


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
    paths = "why query/daily-cost.csv show/main static/plotly.js nothing"
    paths += " ccwatch.json ccwatch.db ccwatch/turns.csv -/metadata -/static/app.css"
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


def test_every_table_and_view_opens(get):
    database = get("ccwatch.json")
    assert {view["name"] for view in database["views"]} == set(schema.views())
    for kind in ("tables", "views"):
        for item in database[kind]:
            assert "Error" not in get(f"ccwatch/{item['name']}").partition("</title>")[0]
    assert "Without date, provider prefix" in get("ccwatch/turns")


def refusal(get, path):
    with pytest.raises(HTTPError) as refused:
        get(path)
    with refused.value as response:
        return response.code, unescape(response.read().decode())


def links_in(page):
    return [unescape(link) for link in re.findall(r'<a href="/([^"]*)"', page)]


def cost_on(page):
    return re.search(r"<dt>Cost</dt><dd>(.*?)</dd>", page)[1]


@pytest.mark.parametrize(
    ("filters", "cost_usd"),
    [
        ("", 0.6),
        ("since=2026-06-11", 0.4),
        ("since=9000d&until=2026-06-10", 0.2),
        ("until=2026-06-11T03:00", 0.2),
        ("project=blog", 0.4),
        ("agent=Explore&since=&model=", 0.4),
    ],
)
def test_the_overview_and_all_queries_take_the_filters(get, home, filters, cost_usd):
    (home / "sql").mkdir(exist_ok=True)
    (home / "sql" / "mine.sql").write_text("select sum(cost_usd) as cost_usd from Turns")
    assert cost_on(get(f"?{filters}")) == f"${cost_usd:.2f}"
    assert f">${cost_usd:.2f}</td>" in get(f"query/mine?{filters}")
    rows = get(f"query/daily-cost.json?{filters}")
    assert sum(row["cost_usd"] for row in rows) == pytest.approx(cost_usd)


def test_every_link_leads_to_a_page(claude, browse):
    session = Transcript(claude, "/srv/c++ R&D #1/50%")
    session.prompt(0)
    session.run_agent(1, 5, "a/b?c")
    session.result(9, session.call(7, input={"command": "git log"}), "no", error=True)
    session.row("system", 10, subtype="stop_hook_summary", hookInfos=[HOOK])
    Transcript(claude).run_agent(86400, 5)
    base, token = browse().split("?")
    seen, waiting = set(), [""]
    while waiting:
        link = waiting.pop()
        path = link.partition("?")[0]
        if path not in seen and not path.startswith("ccwatch"):
            seen.add(path)
            try:
                page = fetch(f"{base}{link}{'&' if '?' in link else '?'}{token}")
            except HTTPError as error:  # such as the prices, which have no range
                with error:
                    assert b"cannot be filtered by" in error.read(), link
                page = fetch(f"{base}{path}?{token}")
            waiting += links_in(str(page))
    kinds = {path[5:].partition(":")[0] for path in seen if path.startswith("show/")}
    assert {"session", "prompt", "run", "agent", "tool", "project", "model"} <= kinds
    assert {"why", "context", "query/tool-errors.csv"} <= seen


def test_filters_carry_over_to_other_pages_and_a_sort_does_not(get):
    page = get("query/cost-by-session?project=blog&sort=turns")
    (session,) = {link for link in links_in(page) if link.startswith("show/session:")}
    assert session.endswith("?project=blog")
    assert "query/cost-by-session?project=blog&sort=turns&reverse=1" in links_in(page)


def test_a_listing_sorts(get):
    def costs(order):
        return re.findall(r'data-label="cost"[^>]*>(.*?)<', get(f"query/cost-by-session?{order}"))

    assert costs("sort=cost_usd") == ["$0.40", "$0.20"]
    assert costs("sort=cost_usd&reverse=1") == ["$0.20", "$0.40"]


@pytest.mark.parametrize(
    ("name", "value"), [("since", "soon"), ("project", "blob"), ("tz", "Mars"), ("sort", "x")]
)
def test_a_bad_value_gets_the_message_of_the_command(get, cli, name, value):
    printed = cli("query", "daily-cost", f"--{name}", value, exit_code=2).stderr
    status, page = refusal(get, f"query/daily-cost?{name}={value}")
    message = re.search(r'role="alert">(.+?)</p>', page)[1]
    assert status == 400 and value in message and message in printed


def test_a_saved_query_shows_its_caveats(claude, browse):
    Transcript(claude).reply(0, model="claude-unheard-of-9")
    page = fetch(browse().replace("?", "query/daily-cost?"))
    assert "claude-unheard-of-9" in re.search(r'<p class="caveat">(.*?)</p>', page, re.S)[1]


def test_the_overview_links_to_what_is_running_now(claude, browse):
    Transcript(claude, "/srv/old/app").reply(0)
    session = Transcript(claude, "/srv/new/app")
    session.call(seconds_now() - 5)
    running = fetch(browse()).partition("<h2>Running now")[2].partition("</section>")[0]
    assert f"/show/session:{session.id}" in running and "project:%2Fsrv%2Fnew%2Fapp" in running


def test_an_empty_history_says_what_to_do(browse):
    assert "ccwatch demo browse" in fetch(browse())


def test_projects_under_one_long_path_have_different_names(claude, browse):
    for name in ("a/app", "b/app", "c/docs"):
        Transcript(claude, f"/srv/{'long/' * 30}{name}").reply(0)
    names = re.findall(r'href="/show/project:[^>]*>([^<]+)<', fetch(browse()))
    assert sorted(set(names)) == ["a/app", "b/app", "docs"]


def test_csv_has_every_row_and_no_formula(claude, browse):
    session = Transcript(claude, gitBranch="=1+1")
    for second in range(1100):
        session.reply(second)
    address = browse()

    def rows(path):
        with build_opener(ProxyHandler({})).open(address.replace("?", path)) as response:
            assert response.headers["Content-Disposition"].startswith("attachment")
            return list(csv.reader(io.StringIO(response.read().decode())))[1:]

    statement = quote("select at, cost_usd from turns where :model in ('', model)")
    assert len(rows(f"ccwatch.csv?sql={statement}&_size=max&")) == 1100
    assert len(rows("ccwatch/turns.csv?_size=max&")) == 1100
    assert "'=1+1" in rows("ccwatch/places.csv?")[0]


def test_datasette_compares_the_columns_of_a_view_as_numbers(get):
    for condition, count in [("cost_usd__gt=0.25", 1), ("cost_usd__lt=.5", 2), ("turns=2", 2)]:
        assert len(get(f"ccwatch/cost_by_session.json?_shape=array&{condition}")) == count


def test_datasette_formats_values_and_lists_the_latest_first(get):
    page = get("ccwatch/cost_by_session")
    assert ">$0.40<" in page and 'href="/show/project:%2Fsrv%2Fblog"' in page
    times = [row["at"] for row in get("ccwatch/turns.json?_shape=array")]
    assert len(times) == 4 and times == sorted(times, reverse=True)


def test_a_refused_statement_stays_in_the_editor_and_prints_nothing(claude, start):
    Transcript(claude).reply(0)
    server = start("browse", "--port", "0")
    address = server.stdout.readline().split()[2]
    status, page = refusal(fetch, address.replace("?", "ccwatch?sql=delete+from+turns&"))
    assert status == 400 and "must be a SELECT" in page and "delete from turns</textarea>" in page
    server.terminate()
    assert server.communicate() == ("", "")


def test_it_refuses_a_foreign_host_and_any_write(get):
    for path, headers, status in [
        ("ccwatch.json", {"Host": "example.com"}, 403),
        ("query", {"Host": "127.0.0.1.example.com"}, 403),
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
