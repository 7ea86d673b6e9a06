"""Reads the session, agent and workflow that a file belongs to from its path."""

import re
from typing import NamedTuple

from ccwatch.facts import MODEL_CALLS
from ccwatch.parse import folders

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_MAIN_FILE = re.compile(rf"({_UUID})\.jsonl")
_SESSION_FOLDER = re.compile(rf".*/({_UUID})/subagents/(?:workflows/([^/]+)/)?")
_AGENT_FILE = re.compile(r"agent-(.+?)\.(?:jsonl|meta\.json)")
_ROLE_BY_ID_PREFIX = {
    "acompact-": "compaction",
    "aprompt_suggestion-": "suggestion",
    "aside_question-": "side-question",
    MODEL_CALLS: MODEL_CALLS,
}


class Source(NamedTuple):
    """What a file's path says about it. Anything unknown is None."""

    name: str
    #: One of the kinds in folders.py.
    kind: str
    session_id: str | None
    agent_id: str | None = None
    workflow_run_id: str | None = None


def source_of(path: str) -> Source:
    """Identify a file from its path."""
    name = path.rpartition("/")[2]
    if main := _MAIN_FILE.fullmatch(name):
        return Source(name, folders.TRANSCRIPT, main[1])
    folder = _SESSION_FOLDER.match(path)
    session_id, workflow_run_id = folder.groups() if folder else (None, None)
    kind = folders.kind_of(name, is_in_workflow=workflow_run_id is not None)
    if kind == folders.MODEL_CALLS_RECORD:
        return Source(name, kind, session_id, MODEL_CALLS)
    agent = _AGENT_FILE.fullmatch(name)
    return Source(name, kind, session_id, agent[1] if agent else None, workflow_run_id)


def role_of(agent_id: str) -> str | None:
    """Return the role of an agent that the client started for itself, or None for other agents."""
    for prefix, role in _ROLE_BY_ID_PREFIX.items():
        if agent_id.startswith(prefix):
            return role
    return None
