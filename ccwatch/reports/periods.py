"""Days, weeks, months and other ranges in the current time zone. Weeks start on Monday."""

from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from ccwatch.query.times import day_start
from ccwatch.utils import zones

_TICK = timedelta(microseconds=1)


class Period(NamedTuple):
    """A calendar day, week or month."""

    #: day, week or month.
    unit: str
    first_day: date

    @classmethod
    def around(cls, unit: str, day: date) -> "Period":
        """Return the period that contains `day`."""
        if unit == "week":
            return cls(unit, day - timedelta(days=day.weekday()))
        return cls(unit, day.replace(day=1) if unit == "month" else day)

    @property
    def next(self) -> "Period":
        """The period after this one."""
        longest = {"day": 1, "week": 7, "month": 31}[self.unit]
        return Period.around(self.unit, self.first_day + timedelta(days=longest))

    @property
    def previous(self) -> "Period":
        """The period before this one."""
        return Period.around(self.unit, self.first_day - timedelta(days=1))

    @property
    def days(self) -> list[date]:
        """Every day of the period."""
        count = (self.next.first_day - self.first_day).days
        return [self.first_day + timedelta(days=nth) for nth in range(count)]

    @property
    def start(self) -> datetime:
        """The first moment, in UTC."""
        return day_start(self.first_day)

    @property
    def end(self) -> datetime:
        """The first moment after the period, in UTC."""
        return self.next.start

    def as_far_in(self, other: "Period", moment: datetime) -> datetime:
        """Return the time that is as far into this period as `moment` is into `other`."""
        local = zones.local(moment).replace(tzinfo=None)
        return min(zones.to_utc(local + (self.first_day - other.first_day)), self.end)

    @property
    def label(self) -> str:
        """The period's name in a title."""
        first = self.first_day
        if self.unit == "month":
            return f"{first:%B %Y}"
        return f"{'Week of ' if self.unit == 'week' else ''}{first.day} {first:%B %Y}"


class Range(NamedTuple):
    """Any span of time, in UTC. The end is exclusive."""

    start: datetime
    end: datetime

    @property
    def previous(self) -> "Range":
        """The range of the same length on the local clock that ends where this one starts."""
        start, end = (zones.local(moment).replace(tzinfo=None) for moment in self)
        return Range(zones.to_utc(start - (end - start)), self.start)

    @property
    def days(self) -> list[date]:
        """Every day that the range touches."""
        first, last = zones.local(self.start).date(), zones.local(self.end - _TICK).date()
        return [first + timedelta(days=nth) for nth in range((last - first).days + 1)]

    @property
    def label(self) -> str:
        """The range's name in a title, with times of day unless it is whole days."""
        start, end = (zones.local(moment) for moment in self)
        if start.time() != time() or end.time() != time():
            return " to ".join(f"{at.day} {at:%b %Y %H:%M}" for at in (start, end))
        return " to ".join(dict.fromkeys(f"{at.day} {at:%b %Y}" for at in (start, end - _TICK)))
