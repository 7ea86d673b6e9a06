"""Checks a database against a case in tests/cases/, using only documented names."""

import sqlite3
from pathlib import Path
from typing import Any

TOLERANCE_USD = 2e-6
SCALARS = {
    "turns": "SELECT count(*) FROM turns",
    "input_tokens": "SELECT total(input_tokens) FROM turns",
    "output_tokens": "SELECT total(output_tokens) FROM turns",
    "cache_write_tokens": "SELECT total(cache_write_5m_tokens + cache_write_1h_tokens) FROM turns",
    "cache_read_tokens": "SELECT total(cache_read_tokens) FROM turns",
    "cost_usd": "SELECT total(cost_usd) FROM turns",
    "unlogged_usd": "SELECT total(unlogged_usd) FROM cost_by_session",
    "unpriced_turns": "SELECT total(unpriced_turns) FROM cost_by_model",
    "prompts": "SELECT count(*) FROM prompts",
    "tool_calls": "SELECT count(*) FROM tool_calls",
}
COST = "turns, cost_usd, unlogged_usd, unpriced_turns"
FIXED_NAMES = {
    "sessions": "session_id",
    "turns": "message_id, api_ms",
    "tool_bundles": "calls, wall_ms",
    "tool_calls": "tool_use_id, status, wall_ms, run_ms",
    "agent_invocations": "tool_use_id, agent_type, status, duration_ms, cost_usd",
    "spend": "at, session_id, project, cwd, branch, model, agent_type, account, machine, cost_usd",
    "agent_latency": "agent_type, runs, avg_ms, p50_ms, p95_ms, max_ms, avg_cost_usd",
    "agent_errors": "runs, errors, denied, interrupted, pending, error_rate, tool_error_rate",
    "cost_by_cwd": COST,
    "cost_by_project": COST,
    "daily_cost": COST,
    "weekly_cost": COST,
}
LOGGED = "cost_usd - coalesce(unlogged_usd, 0)"
MAPPINGS = {
    "tool_status": "SELECT status, count(*) FROM tool_calls GROUP BY status",
    "cost_by_session": f"SELECT session_id, {LOGGED} FROM cost_by_session",
    "cost_by_cwd": f"SELECT cwd, {LOGGED} FROM cost_by_cwd",
    "cost_by_project": f"SELECT project, {LOGGED} FROM cost_by_project",
    "cost_by_model": f"SELECT model, {LOGGED} FROM cost_by_model",
    "cost_by_day": f"SELECT day, {LOGGED} FROM daily_cost",
    "cost_by_week": f"SELECT week, {LOGGED} FROM weekly_cost",
}


def files_under(root: Path) -> dict[Path, Path]:
    return {p.relative_to(root): p for p in root.rglob("*") if p.is_file() or p.is_symlink()}


def bring_to(state: Path, live: Path) -> None:
    """Make `live` equal `state` the way the client would: by appending where it can."""
    wanted = files_under(state)
    for name, path in files_under(live).items():
        if name not in wanted or path.is_symlink():
            path.unlink()
    for name, source in wanted.items():
        path = live / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink():
            path.symlink_to(source.readlink())
            continue
        old, new = path.read_bytes() if path.exists() else b"", source.read_bytes()
        if new.startswith(old):
            with path.open("ab") as file:
                file.write(new[len(old) :])
        else:
            path.write_bytes(new)


def same(got: Any, want: Any) -> bool:
    """Equal, with numbers compared within the money tolerance."""
    if isinstance(want, int | float) and isinstance(got, int | float):
        return abs(got - want) <= TOLERANCE_USD
    return bool(got == want)


def agent_faults(db: sqlite3.Connection, agents: list[dict[str, Any]]) -> list[str]:
    faults = []
    for want in agents:
        sql = f"SELECT {', '.join(want)} FROM agent_invocations WHERE tool_use_id IS ?"
        rows = db.execute(sql, [want["tool_use_id"]]).fetchall()
        if len(rows) != 1 or not all(map(same, rows[0], want.values())):
            faults.append(f"agent: want {want}, got {rows}")
    return faults


def compare(db: sqlite3.Connection, expect: dict[str, Any]) -> list[str]:
    for relation, columns in FIXED_NAMES.items():
        db.execute(f"SELECT {columns} FROM {relation}").fetchall()
    faults = agent_faults(db, expect.pop("agents", []))
    for sql, want in expect.pop("sql", {}).items():
        if (got := [*map(list, db.execute(sql))]) != want:
            faults.append(f"{sql}: want {want}, got {got}")
    for key, want in {"unlogged_usd": 0, **expect}.items():
        if key in SCALARS:
            got = db.execute(SCALARS[key]).fetchone()[0]
            right = same(got, want)
        else:
            got = db.execute(MAPPINGS[key]).fetchall()
            found = dict(got)  # below, a missing key, NULL and 0 are alike
            right = len(found) == len(got) and all(
                same(found.get(name) or 0, want.get(name) or 0) for name in {*found, *want}
            )
        if not right:
            faults.append(f"{key}: want {want}, got {got}")
    return faults
