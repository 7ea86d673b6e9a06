"""Makes SQLite's 'localtime' and 'utc' follow a chosen zone. On its own it knows only the system's."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, tzinfo
from functools import lru_cache, partial

_CACHED_CALLS = 50_000


@contextmanager
def following(db: sqlite3.Connection, zone: tzinfo | None) -> Iterator[None]:
    """Replace the date functions of `db`, where they take modifiers. None leaves them as they are."""
    if zone is None:
        yield
        return
    # A second connection still has SQLite's own functions, which do all but the change of zone.
    with closing(sqlite3.connect(":memory:")) as plain:

        def call(name: str, *arguments: object) -> str | float | None:
            query = f"SELECT {name}({', '.join('?' * len(arguments))})"
            result: str | float | None = plain.execute(query, arguments).fetchone()[0]
            return result

        @lru_cache(_CACHED_CALLS)
        def evaluate(name: str, *arguments: object) -> str | float | None:
            time_index = name == "strftime"
            applied = list(arguments[: time_index + 1])
            for modifier in arguments[time_index + 1 :]:
                if str(modifier).lower() in ("localtime", "utc"):
                    so_far = call("strftime", "%Y-%m-%dT%H:%M:%S", *applied[time_index:])
                    modifier = _shift(so_far, zone, to_local=str(modifier).lower() == "localtime")
                applied.append(modifier)
            return call(name, *applied)

        for name in ("date", "time", "datetime", "julianday", "strftime"):
            fewest = 3 if name == "strftime" else 2
            for count in range(fewest, fewest + 8):
                db.create_function(name, count, partial(evaluate, name), deterministic=True)
        yield


def _shift(time: object, zone: tzinfo, *, to_local: bool) -> str | None:
    """The modifier that moves a UTC time to the zone, or back."""
    try:
        moment = datetime.fromisoformat(str(time))
        there = (
            moment.replace(tzinfo=UTC).astimezone(zone) if to_local else moment.replace(tzinfo=zone)
        )
    except (ValueError, OverflowError):
        return None
    offset = there.utcoffset()
    return f"{(offset.total_seconds() if offset else 0) * (1 if to_local else -1):+.0f} seconds"
