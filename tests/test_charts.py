"""The data behind the timeline and the context chart."""

import json
import re
from itertools import pairwise

import pytest
from builder import Transcript

NASTY = "</script><b>x"


def charts(cli, *arguments):
    page = cli("show", *arguments, "--format", "html").stdout
    found = re.findall(r'data-chart="(\w+)".*?application/json">(.*?)</script>', page, re.S)
    return {name: json.loads(data) for name, data in found}


@pytest.fixture
def session(claude):
    """Two calls at once; then, an hour later, an agent. It starts at 12:00 UTC."""
    session = Transcript(claude)
    session.prompt(0)
    calls = [session.call(2, input={"command": name}, id="msg_both") for name in ("git", "make")]
    session.result(6, calls[0])
    session.result(12, calls[1])
    session.reply(14)
    session.prompt(3600)
    session.run_agent(3602, 8, NASTY)
    session.reply(3612)
    return session


def test_the_timeline_folds_pauses_and_parts_parallel_steps(cli, session):
    timeline = charts(cli, session.id)["timeline"]
    (fold,) = timeline["folds"]
    assert fold["took"] == "59m 46s" and timeline["length"] < 30_000
    bars = timeline["bars"]
    assert {"Bash (git)", "Bash (make)"} <= {bar["label"] for bar in bars}
    for row in {bar["row"] for bar in bars}:
        own = [bar for bar in bars if bar["row"] == row]
        assert all(one["right"] <= next["left"] for one, next in pairwise(own))
    assert timeline["lanes"] == ["main", f"{NASTY}: Look"]


def test_clock_times_are_in_the_chosen_zone(cli, session):
    utc, india = (charts(cli, session.id, "--tz", tz)["timeline"] for tz in ("UTC", "Asia/Kolkata"))
    assert india["clock"] - utc["clock"] == 5.5 * 3_600_000
    assert utc["bars"][0]["at"].endswith(":00:00") and india["bars"][0]["at"].endswith(":30:00")


def test_a_prompt_and_a_run_show_only_their_own_steps(cli, session, history):
    def lanes_and_tools(id):
        timeline = charts(cli, str(id))["timeline"]
        return len(timeline["lanes"]), any("Bash" in bar["label"] for bar in timeline["bars"])

    query = (
        "SELECT id FROM prompts WHERE thread_id IN (SELECT id FROM threads WHERE agent_id ISNULL)"
    )
    (first,), (second,) = history.sql(f"{query} ORDER BY at").rows
    ((run,),) = history.sql("SELECT id FROM agent_invocations").rows
    assert [*map(lanes_and_tools, (first, second, run))] == [(1, True), (2, False), (1, False)]


def test_the_context_chart_has_every_turn_and_names_the_largest_jump(cli, claude):
    session = Transcript(claude)
    session.prompt(0)
    for nth in range(300):
        tokens = 10_000 + 10 * nth + 50_000 * (nth > 150)
        usage = {"input_tokens": tokens, "output_tokens": 5}
        call = session.call(2 * nth + 1, "Read", {"file_path": f"/srv/{nth}.py"}, usage=usage)
        session.result(2 * nth + 2, call, "x" * (200_000 if nth == 150 else 10))
    session.row("system", 700, subtype="compact_boundary", compactMetadata={"trigger": "auto"})
    session.reply(701, usage={"input_tokens": 9_000})
    chart = charts(cli, session.id)["context"]
    assert len(chart["points"]) == 301 and chart["jumps"][0] == 151
    assert chart["points"][151]["source"] == "file read: 150.py"
    assert [nth for nth, point in enumerate(chart["points"]) if point["isCompacted"]] == [300]
    by_bucket = cli("context", session.id, "--format", "html").stdout.partition("<details>")[2]
    assert by_bucket.partition("</details>")[0].count("<tr><td>") == 301


def test_without_plotly_the_timeline_is_a_picture(cli, session, monkeypatch):
    monkeypatch.setattr("ccwatch.render.zoomable.find_spec", lambda _: None)
    page = cli("show", session.id, "--format", "html").stdout
    assert "<script" not in page and "Bash (make)" in page and '<svg role="img"' in page
