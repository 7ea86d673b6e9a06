"""Checks the config, daemon, hooks and transcripts for `ccwatch status`. Changes nothing."""

import os
import sys
import time
from pathlib import Path
from typing import Any

from ccwatch import config
from ccwatch.config import Config, Home
from ccwatch.db import locks
from ccwatch.errors import CcwatchError
from ccwatch.ingest import catch_up, discovery, failures, heartbeat, spool
from ccwatch.ingest.summary import Summary
from ccwatch.service.alerts import delivery, stops
from ccwatch.service.alerts.record import Record
from ccwatch.service.install import services, steps
from ccwatch.service.install.settings import Settings, recorded
from ccwatch.service.status import collection, database
from ccwatch.service.status.status import MAX_LISTED, Status

_MAX_LAG_SECONDS = 120
_MANAGED_FOLDER = Path(
    {
        "darwin": "/Library/Application Support/ClaudeCode",
        "win32": "C:/Program Files/ClaudeCode",
    }.get(sys.platform, "/etc/claude-code")
)


def check(home: Home, *, with_integrity: bool) -> Status:
    """Run every check, and return what is running, what is wrong and how to fix it."""
    status = Status(str(home.database))
    settings = Config()
    try:
        settings = config.load_for_ingest(home)
    except CcwatchError as error:
        status.add_problem(str(error), "Fix the file. Until then nothing is collected.")
    for part, mistake in settings.mistakes.items():
        status.add_problem(
            mistake, f"Fix the file. Collection goes on, with the {part} it had before."
        )
    known = database.check(home, settings, status, with_integrity=with_integrity)
    for reason, remedy in collection.stop_reasons(home):
        status.is_stopped = True
        if not any(reason in found.problem for found in status.problems):
            status.add_problem(f"Collection has stopped: {reason}.", remedy)
    _check_daemon(home, status)
    _check_hooks(home, status)
    _check_alerts(home, settings, status)
    _check_lag(home, settings, known, status)
    return status


def _check_daemon(home: Home, status: Status) -> None:
    service = services.for_this_system()
    if service.path.exists():
        status.service = "active" if service.is_active() else "inactive"
    if beat := heartbeat.read(home):
        status.daemon, status.daemon_pid = beat.state, beat.pid
        if beat.state == "failing":
            if not status.is_stopped:
                status.add_problem(
                    f"The daemon cannot work: {beat.problem}", "It resumes once that is fixed."
                )
        elif beat.problem:
            status.add_problem(
                f"The daemon {beat.problem}, so new rows take a few seconds.",
                "Nothing is lost. If a watch limit is the cause, raise fs.inotify.max_user_watches.",
            )
    elif locks.is_held(home.daemon_lock):
        status.daemon = "stuck"
        status.add_problem(
            "A daemon is running but does not answer.", f"See {home.log}, and restart it."
        )
    elif status.service != "none":
        status.add_problem(
            "The service is installed, but no daemon is running.",
            f"Run `ccwatch install` to start it. If it stops again, see {home.log}.",
        )


def _managed_settings() -> dict[str, Any]:
    """Return the settings that an administrator has set, which override the user's."""
    try:
        return Settings(_MANAGED_FOLDER / "managed-settings.json").values
    except (CcwatchError, OSError):
        return {}


def _check_hooks(home: Home, status: Status) -> None:
    managed = _managed_settings()
    policy = next(filter(managed.get, ("disableAllHooks", "allowManagedHooksOnly")), None)
    periods = []
    for path in dict.fromkeys([*steps.settings_files(), *map(Path, recorded(home))]):
        try:
            settings = Settings(path)
        except (CcwatchError, OSError) as error:
            status.hooks[str(path)] = "unreadable"
            status.add_problem(str(error), "Claude Code cannot read it either.")
            continue
        state = status.hooks[str(path)] = _hook_state(settings, home)
        periods.append((settings.values | managed).get("cleanupPeriodDays"))
        # An administrator can still enable the plugin.
        if policy and state != "none" and (state != "plugin" or policy == "disableAllHooks"):
            status.hooks[str(path)] = "disabled"
            if status.daemon == "stopped":
                status.add_problem(
                    f"Managed settings have `{policy}`, so the hooks in {path} do not run.",
                    "Keep the daemon running: ccwatch install",
                )
        elif unsafe := settings.unsafe_events():
            status.add_problem(
                f"Your Claude Code may not know {', '.join(unsafe)}, and would then ignore all of "
                f"{path}, permission rules included.",
                "Run: ccwatch install",
            )
        elif status.is_stopped:
            continue  # reported already, with its cause
        elif state == "outdated":
            status.add_problem(
                f"The hooks in {path} are out of date, or those of another ccwatch.",
                "Run: ccwatch install",
            )
        elif state == "disabled":
            status.add_problem(f"{path} turns all hooks off.", "Remove `disableAllHooks` from it.")
    if status.daemon == "stopped" and set(status.hooks.values()) == {"none"}:
        days = min((days if isinstance(days, int) else 30 for days in periods), default=30)
        status.add_problem(
            f"Nothing reads transcripts by itself, and Claude Code deletes them after {days} days.",
            "Run: ccwatch install",
        )


def _hook_state(settings: Settings, home: Home) -> str:
    if not (settings.has_plugin() or settings.our_hooks()):
        return "none"
    if settings.values.get("disableAllHooks"):
        return "disabled"
    if not settings.our_hooks():
        return "plugin"
    return "installed" if settings.has_hooks(home) else "outdated"


def _check_alerts(home: Home, settings: Config, status: Status) -> None:
    alerts = settings.alerts
    if "alerts" in settings.mistakes:
        record = Record(home)
        record.read()
        alerts = record.settings
    if alerts is None:
        return
    status.alerts = "command" if alerts.command else "desktop"
    status.stopped_sessions = stops.stopped_sessions(home)
    if reason := failures.read(home, delivery.FAILED):
        status.add_problem(
            f"The last alert was not sent: {reason}.", "Fix that, then run: ccwatch alerts test"
        )
    if alerts.waiting_minutes and status.daemon == "stopped":
        status.add_problem(
            "`waiting_minutes` needs the daemon, because no hook runs while Claude waits.",
            "Run `ccwatch install`, or keep `ccwatch daemon` running.",
        )
    has_hooks = {"installed", "outdated", "plugin"} & set(status.hooks.values())
    if not has_hooks and (alerts.stop_session_usd or alerts.waiting_minutes):
        name = "stop_session_usd" if alerts.stop_session_usd else "waiting_minutes"
        status.add_problem(f"`{name}` needs ccwatch's hooks.", "Run: ccwatch install")
    if alerts.budget_rate and not (settings.budgets or "budgets" in settings.mistakes):
        status.add_problem("`budget_rate` needs a budget.", f"Add [budget] to {home.config}.")


def _check_lag(home: Home, settings: Config, known: catch_up.DatabaseState, status: Status) -> None:
    unread = []
    for root in catch_up.all_roots(settings, known.watched_roots):
        summary = Summary()
        unread += catch_up.changed_files([discovery.root_target(root)], known, summary)
        if os.path.isdir(root) or root in settings.roots:
            status.roots[root] = summary.found_files
        if root in settings.roots and not os.path.isdir(f"{root}/projects"):
            status.add_problem(
                f"{root} has no projects/ folder.", f"Check `roots` in {home.config}."
            )
        for path, reason in summary.problems[:MAX_LISTED]:
            status.add_problem(
                f"Cannot read {path}: {reason}.", "Fix its permissions, or remove it."
            )
    status.unread_files = len(unread)
    status.spooled_events = len(spool.waiting(home))
    if unread:
        status.lag_ms = max(time.time_ns() - min(file.mtime_ns for file in unread), 0) // 10**6
    if status.lag_ms > _MAX_LAG_SECONDS * 1000 and status.daemon != "backfilling":
        status.add_problem("Some transcripts have not been read yet.", "Run: ccwatch ingest")
    if not any(status.roots.values()) and not status.rows.get("turns"):
        status.add_problem(
            "No transcripts found.", "Set CLAUDE_CONFIG_DIR, or `roots` in config.toml."
        )
