"""The data and scripts of the charts that zoom. Plotly draws them, if it is installed.

Every figure and name is formatted here, so templates/charts.js only draws.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ccwatch.render import cells
from ccwatch.render.page import ContextChart, Timeline
from ccwatch.render.timeline import Placed
from ccwatch.utils import zones

Json = dict[str, Any]
#: Gives the address of a prompt or run, or None where there are no links.
Link = Callable[[str | None], str | None]

_MAX_LONGEST = 8
_MAX_NAMED_JUMPS = 5


def scripts() -> dict[str, Path]:
    """Return the scripts that draw the charts, by name. There are none without Plotly."""
    # Importing the package would take longer than rendering the page.
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        return {}
    return {
        "plotly.js": Path(spec.origin).with_name("package_data") / "plotly.min.js",
        "charts.js": Path(__file__).with_name("templates") / "charts.js",
    }


def timeline_data(timeline: Timeline, placed: Placed, link: Link) -> Json:
    """Return a timeline's bars, lanes and folds, and the indexes of its longest steps."""

    def local(ms: int) -> datetime:
        return zones.local(datetime.fromtimestamp((timeline.origin_ms + ms) / 1000, UTC))

    def wall_clock_ms(ms: int) -> float:
        """The local time as if it were UTC, so that the browser's own zone does not matter."""
        return round(local(ms).replace(tzinfo=UTC).timestamp() * 1000)

    bars = sorted(placed.bars, key=lambda bar: bar.span.start_ms)
    lengths = [bar.span.end_ms - bar.span.start_ms for bar in bars]
    link = cache(link)
    return {
        "kinds": timeline.kinds,
        "lanes": [cells.escape_control(name) for name, _ in timeline.lanes],
        "laneRows": placed.lane_rows,
        "length": placed.length,
        "clock": wall_clock_ms(0),
        "folds": [
            {
                "left": fold.left,
                "right": fold.right,
                "ms": fold.end_ms - fold.start_ms,
                "took": cells.duration(fold.end_ms - fold.start_ms),
                "clock": wall_clock_ms(fold.end_ms),
            }
            for fold in placed.folds
        ],
        "bars": [
            {
                "left": round(bar.left, 1),
                "right": round(bar.right, 1),
                "row": bar.row,
                "lane": bar.lane,
                "kind": timeline.kinds.index(bar.span.kind),
                "label": cells.escape_control(bar.span.label),
                "at": local(bar.span.start_ms).isoformat(" ")[:19],
                "took": cells.duration(length),
                "href": link(bar.span.owner),
            }
            for bar, length in zip(bars, lengths, strict=True)
        ],
        "longest": sorted(range(len(bars)), key=lambda nth: -lengths[nth])[:_MAX_LONGEST],
    }


def context_data(chart: ContextChart, link: Link) -> Json:
    """Return every turn of a context chart, and the indexes of its largest jumps."""
    points = chart.points
    grown = [
        nth
        for nth, point in enumerate(points)
        if nth and point.change_tokens > 0 and not point.is_after_compaction
    ]
    link = cache(link)
    return {
        "points": [
            {
                "tokens": point.tokens,
                "size": cells.compact(point.tokens),
                "change": cells.signed_compact(point.change_tokens),
                "source": "compaction"
                if point.is_after_compaction
                else cells.escape_control(point.source),
                "at": cells.local_time(point.at),
                "isCompacted": point.is_after_compaction,
                "rebuild": point.rebuild,
                "href": link(point.owner),
            }
            for point in points
        ],
        "jumps": sorted(grown, key=lambda nth: -points[nth].change_tokens)[:_MAX_NAMED_JUMPS],
    }
