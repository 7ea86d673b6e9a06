"""What a query returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any


@dataclass
class Result:
    """The columns and rows of a query. Iterating gives each row as a dictionary."""

    columns: list[str]
    rows: list[tuple[Any, ...]]
    #: Warnings about these figures: unpriced models, lower bounds, skipped files.
    caveats: list[str] = field(default_factory=list)

    def column(self, name: str) -> list[Any]:
        """Return one column's values."""
        return list(map(itemgetter(self.columns.index(name)), self.rows))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.columns, row, strict=True)) for row in self.rows)

    def __len__(self) -> int:
        return len(self.rows)
