"""What an alert says, and how it is told apart from others."""

import json
from typing import NamedTuple

from ccwatch.utils import clock


class Alert(NamedTuple):
    """One thing to tell the user."""

    #: session, hourly, budget, limit, waiting, session_stopped, collection_stopped or test.
    kind: str
    message: str
    session_id: str | None = None
    project: str | None = None
    #: The figure and the setting that it reached, in the setting's unit.
    value: float | None = None
    threshold: float | None = None
    #: Alerts of one kind with the same `occurrence` are sent only once.
    occurrence: tuple[object, ...] = ()
    #: The occurrence is over once it has not been seen for this long.
    ends_after_seconds: float = 90 * 86400

    def to_json(self) -> str:
        """Return the line that the user's command receives."""
        names = ("kind", "message", "session_id", "project", "value", "threshold")
        return json.dumps({name: getattr(self, name) for name in names} | {"at": clock.now()})
