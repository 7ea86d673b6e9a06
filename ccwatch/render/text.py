"""A page for the terminal, or as Markdown."""

import io
import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ccwatch.render import cells, table
from ccwatch.render.cells import escape_control
from ccwatch.render.formats import markdown_text, write_markdown
from ccwatch.render.page import Block, Chart, Notes, Page, Table

_BAR_CELLS = 20
_SPARKS = "▁▂▃▄▅▆▇█"
_MAX_LINE = 100


class Styles(NamedTuple):
    """Functions that style text. The defaults leave it plain."""

    bold: Callable[[str], str] = str
    dim: Callable[[str], str] = str
    accent: Callable[[str], str] = str


def sparkline(values: list[float]) -> str:
    """Draw values as one line of block characters."""
    largest = max(values, default=0) or 1
    return "".join(_SPARKS[round(value / largest * (len(_SPARKS) - 1))] for value in values)


def _spark_summary(chart: Chart) -> str:
    totals = chart.totals()
    sparks = ("?" if nth in chart.unknown else spark for nth, spark in enumerate(sparkline(totals)))
    line = f"{chart.labels[0]} {''.join(sparks)} {chart.labels[-1]}"
    if known := [total for nth, total in enumerate(totals) if nth not in chart.unknown]:
        return f"{line}, between {cells.dollars(min(known))} and {cells.dollars(max(known))}"
    return line


def _as_table(chart: Chart) -> Table:
    rows = [
        {"": label, chart.column: None if nth in chart.unknown else amount}
        for nth, (label, amount) in enumerate(zip(chart.labels, chart.totals(), strict=True))
    ]
    return Table(chart.title, ["", chart.column], rows, bar=chart.column)


def terminal(page: Page, width: int | None, styles: Styles) -> Iterator[str]:
    """Yield the lines of a page for a terminal of the given width."""
    yield styles.bold(escape_control(page.title))
    yield from map(styles.dim, _wrapped(page.subtitle, width))
    if page.figures:
        yield ""
        label_width = max(len(figure.label) for figure in page.figures)
        value_width = max(len(figure.value) for figure in page.figures)
        for figure in page.figures:
            value = styles.bold(figure.value.rjust(value_width))
            note = styles.dim(escape_control(figure.note))
            yield f"{figure.label:<{label_width}}  {value}  {note}".rstrip()
    for block in page.shown_blocks():
        yield ""
        yield styles.accent(styles.bold(escape_control(block.title)))
        yield from _terminal_block(block, width, styles)


def _wrapped(text: str, width: int | None, indent: str = "") -> list[str]:
    return textwrap.wrap(
        escape_control(text),
        min(width or _MAX_LINE, _MAX_LINE),
        initial_indent=indent,
        subsequent_indent=indent,
    )


def _terminal_block(block: Block, width: int | None, styles: Styles) -> Iterator[str]:
    if isinstance(block, Chart):
        if block.is_sparkline:
            yield _spark_summary(block)
            return
        block = _as_table(block)
    if isinstance(block, Notes):
        for note in block.notes:
            headline = f"{note.amount}  {note.headline}" if note.amount else note.headline
            yield from map(styles.bold, _wrapped(headline, width))
            for line in note.lines:
                yield from _wrapped(line, width, "  ")
            if note.command:
                yield styles.dim(
                    f"  {escape_control(note.command)}"
                )  # never wrapped: it gets copied
    elif block.rows:
        yield from _terminal_table(block, width, styles)
    if not (block.notes if isinstance(block, Notes) else block.rows):
        yield styles.dim(block.if_empty or "")


def _terminal_table(block: Table, width: int | None, styles: Styles) -> Iterator[str]:
    columns = table.formatted_columns(block.columns, block.values())
    columns = table.fit(columns, width, keep=[block.bar] if block.bar else [])
    lines = list(table.lines(columns, has_total=False, bold=styles.dim, dim=styles.dim))
    used = sum(column.width + 2 for column in columns)
    room = min(_BAR_CELLS, (width or used + _BAR_CELLS) - used)
    body = lines[-len(block.rows) :]
    yield from lines[: -len(block.rows) - 1]
    for line, share in zip(body, block.shares(), strict=True):
        bar = cells.bar(share, room) if block.bar and room > 3 else ""
        yield line + " " * (used - table.width_of(line)) + styles.accent(bar) if bar else line


def _code(command: str) -> str:
    fence = "`" * (command.count("`") + 1)
    return f"{fence}{escape_control(command)}{fence}"


def markdown(page: Page) -> Iterator[str]:
    """Yield the paragraphs of a page as Markdown."""

    def text(words: str) -> str:
        return markdown_text(escape_control(words))

    yield f"# {text(page.title)}"
    if page.subtitle:
        yield text(page.subtitle)
    if page.figures:
        yield "\n".join(
            f"- **{f.label}:** {text(f'{f.value} {f.note}').strip()}" for f in page.figures
        )
    for block in page.shown_blocks():
        yield f"## {text(block.title)}"
        block = _as_table(block) if isinstance(block, Chart) else block
        if isinstance(block, Notes) and block.notes:
            yield "\n".join(
                f"- **{text(note.headline)}**{f' ({text(note.amount)})' if note.amount else ''}. "
                + "; ".join(
                    [text(" ".join(note.lines)), *([_code(note.command)] if note.command else [])]
                )
                for note in block.notes
            )
        elif isinstance(block, Table) and block.rows:
            out = io.StringIO()
            write_markdown(block.columns, block.values(), out)
            yield out.getvalue().rstrip()
        else:
            yield text(block.if_empty or "")
    for caveat in page.caveats:
        yield f"> {text(' '.join(caveat.split()))}"
