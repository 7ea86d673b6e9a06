"""Tracks one pass over part of a file: where each row belongs, and the facts found so far."""

from ccwatch.facts import (
    ITEM_KINDS,
    ContextItem,
    Facts,
    Place,
    Session,
    Thread,
    key,
    key_in_session,
    thread_key,
)
from ccwatch.parse.layout import Source, role_of
from ccwatch.parse.rows import Row
from ccwatch.parse.state import FileState, OpenCall, ThreadState, remember
from ccwatch.parse.values import name_or_none, stored_time, time_from_epoch

# Values of `doubt`: how likely it is that a row was copied from another file. Lowest wins.
# A session that is sent to the background copies its rows, and marks its new rows the same way.
ORIGINAL, UNMARKED, COPIED, IN_BACKGROUND = 0, 1, 2, 3

_KIND_CODES = {kind: code for code, kind in enumerate(ITEM_KINDS)}
_ITEM_ID = (1 << 47) - 1  # six bytes in SQLite
_MAX_THREADS = 64
_MAX_CHAIN_ROWS = 200


class Reading:
    """The context that every row handler gets: the file, its saved state and the output."""

    def __init__(
        self,
        source: Source,
        state: FileState,
        facts: Facts,
        described: dict[int, int],
        root_id: int,
        mtime: float,
    ) -> None:
        self.source = source
        self.state = state
        self.facts = facts
        #: The context items whose parts are in `facts` already: hash to size.
        self.described = described
        self.damaged = 0
        self.unknown_rows: dict[str, int] = {}
        #: Time of the current row.
        self.at = state.at or ""
        self._root_id = root_id
        self._mtime = mtime
        self._sessions: dict[str, Session] = {}
        self._threads: dict[int, Thread] = {}
        self._places: dict[tuple[str | None, ...], Place] = {}

    def enter(self, row: Row) -> ThreadState:
        """Update the current time and directory from the row, and return its thread."""
        at = row.timestamp and stored_time(row.timestamp)
        if at:
            self.at = at
            if self.state.open_totals:
                self._note_resumption(row)
        else:
            self.damaged += row.timestamp is not None
            self.at = self.at or time_from_epoch(self._mtime)
        agent_id = self.source.agent_id or (
            self._inline_agent(row) if row.is_sidechain else self.state.teammate or ""
        )
        thread = self.state.threads.get(agent_id) or self._start_thread(row, agent_id)
        if row.cwd:
            thread.cwd = row.cwd
            thread.branch = row.git_branch or None
            thread.client_version = row.version
            if row.entrypoint and row.entrypoint != thread.entrypoint:
                thread.entrypoint = name_or_none(row.entrypoint)
                self.state.first_entrypoint = self.state.first_entrypoint or thread.entrypoint
        return thread

    def _note_resumption(self, row: Row) -> None:
        """Record when the session was resumed. Rows are out of order until its first response."""
        totals = self.state.open_totals
        for total in totals:
            if total.at < self.at:
                total.resumed_at = min(self.at, total.resumed_at or self.at)
        if row.type == "assistant" and totals[-1].resumed_at:
            self.facts.client_totals += totals
            self.state.open_totals = []

    def _inline_agent(self, row: Row) -> str:
        if row.agent_id:
            return row.agent_id
        chains = self.state.chains
        if row.parent_uuid and chains:
            agent_id = chains.get(row.parent_uuid) or next(reversed(chains.values()))
        else:
            agent_id = f"inline-{row.uuid or self.state.position}"
        remember(chains, row.uuid or "", agent_id, _MAX_CHAIN_ROWS)
        return agent_id

    def _start_thread(self, row: Row, agent_id: str) -> ThreadState:
        threads = self.state.threads
        if len(threads) >= _MAX_THREADS:
            self._flush(threads.pop(next(name for name in threads if name)))
        session_id = self.file_session(row)
        thread = ThreadState(thread_key(session_id, agent_id), session_id, agent_id or None)
        threads[agent_id] = thread
        return thread

    def forget_inline_agents(self) -> None:
        """Close the agents whose rows are written into the main file."""
        for agent_id in [name for name in self.state.threads if name]:
            self._flush(self.state.threads.pop(agent_id))
        self.state.chains = {}

    def file_session(self, row: Row) -> str:
        """Return the id of the session that the file belongs to."""
        if self.state.session_id is None:
            self.state.session_id = (
                self.source.session_id or row.session_id or self.source.name.partition(".")[0]
            )
        return self.state.session_id

    def session(self, session_id: str) -> Session:
        """Return the session's fact, creating it if needed."""
        session = self._sessions.get(session_id)
        if session is None:
            session = self._sessions[session_id] = Session(session_id)
            self.facts.sessions.append(session)
        return session

    def thread_fact(self, thread: ThreadState, session_id: str | None = None) -> Thread:
        """Return the thread's fact. For a copied row, `session_id` selects the original session."""
        if session_id is None or session_id == thread.session_id:
            session_id, thread_id = thread.session_id, thread.id
        else:
            thread_id = thread_key(session_id, thread.agent_id)
        fact = self._threads.get(thread_id)
        if fact is None:
            self.session(session_id)
            fact = self._threads[thread_id] = Thread(thread_id, session_id, thread.agent_id)
            if thread.agent_id:
                fact.role = role_of(thread.agent_id)
                fact.workflow_run_id = self.source.workflow_run_id
                if thread.agent_id == self.state.teammate:
                    fact.teammate = thread.agent_id
            self.facts.threads.append(fact)
        return fact

    def place_id(self, thread: ThreadState, session_id: str, route: str | None = None) -> int:
        """Return the id of the thread's current place: its directory, branch, version and route."""
        route = route or self.state.route
        where = (session_id, thread.cwd, thread.branch, thread.client_version, route)
        entrypoint = thread.entrypoint or self.state.first_entrypoint
        place = self._places.get((*where, entrypoint))
        if place is None:
            parts = [str(self._root_id), *[part or "" for part in where[1:]]]
            # A file's first entrypoint stays out of the id, which is then the one of format 1.
            if entrypoint and entrypoint != self.state.first_entrypoint:
                parts.append(entrypoint)
            place_id = key_in_session(session_id, "\n".join(parts))
            place = Place(place_id, session_id, self._root_id, *where[1:], self.at, entrypoint)
            self._places[*where, entrypoint] = place
            self.facts.places.append(place)
        elif self.at < place.at:
            place.at = self.at
        return place.id

    def doubt(self, row: Row, thread: ThreadState, session_id: str) -> int:
        """Rate how likely it is that the row is a copy."""
        if row.forked_from or session_id != thread.session_id:
            return COPIED
        if row.session_kind == "bg":
            return IN_BACKGROUND
        return ORIGINAL if self.state.has_made_request else UNMARKED

    def row_key(self, row: Row, thread: ThreadState) -> int:
        """Return an id for the row that its copies share."""
        return key(row.uuid or f"{thread.id}:{self.state.position}")

    def event(
        self, event_id: int, row: Row, thread: ThreadState
    ) -> tuple[int, str, int, int, str, int]:
        """Return the fields that every `Event` starts with."""
        session_id = row.session_id or thread.session_id
        return (
            event_id,
            session_id,
            self.thread_fact(thread, session_id).id,
            self.place_id(thread, session_id),
            self.at,
            self.doubt(row, thread, session_id),
        )

    def add_item(
        self, thread: ThreadState, item_id: int, kind: str, name: str, size: int, hash: int = 0
    ) -> None:
        """Record that something entered the thread's context."""
        if thread.id not in self._threads:
            self.thread_fact(thread)
        self.facts.context_items.append(
            ContextItem(
                thread.id,
                self.state.position,
                item_id & _ITEM_ID,
                _KIND_CODES[kind],
                name,
                size,
                hash,
            )
        )

    def note_message(self, row: Row, thread: ThreadState, ending: str) -> None:
        """Record the time of a message. `ending` is the thread's status if no message follows."""
        at = thread.last_at = self.at
        thread.last_session_id = row.session_id
        if thread.agent_id:
            fact = self.thread_fact(thread)
            if fact.started_at is None or at < fact.started_at:
                fact.started_at = at
            if fact.ended_at is None or at >= fact.ended_at:
                fact.ended_at, fact.end_position, fact.ending = at, self.state.position, ending

    def emit_call(self, opened: OpenCall) -> None:
        """Add a tool call, and its agent call if it has one, to the facts."""
        self.facts.tool_calls.append(opened.call)
        if opened.agent:
            self.facts.agent_calls.append(opened.agent)

    def _flush(self, thread: ThreadState) -> None:
        if thread.response:
            self.facts.turns.append(thread.response)
        if thread.unanswered:
            self.facts.prompts.append(thread.unanswered)

    def close(self) -> None:
        """Emit what is still open. It stays in the state, and a later read emits it again."""
        self.state.at = self.at or None
        for thread in self.state.threads.values():
            self._flush(thread)
        for opened in self.state.open_calls.values():
            self.emit_call(opened)
        self.facts.client_totals += self.state.open_totals
