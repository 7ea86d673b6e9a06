"""Hides the final output counts of real turns, and compares the estimate with what was hidden."""

import json
import tarfile
from statistics import median

import pytest
from support import SHARED

from ccwatch import History

TURNS = """SELECT message_id, model, thinking_blocks AND NOT thinking_bytes AS thinks_unseen,
    cost_usd, undercount_usd, output_tokens, output_bytes + thinking_bytes AS bytes FROM turns"""
# Long Opus turns, at $25 a million tokens, after which little else entered the context.
AGAINST_GROWTH = """
SELECT (output_tokens + undercount_usd / 25e-6) / growth FROM (
    SELECT *, lead(context_tokens) OVER w - context_tokens AS growth, lead(position) OVER w AS next
    FROM turns WHERE position > 0 WINDOW w AS (PARTITION BY thread_id ORDER BY position)
) t
WHERE is_undercounted AND model LIKE '%opus%' AND output_bytes > 1000 AND growth > 0 AND (
    SELECT total(bytes) FROM context_items
    WHERE thread_id = t.thread_id AND position BETWEEN t.position AND next
) < 300"""


def hide_counts(value):
    """Leave every response as a client that never wrote its end would have."""
    if isinstance(value.get("usage"), dict) and value.get("role") == "assistant":
        value["stop_reason"] = None
        value["usage"]["output_tokens"] = 1
        for name in ("iterations", "output_tokens_details"):
            value["usage"].pop(name, None)
    return value


def hidden_and_estimated(sources, scratch):
    """For each turn with a final count: the turn, the dollars hidden, and the dollars estimated."""
    for number, source in enumerate(sources):
        for path in source.rglob("*.jsonl"):
            copy = scratch / "hidden" / str(number) / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("w") as file:
                for line in path.read_bytes().splitlines():
                    try:
                        row = json.loads(line, object_hook=hide_counts)
                    except ValueError:
                        continue
                    print(json.dumps(row, ensure_ascii=False, separators=(",", ":")), file=file)
    known, hidden = History(scratch / "with counts"), History(scratch / "without")
    known.ingest(*sources)
    hidden.ingest(*(scratch / "hidden").iterdir())
    after = {turn["message_id"]: turn for turn in hidden.sql(TURNS)}
    return [
        (turn, turn["cost_usd"] - twin["cost_usd"], twin["undercount_usd"])
        for turn in known.sql(TURNS)
        if turn["output_tokens"] > 32 and turn["bytes"] < 12 * turn["output_tokens"]
        for twin in [after[turn["message_id"]]]
    ]


def check(turns, at_least, keep=lambda turn: True):
    kept = [(hidden, estimated) for turn, hidden, estimated in turns if keep(turn)]
    hidden_usd, estimated_usd = map(sum, zip(*kept, strict=True))
    print(f"{len(kept)} turns: ${hidden_usd:.2f} hidden, ${estimated_usd:.2f} estimated")
    assert len(kept) >= at_least
    assert estimated_usd == pytest.approx(hidden_usd, rel=0.15)


def test_a_teams_history(scratch):
    with tarfile.open(SHARED / "data" / "team" / "projects.tar.xz") as archive:
        archive.extractall(scratch / "team", filter="data")
    turns = hidden_and_estimated([scratch / "team"], scratch)
    check(turns, 900)
    for model in ("claude-opus-4-5", "claude-opus-4-6"):
        check(turns, 200, lambda turn, model=model: turn["model"] == model)

    # Where the count is really lost, the next turn's context still grew by about that output.
    ratios = [ratio for (ratio,) in History(scratch / "with counts").sql(AGAINST_GROWTH).rows]
    print(f"{len(ratios)} turns without a count: {median(ratios):.2f} times the context's growth")
    assert len(ratios) > 500 and median(ratios) == pytest.approx(1, rel=0.15)


def test_public_transcripts(scratch):
    sources = sorted(path.parent for path in (SHARED / "data" / "public").glob("*/projects"))
    turns = hidden_and_estimated(sources, scratch)
    check(turns, 1000)
    check(turns, 100, lambda turn: turn["thinks_unseen"])
    check(turns, 90, lambda turn: turn["model"] in ("claude-opus-4-7", "claude-opus-4-8"))
    check(turns, 200, lambda turn: "sonnet" in turn["model"])
    check(turns, 100, lambda turn: "haiku" in turn["model"])
