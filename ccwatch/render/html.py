"""Renders a page as HTML: as one file with nothing to fetch, or as part of a site."""

import math
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ccwatch.render import cells, grid, timeline, zoomable
from ccwatch.render.page import Chart, Page, Timeline

_MAX_LABELS = 7
_AXIS_CHARACTERS = 60
_MAX_SPACED_BARS = 100


class Links:
    """Gives the addresses of the things on a page. A single file has none, so a site overrides it."""

    def thing(self, thing: str | None) -> str | None:
        """Return the address of something that `ccwatch show` takes."""
        return None

    def cell(self, column: str, row: Mapping[str, Any]) -> str | None:
        """Return the address of a table's cell."""
        return None

    def command(self, command: str) -> str | None:
        """Return the address of the page that a command line prints."""
        return None

    def period(self, first_day: str, last_day: str) -> str | None:
        """Return the address of a range of days."""
        return None

    def sorted_by(self, column: str) -> str | None:
        """Return the address of this page, sorted by a column."""
        return None


@cache
def templates(*more_folders: Path) -> Environment:
    """Return the page templates, and those in `more_folders`, which may extend them."""
    environment = Environment(
        loader=FileSystemLoader([*more_folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        dollars=cells.dollars,
        heading=cells.heading,
        plain=cells.escape_control,
        duration=cells.duration,
    )
    environment.globals.update(
        kind=lambda block: type(block).__name__,
        plot=_plot,
        grid=grid.columns,
        formatter=cells.formatter,
        place=timeline.place,
        timeline_data=zoomable.timeline_data,
        context_data=zoomable.context_data,
    )
    return environment


def variables(page: Page, links: Links) -> dict[str, Any]:
    """Return what page.html needs. `scripts` is empty unless there is a chart that zooms."""
    charts = [
        chart
        for chart in page.zoomables()
        if (chart.lanes if isinstance(chart, Timeline) else len(chart.points) > 1)
    ]
    scripts = zoomable.scripts() if charts else {}
    return {"page": page, "links": links, "zoomables": charts, "scripts": scripts}


def html(page: Page) -> str:
    """Render a page as one file. It has a script only if it has a chart that zooms."""
    values = variables(page, Links())
    sources = [path.read_text("utf-8") for path in values["scripts"].values()]
    hashes = [b64encode(sha256(source.encode()).digest()).decode() for source in sources]
    return templates().get_template("page.html").render(values, sources=sources, hashes=hashes)


def _round_step(largest: float) -> float:
    """Return an axis step (1, 2 or 5 times a power of ten) that needs at most four lines."""
    power = 10.0 ** math.floor(math.log10(largest / 4))
    return next(power * factor for factor in (1, 2, 5, 10) if largest <= 4 * power * factor)


def _plot(chart: Chart) -> dict[str, Any]:
    """Lay out a chart in percent, so that it resizes while its text does not."""
    totals = chart.totals()
    as_text = cells.formatter(chart.column)
    axis = "${:,g}".format if chart.column.endswith("_usd") else as_text
    largest = max(*totals, 0.04)
    step = _round_step(largest)
    lines = math.ceil(largest / step)
    top, slot = lines * step, 100 / len(totals)
    stacks = []
    for index, label in enumerate(chart.labels):
        bars, height_so_far = [], 0.0
        for colour, (name, values) in enumerate(chart.series.items()):
            height = 100 * values[index] / top
            height_so_far += height
            if height:
                tip = f"{label}, {name}: {as_text(values[index])}"
                bars.append(
                    {"y": 100 - height_so_far, "height": height, "colour": colour, "tip": tip}
                )
        total = cells.UNPRICED if index in chart.unknown else as_text(totals[index])
        period = (
            chart.periods[index] if chart.periods and (bars or index in chart.unknown) else None
        )
        stacks.append(
            {"x": slot * index, "label": label, "total": total, "bars": bars, "period": period}
        )
    longest = max(1, *map(len, chart.labels))
    every = math.ceil(len(totals) / min(_MAX_LABELS, max(_AXIS_CHARACTERS // longest, 2)))
    return {
        "lines": [(100 - 100 * nth / lines, axis(nth * step)) for nth in range(lines + 1)],
        "stacks": stacks,
        "slot": slot,
        "gap": 0.16 * slot if len(totals) <= _MAX_SPACED_BARS else 0,
        "unknown": [slot * (nth + 0.5) for nth in chart.unknown],
        "labels": [(slot * (nth + 0.5), label) for nth, label in enumerate(chart.labels)][::every],
    }
