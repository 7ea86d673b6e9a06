"""Reads excerpts from the transcripts that still exist. They are for display, and never stored."""

import mmap
import os
import shlex
from collections.abc import Callable
from contextlib import suppress

from ccwatch.query.run import Scope

# The thread's own files, then its session's, which can hold a subagent's rows too.
_PATHS = """
SELECT path FROM main.threads own
CROSS JOIN main.threads t ON t.session_id = own.session_id AND (t.id = own.id OR t.agent_id IS NULL)
CROSS JOIN main.files ON files.thread_id = t.id
WHERE own.id = ? ORDER BY t.id != own.id, mtime_ns DESC"""


class Transcripts:
    """Each method gives None once the client has deleted the transcript, or without `with_text`."""

    def __init__(self, scope: Scope, *, with_text: bool = True) -> None:
        self._with_text = with_text
        self._db = scope.db
        self._paths: dict[int, list[str]] = {}

    def prompt_text(self, thread_id: int, uuid: str | None) -> str | None:
        """The opening words of a prompt."""
        from ccwatch.parse.excerpts import prompt_excerpt

        return self._read(thread_id, prompt_excerpt, uuid)

    def task_text(self, thread_id: int, tool_use_id: str | None) -> str | None:
        """The opening words of the task in a call that starts an agent."""
        from ccwatch.parse.excerpts import task_excerpt

        return self._read(thread_id, task_excerpt, tool_use_id)

    def error_text(self, thread_id: int, tool_use_id: str | None) -> str | None:
        """The opening words of a tool call's result."""
        from ccwatch.parse.excerpts import result_excerpt

        return self._read(thread_id, result_excerpt, tool_use_id)

    def resume_command(self, session_id: str) -> str | None:
        """The shell line that opens the session in Claude Code."""
        query = """SELECT id, cwd FROM main.threads JOIN main.sessions USING (session_id)
            WHERE session_id = ? AND agent_id IS NULL"""
        for thread_id, cwd in self._db.execute(query, [session_id]).fetchall():
            if self._existing(thread_id):
                return f"cd {shlex.quote(cwd or '.')} && claude --resume {shlex.quote(session_id)}"
        return None

    def _existing(self, thread_id: int) -> list[str]:
        if thread_id not in self._paths:
            paths = [path for (path,) in self._db.execute(_PATHS, [thread_id])]
            self._paths[thread_id] = [path for path in paths if os.path.isfile(path)]
        return self._paths[thread_id]

    def _read(
        self, thread_id: int, excerpt: Callable[[mmap.mmap, str], str | None], id: str | None
    ) -> str | None:
        for path in self._existing(thread_id) if id and self._with_text else ():
            with (
                suppress(OSError, ValueError),
                open(path, "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
            ):
                if text := excerpt(content, str(id)):
                    return text
        return None
