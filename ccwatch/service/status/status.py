"""What `ccwatch status` reports."""

from dataclasses import dataclass, field

MAX_LISTED = 5


@dataclass
class Problem:
    """Something that is wrong, and how to fix it."""

    problem: str
    remedy: str


@dataclass
class Status:
    """The findings of `ccwatch status`. The field names are its JSON keys."""

    database: str
    size_bytes: int = 0
    #: Whether automatic collection was set up and has stopped.
    is_stopped: bool = False
    #: watching, backfilling, polling, failing, stuck or stopped.
    daemon: str = "stopped"
    daemon_pid: int | None = None
    #: active, inactive or none.
    service: str = "none"
    #: For each settings file: installed, outdated, plugin, disabled, unreadable or none.
    hooks: dict[str, str] = field(default_factory=dict)
    #: Where alerts go: command, desktop or off.
    alerts: str = "off"
    #: The sessions that have passed `stop_session_usd`.
    stopped_sessions: list[str] = field(default_factory=list)
    #: The number of transcript files in each root.
    roots: dict[str, int] = field(default_factory=dict)
    unread_files: int = 0
    #: How long ago the oldest unread file was written.
    lag_ms: int = 0
    spooled_events: int = 0
    rows: dict[str, int] = field(default_factory=dict)
    last_turn_at: str | None = None
    #: The machines whose work is in the database.
    machines: list[str] = field(default_factory=list)
    sync_dir: str | None = None
    damaged_lines: int = 0
    oversized_lines: int = 0
    unknown_rows: dict[str, int] = field(default_factory=dict)
    unpriced_models: list[str] = field(default_factory=list)
    #: "ok" or the damage found. None if it was not checked.
    integrity: str | None = None
    problems: list[Problem] = field(default_factory=list)

    def add_problem(self, problem: str, remedy: str) -> None:
        """Record a problem and how to fix it."""
        self.problems.append(Problem(problem, remedy))


def short_list(names: list[str]) -> str:
    """Join the first few names, and count the rest."""
    more = len(names) - MAX_LISTED
    return ", ".join(names[:MAX_LISTED]) + (f" and {more:,} more" if more > 0 else "")
