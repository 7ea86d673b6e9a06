"""Whose tokens and dollars a turn's context is."""

import os
from collections import Counter
from itertools import groupby

import pytest
from builder import Transcript, stamp
from conversation import OUTPUT, READ, WRITE, Conversation
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from ccwatch import Filters, History

LUMP = ("unattributed", "system prompt and tools")
PICTURE = {"type": "image", "source": {"type": "base64", "data": "A" * 400_000}}


@pytest.fixture
def talk(session):
    return Conversation(session)


@pytest.fixture
def sources(history):
    def ask(**filters):
        rows = history.query("context-cost", Filters(**filters))
        return {(row["kind"], row["name"]): row for row in rows}

    return ask


def test_a_result_pays_for_one_write_and_then_a_read_in_every_turn(talk, sources):
    talk.say()
    talk.use(10_000, "Bash", "." * 9000)
    talk.turn(13_100)
    talk.turn(13_200)
    talk.turn(13_300)
    found = sources()
    bash = found["tool result", "Bash"]
    assert (bash["entered_tokens"], bash["turns"], bash["how"]) == (3000, 3, "measured")
    assert bash["carried_tokens"] == 9000
    assert bash["cost_usd"] == approx(3000 * (WRITE + 2 * READ))
    assert found["output", "generated"]["cost_usd"] == approx(400 * OUTPUT)
    assert found["output", "sent back"]["cost_usd"] == approx(300 * WRITE + 300 * READ)
    # The prompt is estimated at the 3 bytes a token of the result; the rest was not recorded.
    assert found["prompt", ""]["how"] == "estimated"
    assert found[LUMP]["entered_tokens"] == approx(10_000 - 19, abs=1)


def test_a_recorded_preamble_is_split_by_size_and_gets_the_warm_cache(talk, sources):
    talk.load(8000, Bash=4000, mcp__tracker__find=2000, mcp__tracker__add=2000)
    talk.say("." * 3950)
    talk.turn(5000, read=4000)
    found = sources()
    tokens = {source: row["entered_tokens"] for source, row in found.items()}
    assert tokens == approx(
        {
            ("system prompt", ""): 2000,
            ("tool definition", "Bash"): 1000,
            ("mcp server", "tracker"): 1000,
            ("prompt", ""): 1000,
            ("output", "generated"): 100,
        },
        abs=3,
    )
    assert found["system prompt", ""]["cost_usd"] == approx(2000 * READ, rel=0.02)
    assert found["prompt", ""]["cost_usd"] == approx(1000 * WRITE, rel=0.02)
    assert found["mcp server", "tracker"]["turns"] == 1


def test_a_placeholder_count_is_not_charged_to_the_next_result(talk, sources):
    talk.use(10_000, "Write", "Written.", output=2, input={"content": "." * 30_000})
    talk.turn(20_000)
    found = sources()
    assert found["output", "sent back"]["entered_tokens"] > 9950
    assert found["tool result", "Write"]["entered_tokens"] < 50


def test_a_picture_takes_what_the_text_does_not_explain(talk, sources):
    talk.use(10_000, "Bash", "." * 3950)
    talk.turn(11_100)
    talk.say([{"type": "text", "text": "." * 1950}, PICTURE])
    talk.turn(12_900)
    found = sources()
    assert found["prompt", ""]["entered_tokens"] == 500
    assert found["image", "pasted"]["entered_tokens"] == 1200


def test_a_picture_in_the_first_prompt_does_not_swallow_the_preamble(talk, sources):
    talk.load(40_000)
    talk.say([PICTURE])
    talk.turn(11_600)
    assert sources()["system prompt", ""]["entered_tokens"] == 10_000


def test_growth_that_the_text_cannot_explain_is_unattributed(talk, sources):
    talk.use(10_000, "Bash", "ok")
    talk.turn(60_100)
    assert sources()["unattributed", "not in the transcript"]["entered_tokens"] == 50_000


def test_thinking_leaves_when_the_model_drops_it(talk, sources):
    thinking = {"type": "thinking", "thinking": "Hm."}
    details = {"output_tokens_details": {"thinking_tokens": 5000}}
    talk.use(10_000, "Bash", "." * 3950, output=5100, blocks=[thinking], usage=details)
    talk.turn(16_100)
    talk.say("." * 350)
    talk.turn(11_300)
    talk.turn(11_400)
    found = sources()
    assert found["thinking", "generated"]["cost_usd"] == approx(5000 * OUTPUT)
    assert (found["thinking", "sent back"]["turns"], found["prompt", ""]["entered_tokens"]) == (
        1,
        100,
    )
    assert found["tool result", "Bash"]["carried_tokens"] == 3000


def test_a_compaction_clears_all_but_the_preamble(talk, sources):
    talk.load(40_000)
    talk.use(10_000, "Bash", "." * 39_950)
    talk.turn(20_100)
    talk.compact("." * 3950)
    talk.turn(11_000, read=10_000)
    talk.turn(11_100)
    found = sources()
    assert [found[source]["turns"] for source in (("tool result", "Bash"), ("summary", ""))] == [
        1,
        2,
    ]
    assert found["system prompt", ""]["carried_tokens"] == approx(40_000, abs=5)


def test_only_the_same_text_is_a_repeated_read(talk, sources):
    for nth, text in enumerate("aaba"):
        talk.read(10_000 + 1100 * nth, "/p/cart.py", text * 3000)
    talk.turn(14_400)
    found = sources()
    assert [found[kind, "/p/cart.py"]["loads"] for kind in ("file read", "repeated read")] == [2, 2]


def test_a_skill_goes_by_the_name_it_was_called_by(talk, sources):
    talk.use(10_000, "Skill", "Launching", input={"skill": "tools:release"})
    talk.say("Base directory for this skill: /plugins/tools/release\n" + "." * 3000, isMeta=True)
    talk.turn(11_100)
    assert sources()["skill", "tools:release"]["entered_tokens"] > 950


def test_fees_fast_mode_and_unpriced_models(talk, sources, history):
    talk.turn(10_000, usage={"server_tool_use": {"web_search_requests": 3}, "speed": "fast"})
    found = sources()
    assert found["fee", "web search"]["cost_usd"] == approx(0.03)
    assert found[LUMP]["cost_usd"] == approx(2 * 10_000 * WRITE)

    Conversation(Transcript(talk.transcript.claude)).turn(7000, model="mystery-1")
    assert sources(model="mystery-1")[LUMP]["cost_usd"] is None
    assert "No price for mystery-1" in history.query("context-cost").caveats[0]


def test_a_time_filter_selects_turns_in_the_middle_of_a_segment(talk, sources):
    talk.use(10_000, "Bash", "." * 9000)
    for nth in range(5):
        talk.turn(13_100 + 100 * nth)
    bash = sources(since=stamp(35), until=stamp(55))["tool result", "Bash"]
    assert (bash["entered_tokens"], bash["turns"]) == (0, 2)
    assert bash["cost_usd"] == approx(3000 * 2 * READ)


def test_it_outlives_the_transcript_and_follows_a_price_change(talk, sources, configure):
    talk.turn(10_000)
    sources()
    talk.transcript.path.unlink()
    configure('[[prices]]\nmodel = "claude-opus-4-8"\ncache_write_5m = 10')
    assert sources()[LUMP]["cost_usd"] == approx(0.1)


ACTIONS = st.lists(
    st.tuples(
        st.sampled_from("bash think picture prompt rewind compact load switch placeholder".split()),
        st.integers(0, 40_000),
        st.integers(0, 40_000),
    ),
    min_size=1,
    max_size=12,
)


@settings(max_examples=int(os.environ.get("CCWATCH_FUZZ_EXAMPLES", 80)))
@given(actions=ACTIONS, cut=st.integers(0, 120))
def test_whatever_happens_tokens_and_dollars_add_up(actions, cut, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sums")
    talk = Conversation(Transcript(folder))
    usd, contexts = [], []
    for action, context, read in actions:
        read, fields = min(read, context), {}
        if action == "picture":
            talk.say([{**PICTURE, "source": {"data": "A"}}])
        elif action == "prompt":
            talk.say("." * read)
        elif action == "rewind":
            prompts = [
                row
                for row in talk.transcript.rows
                if row.get("message", {}).get("content") == "Go on."
            ]
            talk.say(
                **({"parentUuid": prompts[read % len(prompts)]["parentUuid"]} if prompts else {})
            )
        elif action == "compact":
            talk.compact("." * 500)
        elif action == "load":
            talk.load(1000 + read, Bash=500)
        elif action == "think":
            fields = {"blocks": [{"type": "thinking", "thinking": "." * (read % 2 * 900)}]}
        elif action == "switch":
            fields = {"model": "claude-opus-4-7"}
        output = 1 if action == "placeholder" else 600
        talk.use(context, "Bash", "." * (context // 7), output, read=read, **fields)
        usd.append(read * READ + (context - read) * WRITE + output * OUTPUT)
        contexts.append(context)
    history = History(folder / "home", auto_ingest=False)
    history.ingest(folder)

    for filters, first in ((Filters(), 0), (Filters(since=stamp(cut + 0.5)), cut // 10)):
        rows = list(history.query("context-cost", filters))
        assert sum(row["cost_usd"] for row in rows) == approx(sum(usd[first:]))
        assert sum(row["carried_tokens"] for row in rows) == approx(sum(contexts[first:]), abs=2)
        assert all(row["cost_usd"] > -1e-12 and row["carried_tokens"] >= 0 for row in rows)
    growth = history.context.growth()
    assert [tokens.total() for _, tokens in growth] == [size for size in contexts if size]


def test_the_steps_add_up_to_each_turns_context(talk, history):
    talk.load(8000, Bash=4000, Read=4000)
    talk.say()
    talk.read(4100, "/p/a.py", "." * 2000)
    talk.turn(4700)
    sizes, running = [], Counter()
    for _, rows in groupby(history.context.steps(), lambda row: row["turn"]):
        for row in rows:
            running[row["kind"], row["name"]] += row["change_tokens"]
        sizes.append(running.total())
    assert sizes == [4100, 4700]
    assert running["file read", "/p/a.py"] == 500


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pause": 301}, "expiry"),
        ({"pause": 290}, "unexplained"),
        ({"model": "claude-opus-4-7", "pause": 900}, "model switch"),
    ],
)
def test_a_rebuild_its_cause_and_its_excess(talk, history, change, cause):
    talk.turn(20_000)
    talk.use(30_000, "Bash", "." * 20_000)  # growth, however large, is no rebuild
    talk.turn(36_000, read=4000, **change)
    (row,) = history.query("cache-rebuilds")
    assert (row["cause"], row["rebuilt_tokens"]) == (cause, 26_000)
    assert row["excess_usd"] == approx(26_000 * (WRITE - READ))
    assert history.sql("SELECT sum(rebuild_usd) FROM context_totals").rows == [
        (approx(row["excess_usd"]),)
    ]


def test_the_other_causes_and_a_cache_that_lasts_an_hour(talk, history):
    hour = {"cache_creation": {"ephemeral_1h_input_tokens": 10**6}}
    talk.load(40_000)
    talk.turn(10_000, usage=hour)
    talk.load(40_000, Bash=4000)
    talk.turn(11_100, read=0, pause=1800, usage=hour)
    talk.turn(11_200, read=0, pause=3700)
    talk.compact("." * 8000)
    talk.turn(13_000, read=11_000)
    rows = sorted(history.query("cache-rebuilds"), key=lambda row: row["at"])
    assert [(row["cause"], row["rebuilt_tokens"]) for row in rows] == [
        ("changed tools or system prompt", 10_000),
        ("expiry", 11_100),
        ("compaction", 2000),
    ]
    assert rows[0]["excess_usd"] == approx(10_000 * (10e-6 - READ))


def test_extensions_lists_the_never_used_first(talk, history):
    talk.load(4000, Bash=4000, mcp__idle__find=40_000)
    names = ["mcp__busy__ask", "mcp__busy__tell"]
    talk.attach("\n".join(names), type="deferred_tools_delta", addedNames=names, addedLines=names)
    listing = "- deploy: Ships it\n- lint: Checks it"
    talk.attach(listing, type="skill_listing", names=["deploy", "lint"], content=listing)
    talk.say("<command-name>/lint</command-name>")
    talk.use(12_060, "mcp__busy__ask", "." * 4000)
    talk.turn(13_160)
    talk.transcript.run_agent(100, 5, "Explore", error=True)

    rows = {
        (row["kind"], row["name"]): row
        for row in history.query("extensions", Filters(until=stamp(50)))
    }
    assert list(rows)[:3] == [("mcp server", "idle"), ("tool", "Bash"), ("skill", "deploy")]
    idle, busy = rows["mcp server", "idle"], rows["mcp server", "busy"]
    assert (idle["calls"], idle["turns"], idle["project"]) == (0, 2, "/home/dev/shop")
    assert idle["definition_usd"] == approx(10_000 * (WRITE + READ), rel=0.01)
    assert (busy["calls"], busy["last_used_at"], busy["turns"]) == (1, stamp(10), 2)
    assert busy["results_usd"] == approx(1000 * WRITE)
    assert busy["definition_usd"] < 30 * (WRITE + READ)
    assert rows["skill", "lint"]["calls"] == 1
    agents = [row for row in history.query("extensions") if row["kind"] == "agent type"]
    assert [(row["name"], row["calls"], row["errors"]) for row in agents] == [("Explore", 1, 1)]


def test_findings_about_the_context_have_their_prices(talk, history):
    talk.load(4000, mcp__idle__find=40_000)
    talk.instruct("/home/dev/shop/CLAUDE.md", "." * 40_000)
    for nth in range(60):
        is_cold = nth in (20, 30, 40)
        fields = {"read": 0, "pause": 600} if is_cold else {}
        talk.read(21_030 + 1100 * nth, "/home/dev/shop/cart.py", "." * 3948, **fields)
    found = {f.title: f.cost_usd for f in history.why(Filters(since="2026-06-10")).findings}

    # Each is priced as in its query, with its part of the three rebuilds.
    a_token_throughout = WRITE + 59 * READ + 3 * (WRITE - READ)
    rebuilt_copies = sum(nth - 2 for nth in (20, 30, 40))
    assert found == approx(
        {
            "The MCP server idle is not used": 10_000 * a_token_throughout,
            "/home/dev/shop/CLAUDE.md is large": 7500 * a_token_throughout,
            "/home/dev/shop/cart.py is read again and again": sum(
                1000 * (WRITE + later * READ) for later in range(58)
            )
            + rebuilt_copies * 1000 * (WRITE - READ),
        },
        rel=0.01,
    )


def test_a_server_that_was_used_last_week_is_not_called_unused(talk, history):
    earlier = Conversation(Transcript(talk.transcript.claude))
    earlier.use(1000, "mcp__idle__find", "ok", pause=-7 * 86_400)
    talk.load(4000, mcp__idle__find=40_000)
    for nth in range(60):
        talk.turn(11_000 + 100 * nth)
    assert history.why(Filters(since="2026-06-10")).findings == []


def test_a_rewind_takes_out_what_it_abandoned(talk, sources):
    talk.read(10_000, "/p/keep.py", "k" * 40_000)
    talk.turn(20_100)
    talk.say()
    fork_point = talk.transcript.rows[-1]["parentUuid"]
    for nth in range(2):
        talk.read(20_210, "/p/big.log", "b" * 200_000)
        talk.turn(70_310)
        talk.say(f"No, try {nth}.", parentUuid=fork_point)
    talk.turn(20_210)
    talk.turn(20_310)
    found = sources()
    assert (
        found["file read", "/p/big.log"]["turns"],
        ("repeated read", "/p/big.log") in found,
    ) == (2, False)
    assert found["file read", "/p/big.log"]["carried_tokens"] == 2 * 50_000
    assert found["file read", "/p/keep.py"]["carried_tokens"] == 7 * 10_000


def test_a_fork_inherits_thinking_but_no_reads_or_rebuilds(talk, sources, history):
    talk.load(40_000)
    talk.compact("." * 150)
    thinking = {"type": "thinking", "thinking": ""}
    talk.read(10_050, "/p/a.py", "a" * 4000, output=20_000, blocks=[thinking], read=10_000)
    talk.read(31_060, "/p/a.py", "a" * 4000)
    talk.turn(32_170)
    fork = Conversation(talk.transcript.fork())
    fork.at = 90_000
    fork.load(40_000)
    fork.turn(32_280)
    found = sources(session=fork.id)
    assert found["system prompt", ""]["entered_tokens"] == approx(10_000, rel=0.01)
    assert found["unattributed", "inherited by a fork"]["entered_tokens"] == approx(
        20_000, rel=0.02
    )
    assert ("repeated read", "/p/a.py") not in found
    assert history.query("cache-rebuilds").rows == []


def test_every_way_to_use_or_load_a_server_counts(talk, history):
    loaded = [{"type": "tool_reference", "tool_name": "mcp__db__ask"}]
    talk.use(10_000, "Bash", "." * 3950)
    talk.use(11_100, "ToolSearch", loaded)
    talk.use(31_230, "ReadMcpResourceTool", "", input={"server": "db"})
    talk.say("<command-name>/mcp__db__report</command-name>")
    talk.say("<command-name>/model</command-name>")
    talk.say("<local-command-stdout>Set</local-command-stdout>")
    talk.say("Continue from where you left off.", isMeta=True)
    talk.turn(31_400)
    rows = {(row["kind"], row["name"]): row for row in history.query("extensions")}
    assert rows["mcp server", "db"]["calls"] == 2
    assert rows["mcp server", "db"]["definition_usd"] == approx(20_000 * (WRITE + READ), rel=0.01)
    assert "skill" not in {kind for kind, _ in rows}


def test_a_file_has_one_name_however_it_was_spelled(talk, sources, configure):
    configure('exclude = ["/home/dev/secret"]')
    for nth, path in enumerate(["../secret/a", "/home/dev/shop/../secret/b", "~/secret/c", "./d"]):
        talk.read(1000 + 200 * nth, path, "." * 300)
    talk.turn(1800)
    assert {name for kind, name in sources() if kind == "file read"} == {
        "(hidden)",
        "/home/dev/shop/d",
    }
