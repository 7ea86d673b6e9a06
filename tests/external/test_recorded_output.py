"""What Claude Code 2.1.358 printed with -p, against the transcripts of the same runs."""

import json
from collections import Counter

import pytest
from support import SHARED, select, tables

from ccwatch import History

RECORDED = SHARED / "data" / "recorded-print"
STREAMS = RECORDED / "stream"
# Their results leave out the killed process, and the responses that were cut off.
WITH_MORE_IN_ROWS = ("6056ef96", "d8135aff")


def test_alone_each_session_costs_what_the_client_says(history, home):
    stated = Counter()
    for path in STREAMS.iterdir():
        for record in map(json.loads, path.read_text().splitlines()):
            for usage in record.get("model_usage_since_last_result", {}).values():
                stated[record["session_id"]] += usage["costUSD"]
    assert history.ingest(STREAMS).problems == []
    query = "SELECT session_id, sum(cost_usd), sum(undercount_usd) FROM spend_totals GROUP BY 1"
    rows = select(home, query)
    for session_id, cost_usd, undercount_usd in rows:
        if not session_id.startswith(WITH_MORE_IN_ROWS):
            assert (cost_usd, undercount_usd) == pytest.approx((stated[session_id], 0))
    assert 0.9102 < sum(row[1] for row in rows) < 0.928
    assert select(home, "SELECT * FROM agent_invocations WHERE status = 'pending'") == []


@pytest.mark.parametrize("order", [(STREAMS, RECORDED), (RECORDED, STREAMS)])
def test_beside_the_transcripts_it_changes_no_figure(order, history, home, scratch):
    History(scratch / "alone").ingest(RECORDED)
    for path in order:
        history.ingest(path)
    added = {"roots", "places", "client_totals", "client_usage", "task_endings"}
    assert tables(home, added) == tables(scratch / "alone", added)
    assert select(home, "SELECT round(sum(cost_usd), 4) FROM spend_totals") == [(1.1548,)]
