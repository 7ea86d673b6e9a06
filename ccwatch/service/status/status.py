"""What `ccwatch status` reports."""

from dataclasses import dataclass, field

MAX_NAMED = 5


@dataclass
class Problem:
    problem: str
    remedy: str


@dataclass
class Status:
    database: str
    size_bytes: int = 0
    #: Whether automatic collection was set up and has stopped.
    is_stopped: bool = False
    #: watching, backfilling, polling, failing, stuck or stopped.
    daemon: str = "stopped"
    daemon_pid: int | None = None
    #: active, inactive or none.
    service: str = "none"
    #: Settings file to installed, outdated, plugin, disabled, unreadable or none.
    hooks: dict[str, str] = field(default_factory=dict)
    #: Root to the number of transcript files in it.
    roots: dict[str, int] = field(default_factory=dict)
    unread_files: int = 0
    #: How long ago the oldest unread file was written.
    lag_ms: int = 0
    spooled_events: int = 0
    rows: dict[str, int] = field(default_factory=dict)
    last_turn_at: str | None = None
    #: Those whose work is in the database.
    machines: list[str] = field(default_factory=list)
    sync_dir: str | None = None
    damaged_lines: int = 0
    oversized_lines: int = 0
    unknown_rows: dict[str, int] = field(default_factory=dict)
    unpriced_models: list[str] = field(default_factory=list)
    #: ok or what is wrong, if it was checked.
    integrity: str | None = None
    problems: list[Problem] = field(default_factory=list)

    def flag(self, problem: str, remedy: str) -> None:
        self.problems.append(Problem(problem, remedy))


def some(names: list[str]) -> str:
    more = len(names) - MAX_NAMED
    return ", ".join(names[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
