"""Attribution against the mock API's ledger, and against claude-context-cost."""

import json
import subprocess
from collections import Counter
from itertools import groupby, pairwise

import ledger
import pytest
from support import SHARED

from ccwatch import Filters
from ccwatch.facts import key
from ccwatch.query.run import open_scope
from ccwatch.reports.context.steps import at_turn

RECORDED = SHARED / "data" / "recorded"
PUBLIC = sorted(path.parent for path in (SHARED / "data" / "public").glob("*/projects"))


def test_tools_and_system_prompt_are_within_a_tenth_of_the_ledger(history):
    history.ingest(RECORDED)
    stored = dict(history.sql("SELECT message_id, agent_type FROM turns").rows)
    # A forked agent records no request, and its first row comes before any snapshot.
    requests = [
        r for r in ledger.requests(RECORDED) if stored.get(r.get("message_id"), "fork") != "fork"
    ]
    assert len(requests) == 132
    with open_scope(history.home, Filters()) as view:
        for request in requests:
            tokens = Counter()
            for component in at_turn(view, key(request["message_id"])):
                tokens[component.part.kind] += component.tokens
            billed = request["prompt_tokens"]
            assert tokens["tool definition"] == pytest.approx(billed["tools"], rel=0.1)
            assert tokens["system prompt"] == pytest.approx(billed["system"], rel=0.1)


def test_instruction_files_and_the_mcp_server_are_named(history):
    history.ingest(RECORDED)
    files = {
        (row["kind"], row["name"].removeprefix("/home/dev/"))
        for row in history.query("context-cost", Filters(session="93d22a80"))
        if row["kind"] in ("claude.md", "rule", "path rule", "memory")
    }
    names = ".claude/CLAUDE.md shop/CLAUDE.md shop/CLAUDE.local.md shop/docs/style.md shop/src/CLAUDE.md"
    assert files == {
        *(("claude.md", name) for name in names.split()),
        ("rule", "shop/.claude/rules/always.md"),
        ("path rule", "shop/.claude/rules/python.md"),
        ("memory", ".claude/projects/-home-dev-shop/memory/MEMORY.md"),
    }
    rows = history.query("context-cost", Filters(session="5482644a"))
    assert [(r["name"], r["turns"]) for r in rows if r["kind"] == "mcp server"] == [
        ("warehouse", 4)
    ]


@pytest.mark.parametrize("source", [*PUBLIC, RECORDED], ids=lambda path: path.name)
def test_the_sums_hold_for_every_turn(history, source):
    history.ingest(source)
    turns = history.sql("SELECT id, context_tokens, cost_usd FROM turns").rows
    with open_scope(history.home, Filters()) as view:
        for turn_id, context_tokens, _ in turns:
            tokens = [component.tokens for component in at_turn(view, turn_id)]
            assert (sum(tokens), min(tokens, default=0) >= 0) == (context_tokens, True)
    usd = sum(row["cost_usd"] for row in history.query("context-cost"))
    assert usd == pytest.approx(sum(turn[2] for turn in turns))


def test_measured_results_agree_with_claude_context_cost(history, tools, scratch):
    history.ingest(*PUBLIC)
    ours = {}
    for turn, group in groupby(history.context.steps(), lambda row: row["turn"]):
        entered = [row for row in group if row["name"] != "sent back"]
        if [row["how"] for row in entered] == ["measured"]:
            ours[int(turn)] = entered[0]["change_tokens"]
    outputs = dict(history.sql("SELECT message_id, output_tokens FROM turns").rows)
    pairs = []
    for path in sorted((SHARED / "data" / "public").glob("*/projects/*/*.jsonl")):
        peer = [tools / "context-cost" / "bin" / "claude-context-cost", path, "--json"]
        command = [SHARED / "tools" / "isolated", scratch / "peer", path.parents[2], *peer]
        done = subprocess.run(command, capture_output=True, check=False)
        steps = json.loads(done.stdout)["steps"] if done.returncode == 0 else []
        for before, step in pairwise(steps):
            # It takes a response's output count from its first row, which is often a placeholder.
            has_final_count = before["output"] == outputs.get(before["id"])
            is_lone = [each["how"] for each in step["entered"]] == ["measured"]
            if is_lone and has_final_count and key(step["id"]) in ours:
                pairs.append((ours[key(step["id"])], step["entered"][0]["tokens"]))
    assert len(pairs) > 300
    assert [pair for pair in pairs if pair[0] != pair[1]] == []
