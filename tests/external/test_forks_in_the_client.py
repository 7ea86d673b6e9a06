"""Forks that the real client makes, with any of their files missing, against the mock's ledger."""

from itertools import combinations

import ledger
from support import HARNESS, select

from ccwatch import History

SCENARIO = f"""
import sys
sys.path.insert(0, {str(HARNESS)!r})
import run
from mock_api import Reply, text, tool
from scenarios import Print, Scenario, Terminal

a, b, c, d = (f"{{letter * 8}}-0000-4000-8000-000000000000" for letter in "abcd")
def fork(parent, child):
    return ["--resume", parent, "--fork-session", "--session-id", child]

# A side question alone does not make the client save a fork.
side_question = [("Found", "/rename b"), ("", "/btw what is a cart?"), ("", "<Escape>"), ("", "/exit")]
steps = [
    Print("Search. [[search]]", ["--session-id", a]),
    Terminal(side_question, fork(a, b)),
    Print("Again. [[search]]", fork(b, c)),
    Print("Once more. [[search]]", fork(c, d)),
]
search = [Reply([tool("WebSearch", query="VAT rate")]), Reply([text("Found it.")])]
sys.exit(run.main([Scenario("forks", steps, {{"search": search * 3}})]))
"""


def test_no_session_is_charged_more_than_it_was_billed(record, scratch):
    (scratch / "scenario.py").write_text(SCENARIO)
    out = record(["forks"], script=scratch / "scenario.py")
    billed = ledger.billed_by_session(out)
    files = sorted(out.glob("projects/*/*.jsonl"))
    assert len(files) == len(billed) == 4

    def spend(paths):
        home = scratch / "".join(path.name[0] for path in paths)
        History(home).ingest(*paths)
        return {row[0]: row[1:] for row in select(home, ledger.SPEND_BY_SESSION)}

    assert spend(files) == billed
    assert select(scratch / "abcd", "SELECT 1 FROM turns WHERE session_id LIKE 'b%'") == []
    all_billed = [*map(sum, zip(*billed.values(), strict=True))]
    for size in (1, 2, 3):
        for paths in combinations(files, size):
            found = spend(paths)
            totals = map(sum, zip(*found.values(), strict=True))
            assert all(ours <= theirs for ours, theirs in zip(totals, all_billed, strict=True))
            # Nothing shows that a fork without turns existed, so its child is charged for it.
            if files[1] in paths or files[0] not in paths:
                for name, counts in found.items():
                    assert all(n <= most for n, most in zip(counts, billed[name], strict=True))
