"""Where Claude Code keeps its files, and which kind of file a path is.

Every command scans these folders, so this module imports nothing. layout.py reads ids from a path.
"""

TRANSCRIPT, AGENT_META, JOURNAL, MODEL_CALLS_RECORD = "transcript", "meta", "journal", "record"
_KIND_BY_SUFFIX = {
    ".jsonl": TRANSCRIPT,
    ".meta.json": AGENT_META,
    ".jsonl.record": MODEL_CALLS_RECORD,
}
#: The endings of the file names that ccwatch reads.
SUFFIXES = tuple(_KIND_BY_SUFFIX)
#: These folders hold saved tool output and Claude's notes, whose files can have any name.
CONTENT_FOLDERS = frozenset({"tool-results", "memory"})

_PROJECTS = "/projects/"
_SESSION_ID_LENGTH = 36


def kind_of(name: str, *, is_in_workflow: bool) -> str:
    """Return the kind of file with this name. An unknown kind is read as a transcript."""
    if is_in_workflow and name == "journal.jsonl":
        return JOURNAL
    kinds = (kind for suffix, kind in _KIND_BY_SUFFIX.items() if name.endswith(suffix))
    return next(kinds, TRANSCRIPT)


def projects_folder(root: str) -> str:
    """Return the folder that holds the transcripts of a Claude config folder."""
    return f"{root.rstrip('/')}/projects"


def root_of(path: str) -> str | None:
    """Return the config folder of a path, or None if the path is not inside a projects folder."""
    root, found, _ = path.rpartition(_PROJECTS)
    return (root or "/") if found else None


def is_wanted(path: str) -> bool:
    """Return whether the path names a file that ccwatch reads."""
    return path.endswith(SUFFIXES) and CONTENT_FOLDERS.isdisjoint(_in_project(path).split("/"))


def session_sort_key(path: str) -> str:
    """Return a key that sorts files by session. A session's file and folder start with its id."""
    return _in_project(path)[:_SESSION_ID_LENGTH]


def _in_project(path: str) -> str:
    return path.rpartition(_PROJECTS)[2].partition("/")[2]
