"""A page of figures, charts and tables, independent of the output format."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Figure:
    """A headline number with its label."""

    label: str
    value: str
    note: str = ""


@dataclass
class Table:
    """Rows under a title, optionally with a bar for each."""

    title: str
    #: Each name ends in its unit (see cells.py). Other keys of the rows are not shown.
    columns: Sequence[str]
    rows: Sequence[Mapping[str, Any]]
    #: The column to draw bars for.
    bar: str | None = None
    #: Text to show in place of an empty table, which is otherwise left out.
    if_empty: str | None = None
    is_wide: bool = False

    def values(self) -> list[list[Any]]:
        """Return the rows as lists, in column order."""
        return [[row.get(column) for column in self.columns] for row in self.rows]

    def shares(self) -> list[float]:
        """Return the length of each row's bar, from 0 to 1."""
        sizes = [max(row[self.bar] or 0, 0) if self.bar else 0 for row in self.rows]
        largest = max(sizes, default=0) or 1
        return [size / largest for size in sizes]


@dataclass
class Chart:
    """A stacked bar chart of amounts over time."""

    title: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float]]
    #: In text, one line rather than a bar for each label.
    is_sparkline: bool = False
    #: A column name that gives the amounts their unit, as in cells.py.
    column: str = "cost_usd"
    is_wide: bool = False
    #: The indexes of the labels whose amount is not known. They are drawn without a bar.
    unknown: Collection[int] = ()
    #: The first and last day behind each label, so that its bar can be a link.
    periods: Sequence[tuple[str, str]] = ()
    #: What a series stands for, in the form that `show` takes, so that its name can be a link.
    things: Mapping[str, str] = field(default_factory=dict)

    def totals(self) -> list[float]:
        """Return the sum of the series for each label."""
        stacks = zip(*self.series.values(), strict=True)
        return [sum(stack) for stack in stacks] or [0.0] * len(self.labels)


@dataclass
class Note:
    """A finding: a headline, its details and a command to run next."""

    headline: str
    #: Its price, in dollars or time.
    amount: str = ""
    lines: Sequence[str] = ()
    command: str | None = None


@dataclass
class Notes:
    """A list of notes under a title."""

    title: str
    notes: Sequence[Note]
    if_empty: str | None = None


@dataclass
class Span:
    """One interval on a timeline."""

    #: Milliseconds from the timeline's start.
    start_ms: int
    end_ms: int
    #: One of the timeline's `kinds`.
    kind: str
    label: str
    #: The prompt or run that it belongs to, in the form that `show` takes.
    owner: str | None = None


@dataclass
class Timeline:
    """Lanes of intervals. Only HTML shows it."""

    title: str
    #: The last kind is waiting. Long waits are folded, like idle time.
    kinds: Sequence[str]
    lanes: Sequence[tuple[str, Sequence[Span]]]
    #: The timeline's start, in epoch milliseconds.
    origin_ms: int


@dataclass
class ContextPoint:
    """The context of one turn."""

    at: str
    tokens: int
    change_tokens: int
    #: What caused most of the change.
    source: str
    is_after_compaction: bool
    #: Why the turn wrote the cache again, if it did.
    rebuild: str | None
    #: As in Span.
    owner: str | None


@dataclass
class ContextChart:
    """The size of the context at every turn. Only HTML shows it."""

    title: str
    points: Sequence[ContextPoint]


@dataclass
class Branch:
    """One node of a flame graph."""

    name: str
    size: float
    children: Sequence["Branch"] = ()
    #: Which of the page's colours it and its children have; grey if none.
    colour: int | None = None


@dataclass
class Flame:
    """A zoomable flame graph. Only HTML shows it."""

    title: str
    root: Branch
    #: A column name that gives the sizes their unit, as in cells.py.
    column: str


Block = Table | Chart | Notes
Zoomable = Timeline | ContextChart


@dataclass
class Page:
    """A report, ready to render as text, Markdown or HTML."""

    title: str
    subtitle: str = ""
    figures: Sequence[Figure] = ()
    blocks: Sequence[Block] = ()
    caveats: Sequence[str] = ()
    #: Builds the charts that zoom. Only HTML calls it, so other formats do not pay for them.
    zoomables: Callable[[], Sequence[Zoomable]] = list
    flames: Sequence[Flame] = ()
    #: Label to address, for HTML.
    links: Mapping[str, str] = field(default_factory=dict)

    def shown_blocks(self) -> list[Block]:
        """Return the blocks that have something to show."""
        return [
            block
            for block in self.blocks
            if isinstance(block, Chart)
            or block.if_empty
            or (block.rows if isinstance(block, Table) else block.notes)
        ]
