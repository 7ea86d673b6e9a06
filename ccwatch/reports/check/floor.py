"""The lock file, which records the floor: what every session or request starts with."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from ccwatch.errors import UsageError
from ccwatch.parse.requests import TOOL, Request
from ccwatch.reports.check.repository import File
from ccwatch.reports.request.sizes import DEFAULT_RATIO
from ccwatch.utils import inputs

Kind = Literal["repository", "request", "transcript"]

#: Recorded usage and budgets are ignored, so that the same text always has the same size.
ESTIMATOR = f"bytes/{DEFAULT_RATIO.bytes_per_token}"


class Floor(Struct, kw_only=True, forbid_unknown_fields=True):
    """The contents of a lock file."""

    ccwatch_lock_version: Literal[1] = 1
    of: Kind
    model: str | None = None
    estimator: str = ESTIMATOR
    static_input_tokens: int
    components: dict[str, int]
    tools: list[str] = []
    servers: list[str] = []


def _floor(kind: Kind, sizes: dict[str, int]) -> Floor:
    tokens = {name: DEFAULT_RATIO.tokens(sizes[name]) for name in sorted(sizes)}
    return Floor(of=kind, static_input_tokens=sum(tokens.values()), components=tokens)


def of_repository(files: Iterable[File]) -> Floor:
    """Return the floor of a repository: the instruction files loaded at start-up."""
    return _floor("repository", {f"file:{file.name}": file.bytes for file in files if file.startup})


def of_request(request: Request, kind: Kind) -> Floor:
    """Return the floor of a request: its system prompt and tools."""
    parts = [part for part in request.parts if part.is_floor]
    if kind == "transcript" and not parts:
        raise UsageError(f"{request.source} does not hold the system prompt and the tools")
    floor = _floor(kind, {f"tool:{p.name}" if p.kind == TOOL else p.name: p.bytes for p in parts})
    floor.model = request.turn.model or None
    floor.tools = sorted(part.name for part in parts if part.kind == TOOL)
    floor.servers = sorted({f"mcp__{part.server}" for part in parts if part.server})
    return floor


def read(path: Path) -> Floor:
    """Read and validate a lock file."""
    values = inputs.checked(inputs.read_json(path), dict, path)
    if "estimator" in values and values["estimator"] != ESTIMATOR:
        raise UsageError(
            f"{path} counts tokens another way ({values['estimator']}). "
            "Write it again with: ccwatch context lock"
        )
    return inputs.checked(values, Floor, path)


def write(floor: Floor, path: Path) -> None:
    """Write a lock file. Refuses to overwrite a file that is not a lock."""
    if path.is_file() and (text := inputs.read_text(path)).strip() and "_lock_version" not in text:
        raise UsageError(f"{path} is not a lock file, and was left as it is")
    path.write_text(json.dumps(asdict(floor), indent=2) + "\n", encoding="utf-8")
