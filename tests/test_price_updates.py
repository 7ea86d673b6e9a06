"""`ccwatch prices`, the fetched table and the discount."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


def priced(provider, input, output=0, **more):
    rates = {"input_cost_per_token": input / 1e6, "output_cost_per_token": output / 1e6}
    return {"litellm_provider": provider, "mode": "chat", **rates, **more}


TABLE = json.dumps(
    {
        "reseller/glm-9": priced("reseller", 9),
        "zai/glm-9": priced("zai", 2),
        "claude-opus-5": priced("anthropic", 99),
        "claude-opus-9": priced("anthropic", 7, input_cost_per_token_above_200k_tokens=14e-6),
        "placeholder": priced("openai", 0),
        "negative": priced("openai", -1),
        "notes": "not a model",
    }
).encode()


@pytest.fixture
def serve():
    """Serves a body on the loopback address, and returns its URL."""
    reply = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(reply["status"])
            self.send_header("Content-Length", str(len(reply["body"]) + reply["missing"]))
            self.end_headers()
            self.wfile.write(reply["body"])

    def url(body, status=200, missing=0):
        reply.update(body=body, status=status, missing=missing)
        return f"http://127.0.0.1:{server.server_port}/table.json"

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield url
        server.shutdown()


def use(session, *models):
    for model in models:
        session.reply(1, model=model, usage={"input_tokens": 1_000_000, "output_tokens": 0})


def costs(history):
    return dict(history.sql("SELECT model, sum(cost_usd) FROM spend_totals GROUP BY 1").rows)


def test_an_update_fills_only_what_is_missing(session, history, cli, serve, configure):
    rates = "input output cache_write_5m cache_write_1h cache_read".split()
    configure('[[prices]]\nmodel = "zai/glm-9"\n' + "".join(f"{rate} = 1\n" for rate in rates))
    expected = {"claude-opus-5": 5, "claude-opus-9": 14, "zai/glm-9": 1, "reseller/glm-9": 9}
    expected |= {"GLM-9": 2, "z-ai/glm-9": 2, "glm-9:free": None}
    expected |= {"placeholder": None, "negative": None}
    use(session, *expected)
    assert "ccwatch prices update" in cli("cost").stderr
    url = serve(TABLE)
    assert "Still without a price: glm-9:free," in cli("prices", "update", f"{url}?key=k").stderr
    assert costs(history) == expected
    assert f"GLM-9,1,2.0,0.0,2.0,2.0,2.0,{url} (20" in cli("prices", "--format", "csv").stdout


def test_a_model_first_used_after_the_update_is_priced(session, history, cli, scratch):
    (scratch / "table.json").write_bytes(TABLE)
    cli("prices", "update", scratch / "table.json")
    use(session, "glm-9")
    assert costs(history) == {"glm-9": 2}


@pytest.mark.parametrize(
    "reply", [(TABLE[:-9],), (TABLE, 200, 9), (TABLE, 500), (b"<html>",), (b"[]",), (b"{}",)]
)
def test_a_bad_download_changes_nothing(reply, session, history, cli, serve, home):
    use(session, "glm-9")
    cli("prices", "update", serve(TABLE))
    saved = (home / "prices.json").read_bytes()
    assert "No price has changed" in cli("prices", "update", serve(*reply), exit_code=1).stderr
    assert ((home / "prices.json").read_bytes(), costs(history)) == (saved, {"glm-9": 2})


def test_a_damaged_table_does_not_stop_ingest(session, history, configure, home):
    configure("")
    (home / "prices.json").write_text("{")
    use(session, "glm-9", "claude-opus-5")
    assert costs(history) == {"glm-9": None, "claude-opus-5": 5}


def test_the_discount_covers_every_model_and_outlasts_a_mistake(
    session, history, cli, serve, configure, home
):
    use(session, "glm-9", "claude-opus-5")
    cli("prices", "update", serve(TABLE))
    configure('discount = "20%"')
    assert costs(history) == pytest.approx({"glm-9": 1.6, "claude-opus-5": 4})
    configure("discount = 20")
    use(session, "claude-opus-5")
    assert "discount" in cli("cost", exit_code=1).stderr
    configure("discount = 0.2")
    assert costs(history)["claude-opus-5"] == pytest.approx(8)
