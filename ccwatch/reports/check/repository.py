"""The instruction files that Claude Code would load from a repository, and when."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ccwatch.parse import instructions
from ccwatch.utils import inputs, system

_OWN_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
#: Loaded at start-up where there is none of the above.
_SHARED_NAMES = ("AGENTS.md", ".claude/AGENTS.md")
_NOT_TEXT = tuple(".png .jpg .jpeg .gif .webp .svg .ico .pdf .zip .gz .mp4 .docx .xlsx".split())
_MAX_HOPS = 4
_MAX_BYTES = 5_000_000


class File(NamedTuple):
    """One instruction file."""

    kind: str
    #: From the repository's root.
    name: str
    bytes: int
    startup: bool
    imported_by: str | None


@dataclass
class Loaded:
    """The instruction files of a repository."""

    files: list[File] = field(default_factory=list)
    #: Imports and links that leave the repository. They are never opened.
    outside: list[str] = field(default_factory=list)


class _Wanted(NamedTuple):
    path: str
    is_rule: bool
    is_at_root: bool
    imported_by: str | None = None
    hops: int = 0


def _with_instructions(root: str) -> Iterator[str]:
    """Yield the subfolders that have a CLAUDE.md file or a .claude folder."""
    folders = [root]
    while folders:
        has_any = False
        with os.scandir(folder := folders.pop()) as entries:
            for entry in entries:
                if entry.name in ("CLAUDE.md", "CLAUDE.local.md", ".claude"):
                    has_any = True
                elif entry.is_dir(follow_symlinks=False) and _is_searched(entry):
                    folders.append(entry.path)
        if has_any and folder != root:
            yield folder


def _is_searched(folder: os.DirEntry[str]) -> bool:
    is_skipped = folder.name.startswith(".") or folder.name == "node_modules"
    return not is_skipped and os.access(folder.path, os.R_OK | os.X_OK)


def _is_inside(real_path: str, root: str) -> bool:
    return Path(real_path).is_relative_to(root)


def _rules(folder: str, root: str) -> Iterator[str]:
    """Yield a folder's rule files. Links are followed, because teams share rules that way."""
    seen = set()
    for path, subfolders, names in os.walk(f"{folder}/.claude/rules", followlinks=True):
        real_path = os.path.realpath(path)
        is_inside = _is_inside(real_path, root)
        if is_inside and real_path not in seen:
            yield from (f"{path}/{name}" for name in sorted(names) if name.endswith(".md"))
            subfolders.sort()
        else:
            yield from [] if is_inside else [path]
            subfolders.clear()
        seen.add(real_path)


def _entry_points(folder: str, root: str) -> list[_Wanted]:
    def existing(names: tuple[str, ...]) -> list[str]:
        return [path for name in names if os.path.isfile(path := f"{folder}/{name}")]

    is_root = folder == root
    paths = existing(_OWN_NAMES) or existing(_SHARED_NAMES if is_root else ())
    return [
        *(_Wanted(path, False, is_root) for path in paths),
        *(_Wanted(path, True, is_root) for path in _rules(folder, root)),
    ]


def _imported(written: str, importer: str, root: str) -> str:
    path = os.path.normpath(os.path.join(os.path.dirname(importer), os.path.expanduser(written)))
    # On Windows, even a look at a path outside could call another host.
    return path if _is_inside(path, root) and os.path.isfile(path) else path.rstrip(".,;:!?)")


def loaded(repository: str | os.PathLike[str]) -> Loaded:
    """Find the instruction files of a repository, following their imports."""
    root = os.path.realpath(repository)
    found = Loaded()
    known: dict[str, File] = {}
    # The root comes first, so that a file loaded both ways counts as loaded at start-up.
    for folder in [root, *sorted(_with_instructions(root))]:
        waiting = _entry_points(folder, root)[::-1]
        while waiting:
            wanted = waiting.pop()
            real_path = os.path.realpath(wanted.path)
            # Names go into the lock file, which every system must read alike.
            name = system.with_slashes(os.path.relpath(wanted.path, root))
            if not _is_inside(real_path, root):
                found.outside.append(name)
            elif real_path not in known and os.path.isfile(real_path):
                read = instructions.read(inputs.read_text(wanted.path, _MAX_BYTES))
                # What a path rule imports is loaded at once, unless it has `paths` of its own.
                is_scoped = wanted.is_rule and read.is_scoped
                kind = "path rule" if is_scoped else "rule" if wanted.is_rule else "claude.md"
                is_startup = wanted.is_at_root and not is_scoped
                size = len(read.text.encode())
                known[real_path] = File(kind, name, size, is_startup, wanted.imported_by)
                for written in reversed(read.imports) if wanted.hops < _MAX_HOPS else ():
                    path = _imported(written, real_path, root)
                    if not _is_inside(path, root):
                        found.outside.append(written)
                    elif not path.lower().endswith(_NOT_TEXT):
                        hops = wanted.hops + 1
                        waiting.append(wanted._replace(path=path, imported_by=name, hops=hops))
    return Loaded(list(known.values()), sorted(set(found.outside)))
