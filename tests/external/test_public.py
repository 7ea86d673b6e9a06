"""Real transcripts of clients 1.0 to 2.1, against totals worked out apart from ccwatch."""

from random import Random

import pytest
from replay import clean_pass, contents, in_pieces
from support import SHARED, select

from ccwatch.ingest import files

PUBLIC = SHARED / "data" / "public"
# Responses, input, output, cache write, cache read.
REFERENCE = {
    "agtrace": (7, 561, 974, 5_158, 93_553),
    "claude-code-log": (461, 37_479, 94_689, 1_367_257, 16_453_374),
    "claude-code-viewer": (197, 1_040, 56_515, 198_421, 4_075_332),
    "claudeless": (18, 195, 90, 62_413, 265_006),
    "happy": (9, 43, 1_268, 69_475, 106_360),
    "irrlicht": (365, 38_145, 139_419, 1_128_536, 21_259_550),
    "spotter": (574, 4_632, 124_961, 1_180_469, 48_315_277),
    "vibelens": (35, 9_757, 14_260, 92_508, 1_635_419),
}


@pytest.mark.parametrize("source", REFERENCE)
def test_reference_totals(source, history, home):
    assert history.ingest(PUBLIC / source).problems == []
    sums = "sum(input_tokens), sum(output_tokens), sum(cache_write_tokens), sum(cache_read_tokens)"
    assert select(home, f"SELECT count(cost_usd), {sums} FROM turns") == [REFERENCE[source]]
    assert select(home, "PRAGMA foreign_key_check") == []


def test_every_inline_agent_is_tied_to_its_call(history):
    history.ingest(PUBLIC / "claude-code-viewer", PUBLIC / "happy")
    query = "SELECT DISTINCT kind, turns > 0 FROM agent_invocations WHERE status = 'ok'"
    assert history.sql(query).rows == [("foreground", 1)]


@pytest.mark.parametrize("source", REFERENCE)
def test_in_pieces(source, claude, home, monkeypatch):
    monkeypatch.setattr(files, "_KEEP_STATE_FROM_BYTES", 0)
    final = contents(PUBLIC / source)
    assert in_pieces(final, claude, home, Random(source), 12) == clean_pass(final, claude, home)


@pytest.mark.parametrize("source", ["claude-code-log", "claude-code-viewer", "irrlicht"])
def test_every_session_can_be_profiled_without_hooks(source, history):
    history.ingest(PUBLIC / source)
    history.auto_ingest = False
    for row in history.query("cost-by-session"):
        figures = history.profiles.retro(
            until="last", session=row["session_id"], save=False
        ).figures
        assert sum(figures["wall_breakdown_s"].values()) == pytest.approx(
            figures["wall_time_s"], abs=1e-6
        )
        assert figures["estimated_token_cost_usd"] == pytest.approx(row["cost_usd"])
