"""A page as one HTML file, with no script and nothing to fetch."""

import math
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ccwatch.render import cells, table
from ccwatch.render.page import Chart, Page, Table

_MAX_LABELS = 8


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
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
        kind=lambda block: type(block).__name__, plot=_plot, grid=_grid, formatter=cells.formatter
    )
    return environment


def html(page: Page) -> str:
    """Render a page as a complete HTML document."""
    return _templates().get_template("page.html").render(page=page)


def _grid(block: Table) -> list[table.Column]:
    return table.formatted_columns(block.columns, block.values())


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
    bars = []
    for index, label in enumerate(chart.labels):
        height_so_far = 0.0
        for colour, (name, values) in enumerate(chart.series.items()):
            height = 100 * values[index] / top
            height_so_far += height
            if height:
                bar = {"x": slot * (index + 0.16), "y": 100 - height_so_far, "height": height}
                tip = f"{label}, {name}: {as_text(values[index])}"
                bars.append(bar | {"width": slot * 0.68, "colour": colour, "tip": tip})
    every = math.ceil(len(totals) / _MAX_LABELS)
    return {
        "lines": [(100 - 100 * nth / lines, axis(nth * step)) for nth in range(lines + 1)],
        "bars": bars,
        "unknown": [slot * (nth + 0.5) for nth in chart.unknown],
        "labels": [(slot * (nth + 0.5), label) for nth, label in enumerate(chart.labels)][::every],
    }
