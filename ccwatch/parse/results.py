"""Reads the `result` records of `claude -p`, which have the only final token counts in its output."""

import json
from datetime import datetime
from typing import Any

import msgspec

from ccwatch.facts import (
    LAST_RESULT,
    RESULT,
    UNKNOWN_START,
    ClientTotal,
    ClientUsage,
    key_in_session,
)
from ccwatch.parse import totals
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Amount, Row
from ccwatch.parse.values import time_from_epoch

#: Each model's counts and cost, under the client's names.
_Usage = dict[str, dict[str, float]]


def _amount(value: object) -> float:
    try:
        amount: float | None = msgspec.convert(value, Amount, strict=False)
    except msgspec.ValidationError:
        return 0
    return amount or 0


def _usage(given: object) -> _Usage:
    return {
        model: {name: _amount(value) for name, value in counts.items()}
        for model, counts in (given.items() if isinstance(given, dict) else ())
        if isinstance(counts, dict)
    }


class Results:
    """Turns one session's results into totals, each with the usage since the result before it."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._started_at: str | None = None
        self._first_since_result: str | None = None
        self._previous: _Usage | None = None
        self._previous_usd = 0.0

    def note_time(self, at: str | None) -> None:
        """Note the time of a record that is not a result."""
        if at:
            self._first_since_result = min(at, self._first_since_result or at)

    def read(self, record: dict[str, Any], row: Row) -> None:
        """Add a result's total and usage to the facts."""
        reading, session_id = self._reading, record["session_id"]
        thread = reading.enter(row)
        total_usd = _amount(record.get("total_cost_usd"))
        index = record.get("result_index")
        if self._previous is None or index == 0 or total_usd < self._previous_usd:  # a new process
            self._previous, self._previous_usd = None, 0
            self._started_at = self._start(record, row)
        source = LAST_RESULT if index and self._previous is None else RESULT
        usage = self._new_usage(record, source)
        if total_usd > self._previous_usd and not self._previous:
            reading.damaged += not usage  # a cost without tokens cannot be priced

        name = row.uuid or f"{total_usd} {record.get('duration_ms')}"
        total = ClientTotal(
            key_in_session(session_id, f"{source} {name}"),
            session_id,
            reading.thread_fact(thread).id,
            reading.place_id(thread, session_id),
            (source == RESULT and self._started_at) or UNKNOWN_START,
            reading.at,
            None,
            total_usd,
            None,
            None,
            source=source,
            printed_usd=sum(counts.get("costUSD", 0) for counts in usage.values()),
        )
        usages = totals.usage_by_model(total.id, json.dumps(usage).encode())
        self._apply_rates(record.get("usage"), total, usages)
        reading.facts.client_totals.append(total)
        reading.facts.client_usage += usages
        self._previous, self._previous_usd = _usage(record.get("modelUsage")), total_usd
        self._first_since_result = None

    def _start(self, record: dict[str, Any], row: Row) -> str | None:
        """Return when the process started, or None if the client wrote no times."""
        if self._first_since_result or not row.timestamp:
            return self._first_since_result
        ended = datetime.fromisoformat(row.timestamp).timestamp()
        return time_from_epoch(max(ended - _amount(record.get("duration_ms")) / 1000, 0))

    def _new_usage(self, record: dict[str, Any], source: str) -> _Usage:
        """Return the usage since the previous result. `modelUsage` is a running total."""
        if source == RESULT and "model_usage_since_last_result" in record:
            return _usage(record["model_usage_since_last_result"])
        before = self._previous or {}
        return {
            model: {
                name: max(count - before.get(model, {}).get(name, 0), 0)
                for name, count in counts.items()
            }
            for model, counts in _usage(record.get("modelUsage")).items()
        }

    def _apply_rates(self, given: object, total: ClientTotal, usages: list[ClientUsage]) -> None:
        """Apply fast mode and US inference, which only the result's `usage` shows."""
        if not isinstance(given, dict):
            return
        total.is_fast = int(given.get("speed") == "fast")
        if given.get("inference_geo") == "us":
            for usage in usages:
                usage.region = "us"
