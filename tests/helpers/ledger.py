"""What the mock API's ledger says that a recording of the real client was billed."""

import json
from collections import Counter, defaultdict

COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_creation_input_tokens": "cache_write_5m_tokens + cache_write_1h_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
}


def requests(folder):
    return json.loads((folder / "ledger.json").read_text())["requests"]


def billed_by_session(folder):
    """Leaves out sessions with a cut stream, whose final count the client never learns."""
    totals = defaultdict(Counter)
    answered = [request for request in requests(folder) if request.get("usage")]
    for request in answered:
        totals[request["session_id"]].update({name: request["usage"][name] for name in COUNTS})
    cut = {request["session_id"] for request in answered if request["outcome"] != "complete"}
    return {
        name: tuple(total[c] for c in COUNTS) for name, total in totals.items() if name not in cut
    }


SPEND_BY_SESSION = (
    f"SELECT session_id, {', '.join(f'sum({c})' for c in COUNTS.values())} FROM spend GROUP BY 1"
)
