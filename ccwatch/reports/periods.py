"""Days, weeks and months in the process's zone."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from ccwatch.query.times import day_start


class Period(NamedTuple):
    #: day, week or month.
    unit: str
    first_day: date

    @classmethod
    def around(cls, unit: str, day: date) -> "Period":
        if unit == "week":
            return cls(unit, day - timedelta(days=day.weekday()))
        return cls(unit, day.replace(day=1) if unit == "month" else day)

    @property
    def next(self) -> "Period":
        longest = {"day": 1, "week": 7, "month": 31}[self.unit]
        return Period.around(self.unit, self.first_day + timedelta(days=longest))

    @property
    def previous(self) -> "Period":
        return Period.around(self.unit, self.first_day - timedelta(days=1))

    @property
    def days(self) -> list[date]:
        count = (self.next.first_day - self.first_day).days
        return [self.first_day + timedelta(days=nth) for nth in range(count)]

    @property
    def start(self) -> datetime:
        return day_start(self.first_day)

    @property
    def end(self) -> datetime:
        return self.next.start

    def as_far_in(self, other: "Period", moment: datetime) -> datetime:
        """The same day and time of day in this period as `moment` is in the other."""
        local = moment.astimezone().replace(tzinfo=None)
        return min((local + (self.first_day - other.first_day)).astimezone(UTC), self.end)

    @property
    def label(self) -> str:
        first = self.first_day
        if self.unit == "month":
            return f"{first:%B %Y}"
        return f"{'Week of ' if self.unit == 'week' else ''}{first.day} {first:%B %Y}"
