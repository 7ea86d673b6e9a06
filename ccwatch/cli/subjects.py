"""The one word that tells a report what to cover."""

import re
from dataclasses import replace

from ccwatch.api import Filters
from ccwatch.errors import UsageError

_DAY = re.compile(r"today|yesterday|\d{4}-\d\d-\d\d", re.IGNORECASE)
_AGE = re.compile(r"(\d{1,3}[mhdw])+")


def narrowed(filters: Filters, what: str) -> Filters:
    """`what` is a day, a range DAY..DAY, an age such as 7d, or a session's id."""
    if filters.since or filters.until or filters.session:
        raise UsageError(f"give either {what} or --since, --until and --session")
    if ".." in what:
        since, _, until = what.partition("..")
        return replace(filters, since=since or None, until=until or None)
    if _DAY.fullmatch(what):
        return replace(filters, since=what, until=what)
    if len(what) < 8 and _AGE.fullmatch(what):
        return replace(filters, since=what)
    return replace(filters, session=what)
