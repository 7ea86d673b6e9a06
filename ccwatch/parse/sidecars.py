"""Reads the files next to an agent's transcript: its meta.json and its workflow's journal."""

from collections.abc import Iterable

from ccwatch.facts import ERROR, OK, Facts, Session, Thread, thread_key
from ccwatch.parse.decode import reader
from ccwatch.parse.layout import Source
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import ClientObject, Row
from ccwatch.parse.state import ThreadState
from ccwatch.parse.values import description, name_or_none

_STATUS_BY_JOURNAL_ROW: dict[str | None, str] = {"result": OK, "failed": ERROR, "error": ERROR}


class _Meta(ClientObject):
    agent_type: str | None = None
    description: str | None = None
    tool_use_id: str | None = None
    is_fork: bool | None = None
    name: str | None = None
    team_name: str | None = None


_read_meta = reader(_Meta)


def read_meta(source: Source, text: str, facts: Facts) -> bool:
    """Read an agent's meta.json into `facts`. Return False if the text is not such a file."""
    meta = _read_meta(text.encode())
    if source.session_id and source.agent_id and meta.agent_type:
        facts.sessions.append(Session(source.session_id))
        # A workflow labels its agents with their prompts, and /subtask with what a person typed.
        is_typed_text = source.workflow_run_id or meta.is_fork
        thread = Thread(
            thread_key(source.session_id, source.agent_id),
            source.session_id,
            source.agent_id,
            agent_type=description(meta.agent_type),
            description=None if is_typed_text else description(meta.description),
            tool_use_id=meta.tool_use_id,
            workflow_run_id=source.workflow_run_id,
            teammate=name_or_none(f"{meta.name}@{meta.team_name}") if meta.team_name else None,
        )
        facts.threads.append(thread)
    return meta.agent_type is not None


def read_journal(reading: Reading, rows: Iterable[Row]) -> None:
    """Record the status that a workflow's journal gives each of its agents."""
    for row in rows:
        if row.agent_id and row.type in _STATUS_BY_JOURNAL_ROW:
            session_id = reading.file_session(row)
            agent = ThreadState(thread_key(session_id, row.agent_id), session_id, row.agent_id)
            fact = reading.thread_fact(agent)
            # A successful retry wins over a failure, as it does in the store's merge.
            status = _STATUS_BY_JOURNAL_ROW[row.type]
            fact.reported_status = max(fact.reported_status or "", status)
