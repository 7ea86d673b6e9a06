"""A page of figures, charts and tables, apart from the medium that shows it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Figure:
    label: str
    value: str
    note: str = ""


@dataclass
class Table:
    title: str
    #: Named as for cells.py. Other keys of the rows are not shown.
    columns: Sequence[str]
    rows: Sequence[Mapping[str, Any]]
    #: The column to draw bars for.
    bar: str | None = None
    #: Said in place of an empty table, which is otherwise left out.
    if_empty: str | None = None
    is_wide: bool = False

    def values(self) -> list[list[Any]]:
        return [[row.get(column) for column in self.columns] for row in self.rows]

    def shares(self) -> list[float]:
        """Each row's bar, from 0 to 1."""
        sizes = [max(row[self.bar] or 0, 0) if self.bar else 0 for row in self.rows]
        largest = max(sizes, default=0) or 1
        return [size / largest for size in sizes]


@dataclass
class Chart:
    """Amounts over time, stacked."""

    title: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float]]
    #: In text, one line rather than a bar for each label.
    is_sparkline: bool = False
    #: What the amounts are, named as for cells.py.
    column: str = "cost_usd"
    is_wide: bool = False
    #: The indexes of the labels whose amount is not known. They are drawn without a bar.
    unknown: Collection[int] = ()

    def totals(self) -> list[float]:
        stacks = zip(*self.series.values(), strict=True)
        return [sum(stack) for stack in stacks] or [0.0] * len(self.labels)


@dataclass
class Note:
    headline: str
    #: Its price, in dollars or time.
    amount: str = ""
    lines: Sequence[str] = ()
    command: str | None = None


@dataclass
class Notes:
    title: str
    notes: Sequence[Note]
    if_empty: str | None = None


@dataclass
class Span:
    #: Milliseconds from the timeline's start.
    start_ms: int
    end_ms: int
    #: One of the timeline's `kinds`.
    kind: str
    label: str


@dataclass
class Timeline:
    """Only HTML shows it."""

    title: str
    kinds: Sequence[str]
    lanes: Sequence[tuple[str, Sequence[Span]]]


@dataclass
class Branch:
    name: str
    size: float
    children: Sequence["Branch"] = ()
    #: Which of the page's colours it and its children have; grey if none.
    colour: int | None = None


@dataclass
class Flame:
    """A whole and its parts, to zoom into. Only HTML shows it."""

    title: str
    root: Branch
    #: What the sizes are, named as for cells.py.
    column: str


Block = Table | Chart | Notes


@dataclass
class Page:
    title: str
    subtitle: str = ""
    figures: Sequence[Figure] = ()
    blocks: Sequence[Block] = ()
    caveats: Sequence[str] = ()
    timeline: Timeline | None = None
    flames: Sequence[Flame] = ()
    #: Label to address, for HTML.
    links: Mapping[str, str] = field(default_factory=dict)

    def shown_blocks(self) -> list[Block]:
        return [
            block
            for block in self.blocks
            if isinstance(block, Chart)
            or block.if_empty
            or (block.rows if isinstance(block, Table) else block.notes)
        ]
