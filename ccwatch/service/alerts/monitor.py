"""Checks for alerts after an ingest, and sends the new ones in the background."""

import logging
import math
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from threading import Thread

from ccwatch.config import Alerts, Config, Home
from ccwatch.db import reader
from ccwatch.ingest import failures
from ccwatch.service.alerts import conditions, delivery, stops
from ccwatch.service.alerts.alert import Alert
from ccwatch.service.alerts.record import Record

log = logging.getLogger("ccwatch")

_MIN_PAUSE_SECONDS = 0.25
_RETRY_SECONDS = 10
_COLLECTION_STOPPED = "collection_stopped"
# Collection that fails again this soon had not really recovered.
_RECOVERY_SECONDS = 300


class Monitor:
    """Raises the alerts of one data folder. It never raises an error, so ingest goes on."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._record = Record(home)
        self._checked: object = None
        self._paused_until = 0.0
        #: When to check even if the database has not changed, in epoch seconds.
        self._due_at = math.inf

    def keep_up(self, config: Config, database_version: object) -> None:
        """Check if the database or config has changed, or a wait is due. Call this regularly."""
        is_due = (config, database_version) != self._checked or time.time() >= self._due_at
        if is_due and time.monotonic() >= self._paused_until:
            self._checked = (config, database_version)
            self.check(config)
            self._paused_until = time.monotonic() + _MIN_PAUSE_SECONDS

    def check(self, config: Config) -> None:
        """Send the alerts that are new, and update the sessions that the hook stops."""
        self._due_at = math.inf
        if config.alerts is None and not self._record.exists():
            return
        try:
            with self._record.editing():
                if "alerts" not in config.mistakes:
                    self._record.settings = config.alerts
                settings = self._record.settings
                self._record.end_within(_COLLECTION_STOPPED, _RECOVERY_SECONDS)
                if not (settings and settings.stop_session_usd):
                    stops.turn_off(self._home)
                if settings:
                    with closing(reader.connect(self._home.database)) as db:
                        self._send_new(settings, self._find(db, settings))
        except Exception as error:
            reason = f"checking for alerts failed: {failures.describe(error)}"
            failures.record(self._home, delivery.FAILED, reason)
            self._due_at = time.time() + _RETRY_SECONDS

    def report_failure(self, config: Config | None, reason: str) -> None:
        """Send an alert that collection has stopped. `config` is None if it cannot be read."""
        if not ((config and config.alerts) or self._record.exists()):
            return
        self._checked = None
        with self._record.editing():
            if config and "alerts" not in config.mistakes:
                self._record.settings = config.alerts
            if self._record.settings:
                message = f"Collection has stopped: {reason.rstrip('.')}. Run: ccwatch status"
                self._send_new(self._record.settings, [Alert(_COLLECTION_STOPPED, message)])

    def _find(self, db: sqlite3.Connection, settings: Alerts) -> list[Alert]:
        now = datetime.now(UTC)
        recent = conditions.spend_since(db, now - conditions.RECENT)
        alerts = []
        if settings.stop_session_usd:
            active = conditions.local_sessions(recent)
            alerts += stops.update(self._home, db, self._record, settings.stop_session_usd, active)
        alerts += conditions.spend_alerts(db, settings, recent, now)
        if settings.limit_rate:
            alerts += conditions.limit_alerts(db, settings.limit_rate, now)
        if minutes := settings.waiting_minutes:
            waits = conditions.waits(db)
            alerts += conditions.wait_alerts(waits, minutes, now)
            due = [wait.since.timestamp() + minutes * 60 for wait in waits]
            self._due_at = min((at for at in due if at > now.timestamp()), default=math.inf)
        return alerts

    def _send_new(self, settings: Alerts, alerts: list[Alert]) -> None:
        for alert in filter(self._record.add, alerts):
            # A thread each, so that a slow command delays neither ingest nor other alerts.
            Thread(target=self._send, args=(settings, alert)).start()

    def _send(self, settings: Alerts, alert: Alert) -> None:
        problem = delivery.send(self._home, settings, alert)
        log.info("Alert (%s): %s.", alert.kind, problem or "sent")
