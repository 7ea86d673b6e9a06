import json
import sqlite3
import time
from contextlib import closing

import pytest
from conformance import bring_to, compare
from support import CASES, select


@pytest.mark.parametrize("case", sorted(CASES.glob("*/")), ids=lambda case: case.name)
def test_case(case, claude, home, history, monkeypatch):
    spec = json.loads((case / "case.json").read_text(encoding="utf-8"))
    for step in sorted(case.glob("step-*")):
        bring_to(step, claude)
        history.ingest()

    monkeypatch.setenv("TZ", spec.get("tz", "UTC"))
    time.tzset()
    with closing(sqlite3.connect(home / "ccwatch.db")) as db:
        assert compare(db, spec["expect"]) == []
    assert select(home, "PRAGMA foreign_key_check") == []
