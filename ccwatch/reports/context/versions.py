"""Which commit each loaded instruction file came from, and how the file differs today."""

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ccwatch.facts import content_hash
from ccwatch.parse import instructions
from ccwatch.query.result import Result
from ccwatch.query.run import Scope
from ccwatch.utils import git, system
from ccwatch.utils.clock import stored

_MAX_COMMITS = 500
_MAX_FILE_BYTES = 4_000_000
_LOADED = """
SELECT p.kind, p.name, p.hash, p.bytes, sum(entered_tokens * share) / sum(loads), sum(loads),
    min(started_at), sum(cost_usd * share)
FROM context_totals t
JOIN context_parts p ON p.item_hash = t.hash
JOIN main.stretches s USING (thread_id, position)
WHERE t.hash AND loads AND p.bytes AND p.kind IN ('claude.md', 'rule', 'path rule', 'memory')
GROUP BY p.name, p.hash, p.kind ORDER BY p.name, 7"""
COLUMNS = (
    "path loaded_tokens git commit today change_tokens loads cost_usd loaded_at committed_at kind "
    "loaded_bytes today_bytes"
).split()


class _Commit(NamedTuple):
    id: str
    at: str
    text_hash: int


def versions(scope: Scope) -> Result:
    """Return one row for each loaded version of each instruction file."""
    commits = cache(_commits)
    rows = []
    for kind, path, text_hash, size, tokens, loads, at, usd in scope.result(_LOADED).rows:
        row: dict[str, Any] = {
            "path": path,
            "kind": kind,
            "loaded_tokens": round(tokens),
            "loads": loads,
            "loaded_at": at,
            "cost_usd": usd,
            "loaded_bytes": size,
            **_origin(commits(path), text_hash, at),
            **_today(path, text_hash, size, tokens),
        }
        rows.append(tuple(row.get(column) for column in COLUMNS))
    caveats = (
        [] if git.is_installed() or not rows else ["git is not installed, so no commit is named."]
    )
    return Result(COLUMNS, rows, caveats)


def _is_local(path: str) -> bool:
    """Tell whether a path is safe to open. A transcript can name a Windows path or a share."""
    return system.is_local_path(path) and "\0" not in path


def _as_loaded(content: bytes) -> bytes:
    return instructions.read(content.decode("utf-8-sig", "replace")).text.encode()


def _commits(path: str) -> list[_Commit] | None:
    """List the commits that changed a file, newest first. None if it is in no repository."""
    if not _is_local(path):
        return None
    found = git.history(Path(os.path.realpath(path)), _MAX_COMMITS)
    if found is None:
        return None
    return [_Commit(id, stored(at), content_hash(_as_loaded(text))) for id, at, text in found]


def _origin(commits: list[_Commit] | None, text_hash: int, loaded_at: str) -> dict[str, str]:
    if commits is None:
        return {"git": "no git"}
    same = sorted(
        (commit for commit in commits if commit.text_hash == text_hash), key=lambda c: c.at
    )
    if not same:
        return {"git": "not committed"}
    earlier = [commit for commit in same if commit.at <= loaded_at]
    commit = earlier[-1] if earlier else same[0]
    state = "committed" if earlier else "committed later"
    return {"git": state, "commit": commit.id[:12], "committed_at": commit.at}


def _today(path: str, text_hash: int, size: int, tokens: float) -> dict[str, Any]:
    if not (_is_local(path) and os.path.isfile(path)):
        return {"today": "not found"}
    try:
        with open(path, "rb") as file:
            text = _as_loaded(file.read(_MAX_FILE_BYTES))
    except OSError:
        return {"today": "unreadable"}
    return {
        "today": "same" if content_hash(text) == text_hash else "changed",
        "today_bytes": len(text),
        "change_tokens": round(tokens * (len(text) - size) / size),
    }
