"""Checks repositories, requests and transcripts against a budget and a lock."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ccwatch.config import Home
from ccwatch.errors import UsageError
from ccwatch.reports.check import floor, repository
from ccwatch.reports.check.budget import Budget, matching, read_budget
from ccwatch.reports.check.floor import Floor, Kind
from ccwatch.reports.request.sizes import DEFAULT_RATIO, Ratio

Rows = list[dict[str, Any]]

#: The keys of a budget that apply to each kind of path.
KEYS: dict[Kind, tuple[str, ...]] = {
    "repository": ("startup", "limits"),
    "request": ("max_input_tokens", "max_total_usd_cold", "max_dead_tools", "max_wasted_usd_cold"),
    "transcript": ("max_input_tokens", "buckets"),
}
_MAX_NAMED = 5


@dataclass
class Breach:
    """One exceeded limit."""

    #: For a file, its kind; else request, transcript, bucket or lock. None for the start-up total.
    kind: str | None
    name: str
    #: The budget's key, or `floor` or `tools` for the lock.
    key: str
    value: float
    limit: float
    message: str
    #: The file to point at.
    path: str
    tokens: int | None = None
    pattern: str | None = None


@dataclass
class Verdict:
    """The result of a check. The fields include the keys of claude-context-cost's JSON."""

    budget: str | None
    lock: str | None
    bytes_per_token: float
    ratio_is_default: bool
    ok: bool = True
    startup: dict[str, int | None] | None = None
    files: Rows = field(default_factory=list)
    outside: list[str] = field(default_factory=list)
    #: Each limit on a request, a transcript or the floor, with what was measured against it.
    measures: Rows = field(default_factory=list)
    over: list[Breach] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


def kind_of(path: Path) -> Kind:
    """Tell whether a path is a repository, a transcript or a request."""
    if not path.exists():
        raise UsageError(f"no such file or folder: {path}")
    return "repository" if path.is_dir() else "transcript" if path.suffix == ".jsonl" else "request"


def floor_of(home: Home, path: Path) -> Floor:
    """Measure what every session or request starts with, as `ccwatch context lock` records it."""
    if (kind := kind_of(path)) == "repository":
        return floor.of_repository(repository.loaded(path).files)
    from ccwatch.reports.request import files, recorded

    if kind == "request":
        return floor.of_request(files.read(path), kind)
    with recorded.transcript(home, str(path)) as scope:
        first = recorded.request(scope, recorded.nth_turn(scope, None, 1), str(path))
    return floor.of_request(first, kind)


def check(
    home: Home,
    paths: Sequence[Path],
    budget: Path | None = None,
    lock: Path | None = None,
    *,
    max_regression: int = 0,
    allow_new_tools: bool = False,
) -> Verdict:
    """Check the paths against a budget and a lock. `home` only gives prices and need not exist."""
    limits = read_budget(budget) if budget else Budget()
    locked = floor.read(lock) if lock else None
    kinds = {path: kind_of(path) for path in paths or [Path()]}
    if list(kinds.values()).count("repository") > 1:
        raise UsageError("give one repository at a time")
    for path, kind in kinds.items():
        if not (limits.given(*KEYS[kind]) or (locked and locked.of == kind)):
            raise UsageError(
                f"no limit applies to {path}: a {kind} needs a lock made from one, "
                f"or a budget with any of {', '.join(KEYS[kind])}"
            )
    if locked and locked.of not in kinds.values():
        raise UsageError(f"{lock} is the lock of a {locked.of}, and none is given")

    given = limits.bytes_per_token
    ratio = Ratio(given, "as the budget says") if given else DEFAULT_RATIO
    budget_name, lock_name = (str(path) if path else None for path in (budget, lock))
    verdict = Verdict(budget_name, lock_name, ratio.bytes_per_token, not given)
    checker = _Checker(home, limits, ratio, verdict)
    for path, kind in kinds.items():
        if limits.given(*KEYS[kind]):
            getattr(checker, kind)(path)
        if locked and lock and locked.of == kind:
            checker.floor(path, lock, locked, max_regression, allow_new_tools)
    applied = {key for kind in kinds.values() for key in KEYS[kind]}
    unused = {key for keys in KEYS.values() for key in limits.given(*keys)} - applied
    if unused:
        verdict.caveats.append(
            f"No path was given that these limits apply to: {', '.join(sorted(unused))}."
        )
    verdict.ok, verdict.caveats = not verdict.over, list(dict.fromkeys(verdict.caveats))
    return verdict


def shown(key: str, amount: float) -> str:
    """Format the value of a budget key as dollars or as a count."""
    return f"${amount:,.5f}" if "usd" in key else f"{amount:,}"


def _named(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_NAMED]) + (", ..." if len(names) > _MAX_NAMED else "")


@dataclass
class _Checker:
    home: Home
    budget: Budget
    ratio: Ratio
    verdict: Verdict

    def _check_limit(
        self, kind: str, path: Path, key: str, value: float, limit: float | None, detail: str = ""
    ) -> None:
        if limit is None:
            return
        self.verdict.measures.append(
            {"name": str(path), "key": key, "value": value, "limit": limit}
        )
        if round(value, 9) > limit:
            message = f"{path}: {key} is {shown(key, value)}, over {shown(key, limit)}"
            message += f" ({detail})" if detail else ""
            tokens = None if "usd" in key or "tools" in key else int(value)
            self.verdict.over.append(
                Breach(kind, str(path), key, value, limit, message, str(path), tokens)
            )

    def _check_file(
        self, kind: str | None, name: str, path: str, tokens: int, limit: int, pattern: str | None
    ) -> None:
        if tokens > limit:
            message = f"{name}: {tokens:,} tokens, over {limit:,} ({pattern or 'startup'})"
            key = "limits" if pattern else "startup"
            breach = Breach(kind, name, key, tokens, limit, message, path, tokens, pattern)
            self.verdict.over.append(breach)

    def repository(self, root: Path) -> None:
        verdict, loaded = self.verdict, repository.loaded(root)
        files = sorted(loaded.files, key=lambda file: (not file.startup, file.name))
        rows: dict[str, dict[str, Any]] = {
            file.name: {**file._asdict(), "tokens": self.ratio.tokens(file.bytes), "limit": None}
            for file in files
        }
        for pattern, limit in self.budget.limits.items():
            if not (names := matching(pattern, list(rows))):
                raise UsageError(
                    f"{verdict.budget}: {pattern!r} matches no instruction file in "
                    f"{os.path.abspath(root)}. There are: {_named(list(rows)) or 'none'}"
                )
            for name in names:
                row = rows[name]
                row["limit"] = min(limit, row["limit"] or limit)
                self._check_file(row["kind"], name, str(root / name), row["tokens"], limit, pattern)
        tokens = sum(row["tokens"] for row in rows.values() if row["startup"])
        if max_tokens := self.budget.startup:
            self._check_file(None, "start-up total", str(verdict.budget), tokens, max_tokens, None)
        verdict.startup = {"tokens": tokens, "limit": self.budget.startup}
        verdict.files, verdict.outside = list(rows.values()), loaded.outside
        verdict.caveats.append(self.ratio.caveat())
        if not rows:
            verdict.caveats.append(f"There is no instruction file in {os.path.abspath(root)}.")
        if loaded.outside:
            verdict.caveats.append(
                f"Outside the repository, so not counted: {_named(loaded.outside)}"
            )

    def request(self, path: Path) -> None:
        from ccwatch.reports.request import files
        from ccwatch.reports.request.analysis import analyse
        from ccwatch.reports.request.prices import Prices

        request = files.read(path).as_model(self.budget.model)
        if not request.turn.model:
            raise UsageError(f"{path} names no model: set `model` in the budget")
        found = analyse(request, Prices(self.home), self.ratio, set(request.calls.values()))
        dead = _named(found.dead_tools)
        for key, value, detail in (
            ("max_input_tokens", found.total_tokens, ""),
            ("max_total_usd_cold", found.total_usd_cold, ""),
            ("max_dead_tools", len(found.dead_tools), dead),
            ("max_wasted_usd_cold", found.wasted_usd_cold, dead),
        ):
            limit = getattr(self.budget, key)
            if value is None and limit is not None:
                raise UsageError(f"{path}: cannot check {key}: {found.model} has no price")
            self._check_limit("request", path, key, value or 0, limit, detail)
        if not found.reconciled:
            self.verdict.caveats.append(self.ratio.caveat())

    def transcript(self, path: Path) -> None:
        from ccwatch.reports.context.allocation import allocation
        from ccwatch.reports.request import recorded

        with recorded.transcript(self.home, str(path)) as scope:
            whole = allocation(scope)
        self._check_limit(
            "transcript", path, "max_input_tokens", whole.peak_tokens, self.budget.max_input_tokens
        )
        for bucket, limit in self.budget.buckets.items():
            items = [item for item in whole.items() if item.bucket == bucket and item.peak_tokens]
            items.sort(key=lambda item: -item.peak_tokens)
            tokens = sum(item.peak_tokens for item in items)
            largest = _named([item.label for item in items])
            self._check_limit("bucket", path, f"buckets.{bucket}", tokens, limit, largest)

    def floor(
        self, path: Path, lock: Path, locked: Floor, max_regression: int, allow_new_tools: bool
    ) -> None:
        now = floor_of(self.home, path)
        growth = {name: n - locked.components.get(name, 0) for name, n in now.components.items()}
        grown = sorted(
            (name for name in growth if growth[name] > 0), key=lambda name: -growth[name]
        )
        known = len(self.verdict.over)
        limit = locked.static_input_tokens + max_regression
        detail = _named([f"{name} +{growth[name]:,}" for name in grown])
        self._check_limit("lock", path, "floor", now.static_input_tokens, limit, detail)
        if now.of != "repository" and not allow_new_tools:
            new = [tool for tool in now.tools if tool not in locked.tools]
            self._check_limit("lock", path, "new tools", len(new), 0, _named(new))
        for breach in self.verdict.over[known:] if now.of == "repository" else ():
            breach.path = str(lock)
