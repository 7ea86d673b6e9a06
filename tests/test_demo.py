"""The sample data tells its stories whenever it is made."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from ccwatch import Filters, History, demo
from ccwatch.demo.sample_data import write_history
from ccwatch.utils.clock import stored

THURSDAY = datetime(2026, 6, 18, 15, 40, tzinfo=ZoneInfo("UTC"))


@pytest.mark.parametrize(
    "now",
    [
        THURSDAY,
        datetime(2026, 6, 22, 0, 5, tzinfo=ZoneInfo("Asia/Kolkata")),
        datetime(2026, 3, 8, 23, 55, tzinfo=ZoneInfo("America/New_York")),
    ],
    ids=["an afternoon", "just after midnight on a Monday", "a Sunday on which the clocks change"],
)
def test_the_sample_is_untidy(now, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "user_cache_path", lambda _: tmp_path / "cache")
    for name, value in demo.prepare(now).items():
        monkeypatch.setenv(name, value)
    history = History()
    history.ingest()

    def column(sql):
        return [row[0] for row in history.sql(sql).rows]

    causes = set(column("SELECT cause FROM agent_invocations"))
    assert causes >= {"api_error", "unknown_agent"}
    causes = set(column("SELECT error_class FROM tool_calls"))
    assert causes >= {"exit_code", "timeout", "edit_mismatch", "no_access", "person", "sibling"}
    assert column("SELECT 1 FROM tool_calls WHERE wait_ms > 600000")
    assert column("SELECT 1 FROM tool_calls WHERE queue_ms > 600000")
    assert column("SELECT 1 FROM compactions") and column("SELECT 1 FROM limits WHERE limit_hits")
    assert {row[0] for row in history.query("commands").rows} == {"review", "ship", "migrations"}
    titles = column("SELECT title FROM sessions")
    assert len(set(titles)) == len(titles) > 50
    assert None not in [row[0] for row in history.cost("ticket").rows]

    assert column("SELECT max(at) FROM turns")[0] <= stored(now)
    read_and_open = f"SELECT span FROM limits WHERE used_rate AND resets_at > '{stored(now)}'"
    assert sorted(column(read_and_open)) == ["5h", "week"]
    days = history.cost("day", Filters(tz=str(now.tzinfo), sort="cost_usd"))
    assert days.rows[0][0] == str(now.date() - timedelta(days=1))


def test_the_same_time_gives_the_same_transcripts(tmp_path):
    def written(folder):
        write_history(folder, THURSDAY)
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.jsonl")}

    assert written(tmp_path / "a") == written(tmp_path / "b") != {}
