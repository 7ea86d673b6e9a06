"""What a query returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Result:
    """The columns and rows of a query. Iterating gives each row as a dictionary."""

    columns: list[str]
    rows: list[tuple[Any, ...]]
    #: Warnings about these figures: unpriced models, lower bounds, skipped files.
    caveats: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.columns, row, strict=True)) for row in self.rows)

    def __len__(self) -> int:
        return len(self.rows)
