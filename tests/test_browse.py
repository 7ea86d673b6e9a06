import socket
from urllib.error import HTTPError

import pytest
from builder import Transcript
from support import fetch

from ccwatch.db import schema


@pytest.fixture
def address(claude, browse):
    Transcript(claude).run_agent(0, 5)
    Transcript(claude, "/srv/blog").run_agent(86400, 5, dimes=3)
    return browse()


def test_every_table_view_and_query_opens(address, history):
    database = fetch(f"{address}ccwatch.json")
    assert {view["name"] for view in database["views"]} == set(schema.views())
    assert len(database["queries"]) == len(history.queries())
    for kind in ("tables", "views", "queries"):
        for item in database[kind]:
            assert "Error" not in fetch(f"{address}ccwatch/{item['name']}").partition("</title>")[0]
    assert "Without date, provider prefix" in fetch(f"{address}ccwatch/turns")


@pytest.mark.parametrize(
    ("fields", "cost_usd", "calls"),
    [
        ("", 0.6, 2),
        ("since=2026-06-11", 0.4, 1),
        ("until=2026-06-10", 0.2, 1),
        ("project=blog", 0.4, 1),
    ],
)
def test_saved_queries_have_date_and_project_fields(address, fields, cost_usd, calls):
    def total(name, column):
        return sum(
            row[column] for row in fetch(f"{address}ccwatch/{name}.json?_shape=array&{fields}")
        )

    assert total("daily-cost", "cost_usd") == pytest.approx(cost_usd)
    assert total("tool-errors", "calls") == total("agent-latency", "runs") == calls


def test_it_refuses_a_foreign_host_and_any_write(address):
    for path, headers, status in [
        ("ccwatch.json", {"Host": "example.com"}, 403),
        ("dashboard", {"Host": "127.0.0.1.example.com"}, 403),
        ("ccwatch?sql=delete+from+turns", {}, 400),
    ]:
        with pytest.raises(HTTPError) as refusal:
            fetch(address + path, headers)
        assert refusal.value.code == status
        refusal.value.close()


def test_a_busy_port(cli):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"cannot use port {port}" in cli("browse", "--port", port, exit_code=1).stderr


def test_a_missing_extra(cli, monkeypatch):
    monkeypatch.setattr("ccwatch.extras.find_spec", lambda _: None)
    assert "-m pip install 'datasette" in cli("browse", exit_code=1).stderr
