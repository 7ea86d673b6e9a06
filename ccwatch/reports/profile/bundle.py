"""A profile as a folder of files."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from ccwatch.parse.excerpts import lines_between
from ccwatch.render.html import html
from ccwatch.render.text import markdown
from ccwatch.reports.profile.figures import Json, Profile
from ccwatch.reports.profile.page import layout, trace


def _json_lines(rows: Iterable[Json]) -> str:
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def export(profile: Profile, folder: Path, *, with_transcript: bool) -> list[str]:
    """Write the profile's files into `folder`, and return caveats."""
    page = layout(profile)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {
        "profile.json": json.dumps(profile.figures, indent=2) + "\n",
        "profile.md": "\n\n".join(markdown(page)) + "\n",
        "profile.html": html(page),
        "trace.json": json.dumps(trace(profile)) + "\n",
        "state.json": json.dumps(asdict(profile.window), indent=2) + "\n",
        "events.jsonl": _json_lines(profile.events),
        "events.from_hooks.jsonl": _json_lines(profile.hook_events),
    }.items():
        (folder / name).write_text(text, encoding="utf-8", errors="replace")

    # Delete an earlier export's snippet, or it could be shared with this one by mistake.
    snippet = folder / "transcript.snippet.jsonl"
    snippet.unlink(missing_ok=True)
    if not with_transcript:
        return []
    paths = [path for path in profile.transcripts if os.path.isfile(path)]
    if not paths:
        return ["The transcript is gone, so the export has no excerpt."]
    with open(os.open(snippet, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as out:
        for path in paths:
            with open(path, "rb") as lines:
                out.writelines(
                    lines_between(lines, profile.window.started_at, profile.figures["stopped_at"])
                )
    return [f"{snippet} holds the conversation itself: read it before you share it."]
