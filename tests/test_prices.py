from datetime import UTC, datetime

import pytest
from builder import START

from ccwatch.utils.models import canonical

MILLION_IN = {"input_tokens": 1_000_000, "output_tokens": 0}
SMALL = {"input_tokens": 100_000, "output_tokens": 0}


def on(day):
    return (datetime.fromisoformat(day).replace(tzinfo=UTC) - START).total_seconds()


def costs(history):
    return [cost for (cost,) in history.sql("SELECT cost_usd FROM turns ORDER BY at").rows]


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("claude-opus-4-6[1m]", ("claude-opus-4-6", "")),
        ("anthropic.claude-opus-4-6-v1", ("claude-opus-4-6", "")),
        ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", ("claude-haiku-4-5", "regional")),
        ("us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0", ("claude-sonnet-4-5", "gov")),
        (
            "arn:aws:bedrock:x:1:inference-profile/us.anthropic.claude-opus-5",
            ("claude-opus-5", "regional"),
        ),
        ("claude-3-5-sonnet-v2@20241022", ("claude-3-5-sonnet", "")),
        ("claude-opus-5-5@default", ("claude-opus-5-5", "")),
        ("anthropic/claude-sonnet-4.5", ("claude-sonnet-4-5", "")),
        ("claude-sonnet-4-0", ("claude-sonnet-4", "")),
        ("vendor/Other-1", ("vendor/Other-1", "")),
    ],
)
def test_spellings(spelling, expected):
    assert canonical(spelling) == expected


@pytest.mark.parametrize(
    ("model", "day", "usage", "expected"),
    [
        (
            "claude-sonnet-5-5",
            "2026-10-06",
            {"input_tokens": 0, "cache_read_input_tokens": 10**6},
            0.2,
        ),
        (
            "claude-sonnet-5-5",
            "2026-10-07",
            {"input_tokens": 0, "cache_read_input_tokens": 10**6},
            0.1,
        ),
        ("claude-haiku-5-5", "2026-12-01", SMALL, 0.01),
        ("claude-haiku-5-5", "2026-12-01", MILLION_IN, 0.5),
        ("claude-sonnet-4-5", "2026-04-30", MILLION_IN, 6),
        ("claude-sonnet-4-5", "2026-05-01", MILLION_IN, 3),
        ("claude-opus-4-8", "2026-12-01", SMALL | {"speed": "fast"}, 0.5),
        ("claude-opus-5", "2026-12-01", SMALL | {"speed": "fast", "inference_geo": "us"}, 1.1),
        ("claude-opus-4-5", "2026-12-01", SMALL | {"inference_geo": "us"}, 0.5),
        ("claude-opus-5", "2026-12-01", SMALL | {"service_tier": "batch"}, 0.25),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "2026-12-01", SMALL, 0.11),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "2026-12-01", SMALL, 0.3),
        ("us-gov.anthropic.claude-sonnet-4-5-v1:0", "2026-12-01", SMALL, 0.36),
        ("claude-mythos-preview", "2026-12-01", SMALL, None),
    ],
)
def test_list_prices(session, history, model, day, usage, expected):
    session.reply(on(day), 0, model, usage=usage)
    assert costs(history) == [pytest.approx(expected)]


def test_an_override_changes_only_what_it_names_and_reprices_the_past(session, history, configure):
    session.run_agent(on("2026-06-30"), 2)
    session.reply(on("2026-07-01"))
    session.total(started=0, dimes=4)
    history.ingest()
    session.path.unlink()

    configure('[[prices]]\nmodel = "claude-opus-4-8"\nsince = 2026-06-30\noutput = 0\n')
    assert costs(history) == pytest.approx([0.05] * 3)
    assert history.sql("SELECT cost_usd FROM agent_invocations").rows == [(0.05,)]
    assert next(iter(history.cost()))["cost_usd"] == pytest.approx(0.2)
    configure('[[prices]]\nmodel = "claude-opus-4-8"\nuntil = 2026-06-30\noutput = 0\n')
    assert costs(history) == pytest.approx([0.05, 0.05, 0.1])


def test_the_lines_in_the_caveat_price_an_unknown_model(session, cli, history, configure):
    session.reply(0, model="local-llm")
    result = cli("query", "cost-by-model")
    assert "$0.00" not in result.stdout
    lines = [line for line in result.stderr.splitlines() if line.startswith("  ")]
    configure("\n".join(lines).replace("?", "1"))
    assert costs(history) == [pytest.approx(0.012)]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("rotos = []", "unknown key `rotos`. Did you mean roots?"),
        ("roots = 3", "roots: Expected `array`"),
        ("roots = [", "config.toml"),
        ('[[prices]]\nmodel = "x"\ninput = -1', "prices #1, input"),
        ('[[prices]]\nmodel = "x"\ninput = nan', "prices #1, input"),
        ('[[prices]]\nmodel = "x"\ninput = "3,50"', "prices #1, input"),
        ('[[prices]]\nmodel = "x"\ninput = 1', "prices for x lack output, cache_write_5m"),
        ('[[prices]]\nmodel = "x"\nsince = "June"', "prices #1: `since` must be a date"),
        ('[[prices]]\nmodel = "x"\nsince = 2026-02-01\nuntil = 2026-01-01', "is before `since`"),
        ("[prices.x]\ninput = 1", "write each entry under [[prices]]"),
    ],
)
def test_a_bad_config_gets_one_line(cli, configure, text, named):
    configure(text)
    (line,) = cli("query", "prices", exit_code=1).stderr.splitlines()
    assert named in line


def test_a_config_saved_on_windows(session, history, configure):
    session.reply(0)
    configure('\ufeff[aliases]\r\n"Café" = "/home/dev/shop"\r\n')
    assert [row["project"] for row in history.cost("project")] == ["Café"]
