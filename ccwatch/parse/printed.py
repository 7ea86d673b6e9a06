"""Reads what `claude -p` and the Agent SDK print: stream-json, json, or an array of the same records.

Its messages have the ids that they have in the transcript. They are turned into transcript rows,
and their facts are ranked below the transcript's, which has the final output counts.
"""

import json
from typing import Any

from ccwatch.facts import PRINTED_DOUBT, PRINTED_RANK, Facts
from ccwatch.parse import agents, decode, prompts, responses, results, transcript
from ccwatch.parse.layout import Source
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Row
from ccwatch.parse.state import FileState
from ccwatch.parse.values import name_or_none, stored_time

Record = dict[str, Any]

_TYPES = ("system", "assistant", "user", "result")
#: The facts that are kept. The output has no prompts, and too little of the context to account for it.
_TABLES = (
    "sessions places threads turns later_rows tool_calls agent_calls compactions api_failures "
    "task_endings client_totals client_usage"
).split()


def records_in(text: str) -> tuple[list[Record], int]:
    """Return the records that say something about a run, and the number of damaged ones.

    Text between records is skipped, since a log has warnings and times there.
    """
    records = []
    damaged = used = 0
    for start, end in decode.objects(text):
        record = json.loads(text[start:end], strict=False)
        if record.get("type") and name_or_none(record.get("session_id")):
            damaged += '{"' in "".join(text[used:start].split())
            used = end
            if record["type"] in _TYPES and not {"sessionId", "parentUuid"} & record.keys():
                records.append(record)
        elif record.get("type") and not text[used:start].strip(", \r\n"):
            used = end  # the SDK's control messages have no session
    return records, damaged + ("{" in text[used:])


def read(records: list[Record], facts: Facts, root_id: int, mtime: float) -> int:
    """Add the records' facts to `facts`, and return the number of damaged records."""
    damaged = 0
    for run in _runs(records):
        found = Facts()
        source = Source("", "", run[0]["session_id"])
        reading = Reading(source, FileState(), found, {}, root_id, mtime)
        _read_run(reading, run)
        reading.close()
        _rank_below_transcript(found)
        for table in _TABLES:
            getattr(facts, table).extend(getattr(found, table))
        damaged += reading.damaged
    return damaged


def _runs(records: list[Record]) -> list[list[Record]]:
    """Split the records by session and process, since outputs can be appended to one file."""
    runs: list[list[Record]] = []
    latest: dict[str, list[Record]] = {}
    for record in records:
        run = latest.get(record["session_id"])
        if run is None or (record.get("subtype") == "init" and _was_cut_off(run)):
            run = latest[record["session_id"]] = []
            runs.append(run)
        run.append(record)
    return runs


def _was_cut_off(run: list[Record]) -> bool:
    """Return whether the main thread's last message is a tool call, as when it was killed."""
    for record in reversed(run):
        if record["type"] != "system" and not record.get("parent_tool_use_id"):
            content = _object(record.get("message")).get("content")
            blocks = content if isinstance(content, list) else []
            return any(_object(block).get("type") == "tool_use" for block in blocks)
    return False


def _read_run(reading: Reading, run: list[Record]) -> None:
    inits = [record for record in run if record.get("subtype") == "init"]
    init = inits[0] if inits else {}
    agent_ids = {
        record.get("tool_use_id"): record.get("task_id")
        for record in run
        if record.get("subtype") == "task_started" and name_or_none(record.get("tool_use_id"))
    }
    totals = results.Results(reading)
    reading.at = next(filter(None, map(_time, run)), "")
    for record in run:
        reading.state.position += 1
        if record.get("subtype") == "init":
            init = record
        if record["type"] != "result":
            totals.note_time(_time(record))
        row = _as_row(record, init, agent_ids)
        if row is None:
            reading.damaged += 1
        elif row.type == "result":
            totals.read(record, row)
        elif row.is_sidechain and not row.agent_id:
            continue  # without its id the agent would not join its transcript; the result counts it
        elif row.type == "system":
            # Retries are left out: they have other ids than in the transcript, and would count twice.
            if row.subtype == "compact_boundary":
                transcript.read_system(reading, row)
            elif row.subtype == "task_notification":
                reading.enter(row)
                task_id, call_id, status = (
                    name_or_none(record.get(name)) for name in ("task_id", "tool_use_id", "status")
                )
                agents.end_task(reading, task_id, call_id or "", status)
        else:
            _read_message(reading, row, record)


def _read_message(reading: Reading, row: Row, record: Record) -> None:
    if row.agent_id and row.agent_id not in reading.state.threads:
        call_id = name_or_none(record.get("parent_tool_use_id"))
        opened = reading.state.open_calls.get(call_id or "")
        if opened and opened.agent and opened.agent.agent_type and not opened.agent.is_resume:
            reading.thread_fact(reading.enter(row)).tool_use_id = call_id
    if row.type == "assistant":
        responses.read_assistant(reading, row, is_echo=True)
    else:
        prompts.read_user(reading, row, is_echo=True)


def _time(record: Record) -> str | None:
    at = record.get("timestamp") or record.get("written_at")
    return stored_time(at) if isinstance(at, str) else None


def _object(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def _as_row(record: Record, init: Record, agent_ids: dict[Any, Any]) -> Row | None:
    """Return the row that a transcript has for the record."""
    call_id = name_or_none(record.get("parent_tool_use_id"))
    row = {
        "type": record["type"],
        "subtype": record.get("subtype"),
        "uuid": record.get("uuid"),
        "sessionId": record["session_id"],
        "timestamp": _time(record),
        "cwd": init.get("cwd"),
        "version": init.get("claude_code_version"),
        "isSidechain": call_id is not None,
        "agentId": name_or_none(record.get("agent_id") or agent_ids.get(call_id)),
        "attributionAgent": name_or_none(record.get("subagent_type")),
    }
    if record["type"] in ("assistant", "user"):
        notes = record.get("tool_result_meta")
        note = _object(notes[0]) if isinstance(notes, list) and notes else {}
        row |= {
            "message": record.get("message"),
            "toolUseResult": None if call_id else record.get("tool_use_result"),
            "permissionDecision": note.get("permission_decision"),
            "isMeta": True,  # so that no text counts as a typed prompt
            "error": record.get("error"),
            "isApiErrorMessage": bool(record.get("error")),
        }
    elif sizes := _object(record.get("compact_metadata")):
        row["compactMetadata"] = {
            "trigger": sizes.get("trigger"),
            "preTokens": sizes.get("pre_tokens"),
            "postTokens": sizes.get("post_tokens"),
            "durationMs": sizes.get("duration_ms"),
        }
    # Sizes are measured on the JSON, so it is written as the client writes a transcript.
    line = json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    return next(iter(decode.decode_lines(memoryview(line)).rows), None)


def _rank_below_transcript(facts: Facts) -> None:
    for turn in facts.turns:
        turn.copy_rank, turn.doubt, turn.position = PRINTED_RANK, PRINTED_DOUBT, 0
    for event in (*facts.compactions, *facts.api_failures):
        event.doubt = PRINTED_DOUBT
    for call in facts.tool_calls:
        call.is_printed = 1
    for ending in facts.task_endings:
        ending.is_printed = 1
    for thread in facts.threads:
        thread.end_position = 0
