"""The same four turns, from the requests that the mock received and from their transcripts."""

import json

import ledger
import pytest
from samples import save
from support import SHARED

from ccwatch import History
from ccwatch.reports.request.manager import Requests

RECORDED = SHARED / "data" / "recorded"


@pytest.mark.parametrize("number", [107, 108, 110, 111])
def test_a_capture_and_its_recorded_turn_agree(number, scratch):
    truth = ledger.requests(RECORDED)[number - 1]
    body = json.loads((RECORDED / "requests" / f"{number:04d}.json").read_text())["body"]
    calls = [
        {"type": "tool_use", "id": id, "name": name} for id, name in truth["tool_uses"].items()
    ]
    response = {"usage": truth["usage"], "content": calls}
    history = History(auto_ingest=False)
    history.ingest(RECORDED / "projects")
    requests = Requests(history.home, history.refresh)
    captured = requests.analyze(save(scratch / "a.json", {"request": body, "response": response}))
    recorded = requests.analyze(truth["message_id"])

    def floor(analysis):
        return {c.name: c.tokens for c in analysis.components if c.kind in ("system", "tool_def")}

    assert floor(captured) == pytest.approx(floor(recorded), rel=0.05)
    assert captured.dead_tools == recorded.dead_tools != []
    for key in ("total_tokens", "total_usd_cold", "total_usd_effective", "billed_usd"):
        assert getattr(captured, key) == pytest.approx(getattr(recorded, key))
    sizes = floor(captured)
    found = {"system": sizes.pop("system"), "tools": sum(sizes.values())}
    assert found == pytest.approx({key: truth["prompt_tokens"][key] for key in found}, rel=0.05)
