"""What one catch-up did."""

from dataclasses import dataclass, field

from ccwatch.ingest.discovery import Problem

_MAX_NAMED = 10


@dataclass
class Summary:
    """The counts and problems of one catch-up."""

    #: The files and folders that were looked at.
    searched: list[str] = field(default_factory=list)
    #: Transcript files found there, changed or not.
    found_files: int = 0
    #: Whether the database had read no file before.
    is_first_time: bool = False
    #: Whether it had sessions anyway, from a merge or a pipe.
    has_history: bool = False
    #: Files that were new or had changed.
    files: int = 0
    backlog_bytes: int = 0
    read_bytes: int = 0
    is_finished: bool = False
    #: What is going on, during long work other than reading. Empty once that has ended.
    step: str | None = None
    #: Rows added.
    turns: int = 0
    prompts: int = 0
    hook_events: int = 0
    #: What was skipped, and why.
    problems: list[Problem] = field(default_factory=list)

    def caveats(self, max_named: int | None = _MAX_NAMED) -> list[str]:
        """Return notes for the user about what was skipped or not found."""
        named = self.problems[:max_named]
        caveats = [f"Skipped in {path}: {reason}." for path, reason in named]
        if more := len(self.problems) - len(named):
            caveats.append(f"Something was skipped in {more:,} more files.")
        if self.is_first_time and not (self.found_files or self.has_history):
            caveats.append(
                f"No transcripts found in {', '.join(self.searched)}. Set CLAUDE_CONFIG_DIR if "
                "they are elsewhere, or try sample data: ccwatch demo"
            )
        return caveats
