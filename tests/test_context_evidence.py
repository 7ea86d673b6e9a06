"""What the rows show about a context's start, its window and its cache rebuilds."""

import json

import pytest
from builder import Transcript, new_id, new_uuid, stamp
from conversation import READ, WRITE, Conversation
from pytest import approx

from ccwatch import Filters, History

PREAMBLE = ("unattributed", "system prompt and tools")
BEFORE_FILE = ("unattributed", "from before the transcript starts")
THINKING = [{"type": "thinking", "thinking": "." * 200}]
OPUS_46 = "claude-opus-4-6"


@pytest.fixture
def talk(session):
    return Conversation(session)


def sources(history, **filters):
    return {(r["kind"], r["name"]): r for r in history.query("context-cost", Filters(**filters))}


def causes(history):
    return [row["cause"] for row in sorted(history.query("cache-rebuilds"), key=lambda r: r["at"])]


def command(talk, name):
    talk.say(f"<command-name>/{name}</command-name>")


def skill(talk):
    command(talk, "review")
    talk.say("Review the change.", isMeta=True)


def compact(talk, trigger, pre_tokens):
    metadata = {"trigger": trigger, "preTokens": pre_tokens}
    talk.transcript.row("system", talk.at + 1, subtype="compact_boundary", compactMetadata=metadata)
    talk.say("Summary.", isCompactSummary=True)


@pytest.mark.parametrize(
    "begin",
    [
        lambda talk: talk.say(parentUuid=new_uuid()),
        lambda talk: talk.transcript.result(0, new_id("toolu")),
    ],
    ids=["unknown parent", "result without a call"],
)
def test_a_conversation_older_than_its_file_is_not_the_system_prompt(talk, history, begin):
    begin(talk)
    talk.turn(90_000)
    found = sources(history)
    assert PREAMBLE not in found
    assert found[BEFORE_FILE]["cost_usd"] == approx(90_000 * WRITE)
    assert history.context.allocation().tokens_by_bucket()["system"] == 0


def test_what_a_compaction_restores_is_not_the_system_prompt(talk, claude, history, scratch):
    talk.turn(20_000)
    compact(talk, "manual", 20_100)
    talk.turn(35_000)
    history.ingest(claude)
    talk.turn(35_100)  # only the last segment is derived again
    history.ingest(claude)
    found = sources(history)
    assert found[PREAMBLE]["carried_tokens"] == 3 * 20_000
    assert found["unattributed", "restored after a compaction"]["carried_tokens"] == 2 * 15_000
    fresh = History(scratch / "fresh", auto_ingest=False)
    fresh.ingest(claude)
    assert sources(fresh) == found


def test_a_subagent_without_a_file_has_its_results_named(talk, history):
    agent = Conversation(Transcript(talk.transcript.claude.parent / "elsewhere"))
    agent.use(10_000, "Grep", "." * 20_000)
    agent.turn(15_100)
    for nth, row in enumerate(agent.transcript.rows):
        data = {"type": "agent_progress", "agentId": "a1", "message": row}
        talk.transcript.row("progress", nth, data=data)
    assert sources(history)["tool result", "Grep"]["entered_tokens"] == 5000


def test_a_source_that_only_unpriced_turns_carried_has_no_cost(talk, history, cli):
    talk.use(10_000, "Bash", "." * 4000)
    talk.use(11_100, "Grep", "." * 4000)
    talk.turn(12_200, model="mystery-1")
    found = sources(history)
    assert found["tool result", "Bash"]["cost_usd"] == approx(1000 * WRITE)
    assert found["tool result", "Grep"]["cost_usd"] is None
    assert {r["name"]: r["cost_usd"] for r in history.query("extensions")}["Grep"] is None
    tree = cli("context", "--tree", "--window-max", 200_000).stdout.splitlines()
    assert [line for line in tree if "Grep" in line and "$" not in line]
    assert not [line for line in tree if "Grep" in line and "$" in line]


def test_extensions_leaves_unrecorded_definitions_unknown(talk, history):
    talk.use(10_000, "Bash", "ok")
    (row,) = history.query("extensions")
    assert (row["calls"], row["turns"], row["projects"]) == (1, None, None)


def resume_hook(talk):
    data = {"type": "hook_progress", "hookEvent": "SessionStart", "hookName": "SessionStart:resume"}
    talk.transcript.row("progress", talk.at, data=data)


def load_tool(talk):
    talk.use(30_100, "ToolSearch", [{"type": "tool_reference", "tool_name": "WebFetch"}])


@pytest.mark.parametrize(
    ("event", "fields", "cause"),
    [
        (
            lambda talk: talk.transcript.row("system", talk.at, subtype="microcompact_boundary"),
            {"context": 20_000},
            "micro-compaction",
        ),
        (resume_hook, {}, "resume"),
        (lambda talk: command(talk, "exit"), {}, "resume"),
        (resume_hook, {"version": "2.1.101"}, "client upgrade"),
        (resume_hook, {"pause": 400}, "expiry"),
        (Conversation.say, {"effort": "low"}, "changed effort"),
        (load_tool, {}, "loaded tools"),
        (Conversation.say, {"context": 20_000}, "trimmed history"),
        (Conversation.say, {"cwd": "/elsewhere", "gitBranch": "other"}, "unexplained"),
        (skill, {}, "unexplained"),
    ],
)
def test_a_rebuild_is_explained_by_the_event_before_it(talk, history, event, fields, cause):
    talk.turn(30_000, effort="high", blocks=THINKING)
    event(talk)
    talk.turn(**{"context": 30_400, "read": 4000, **fields})
    assert causes(history) == [cause]


def test_an_event_that_the_cache_survives_explains_no_later_rebuild(talk, history):
    talk.turn(30_000)
    resume_hook(talk)
    talk.turn(30_100)
    talk.turn(30_200, read=0)
    assert causes(history) == ["unexplained"]


def test_thinking_that_the_model_drops_at_a_prompt(talk, history):
    talk.use(30_000, "Bash", "ok", output=900, blocks=THINKING)
    talk.turn(30_920)
    talk.say()
    talk.turn(30_300, read=4000)
    assert causes(history) == ["dropped thinking"]


@pytest.mark.parametrize(
    ("version", "cause"), [("2.1.29", "thinking switch"), ("2.1.42", "unexplained")]
)
def test_some_clients_run_plans_and_skills_without_thinking(claude, history, version, cause):
    talk = Conversation(Transcript(claude, version=version))
    talk.say("Implement the plan.")
    talk.turn(30_000)
    talk.say()
    talk.turn(30_120, read=4000, blocks=THINKING)
    skill(talk)
    talk.turn(30_260, read=4000)
    talk.say()
    talk.turn(30_380, read=4000)
    talk.say()  # here the model only chose not to think
    talk.turn(30_500, read=4000, blocks=THINKING)
    assert causes(history) == [cause] * 3 + ["unexplained"]
    advice = [(f.advice.partition(":")[0], f.cost_usd) for f in history.context.sources().findings]
    excess = (26_000 + 26_120 + 26_260) * (WRITE - READ)
    assert advice == ([("Upgrade Claude Code", approx(excess))] if version == "2.1.29" else [])


def test_the_cache_ages_from_one_request_to_the_next(talk, history):
    def request(context, wait, latency):
        talk.at += wait
        request_id = new_uuid()
        talk.transcript.row("api-request", talk.at, uuid=None, id=request_id)
        talk.turn(context, read=0, pause=latency, requestRef=request_id)

    request(30_000, 0, 200)
    request(30_100, 150, 5)
    request(30_200, 100, 250)
    rows = sorted(history.query("cache-rebuilds"), key=lambda row: row["at"])
    assert [(row["cause"], row["pause_ms"]) for row in rows] == [
        ("expiry", 350_000),
        ("unexplained", 105_000),
    ]


@pytest.mark.parametrize(
    ("model", "requested", "context", "compaction", "window", "is_assumed"),
    [
        ("claude-opus-4-8", None, 167_000, ("auto", 167_500), 200_000, False),
        ("claude-opus-4-8", None, 167_000, ("manual", 167_500), 1_000_000, True),
        ("claude-opus-4-8", None, 60_000, ("auto", 60_500), 1_000_000, True),
        (OPUS_46, None, 50_000, None, 200_000, True),
        (OPUS_46, OPUS_46, 50_000, None, 200_000, False),
        (OPUS_46, f"{OPUS_46}[1m]", 50_000, None, 1_000_000, False),
        (OPUS_46, None, 250_000, None, 1_000_000, False),
        ("claude-sonnet-4-5", None, 50_000, None, 200_000, False),
        ("claude-sonnet-4-5", None, 250_000, None, 1_000_000, False),
        ("mystery-1", None, 167_000, ("auto", 167_500), 200_000, False),
    ],
)
def test_the_window_size_follows_the_evidence(
    talk, cli, model, requested, context, compaction, window, is_assumed
):
    talk.turn(context, model=model, requestedModel=requested)
    if compaction:
        compact(talk, *compaction)
    result = cli("context", "--tree", "--format", "json")
    assert json.loads(result.stdout)["window_max"] == window
    assert ("assumed" in result.stderr) == is_assumed
    assert ("assumed" in cli("context", "--tree").stdout) == is_assumed


def test_the_window_follows_the_requested_model(talk, history):
    talk.turn(167_000, model=OPUS_46, requestedModel=OPUS_46)
    compact(talk, "auto", 167_500)
    talk.turn(180_000, model=OPUS_46, requestedModel=f"{OPUS_46}[1m]")
    assert history.context.allocation().window_tokens == 1_000_000
    assert history.context.allocation(Filters(until=stamp(15))).window_tokens == 200_000
