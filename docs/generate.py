"""Writes the reference pages from the code, and the output of the manual's examples.

With --check, it changes nothing, and fails with the differences if a page is out of date.
"""

import difflib
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import click
import examples

from ccwatch import History
from ccwatch.cli import cli
from ccwatch.db import glossary, reader
from ccwatch.render.formats import markdown_text

DOCS = Path(__file__).resolve().parent
NOTICE = "<!-- Written by docs/generate.py: change the code, then run `make docs`. -->"


def help_pages(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=96, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from help_pages(command.get_command(context, child), child, context)


def commands():
    yield "# Commands"
    yield (
        "Results go to standard output; progress and caveats go to standard error. "
        "The exit code is 0 when done, 1 on failure, 2 on wrong usage and 130 after Ctrl-C."
    )
    yield from help_pages(cli, "ccwatch")


def schema():
    with tempfile.TemporaryDirectory() as folder:
        history = History(folder, auto_ingest=False)
        history.refresh()
        with closing(reader.connect(history.home.database)) as db:
            relations = glossary.relations(db)
    yield "# Schema"
    yield (
        "Times are UTC text such as `2026-06-10T10:00:00.000Z`, and a column's name ends in its unit. "
        "The database needs SQLite 3.37 and no extension. Most views are also saved queries, with "
        "hyphens for underscores: `ccwatch query` lists them."
    )
    yield "## Start here"
    rows = [f"| [{name}](#{name}) | {row} |" for name, row in glossary.START_HERE.items()]
    yield "\n".join(["| table or view | one row is |", "|---|---|", *rows])
    yield "The [cookbook](cookbook.md) has queries to copy."
    others = []
    for relation in relations:
        if relation.name in glossary.START_HERE:
            yield describe(relation, in_full=True)
        elif not relation.is_internal:
            others.append(relation)
    yield "## Other views"
    yield from (describe(relation) for relation in others if relation.is_view)
    yield "## Other tables"
    yield from (describe(relation) for relation in others if not relation.is_view)
    yield "## Internal"
    yield "ccwatch uses these for its own bookkeeping. You should rarely need them."
    yield from (describe(relation) for relation in relations if relation.is_internal)


def describe(relation, in_full=False):
    """Format a relation's section. A view only lists its columns, unless `in_full` is set."""
    if relation.is_view and not in_full:
        columns = ", ".join(f"`{column.name}`" for column in relation.columns)
    else:
        rows = [["column", "type", "meaning"], ["---"] * 3]
        rows += [
            [f"`{name}`", kind, markdown_text(meaning) + (f" → [{to}](#{to})" if to else "")]
            for name, kind, meaning, to in relation.columns
        ]
        if relation.is_view:  # SQLite versions disagree on the types of a view's columns
            rows = [[name, meaning] for name, _, meaning in rows]
        columns = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"### {relation.name}\n\n{relation.meaning}\n\n{columns}"


def pages():
    """Yield the path and the right text of each page."""
    for page in (commands, schema):
        yield DOCS / f"{page.__name__}.md", "\n\n".join([NOTICE, *page()]) + "\n"
    with examples.prepared() as data:
        for path in [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]:
            text = path.read_text(encoding="utf-8")
            if not text.startswith(NOTICE):
                yield path, data.fill_in(text)


def main():
    differences = []
    for path, text in pages():
        old = path.read_text(encoding="utf-8")
        if "--check" in sys.argv:
            lines = old.splitlines(keepends=True), text.splitlines(keepends=True)
            differences += difflib.unified_diff(*lines, str(path), "generated", n=1)
        elif text != old:
            path.write_text(text, encoding="utf-8")
    if differences:
        sys.exit(f"{''.join(differences)}\nThe manual is out of date: run `make docs`")


if __name__ == "__main__":
    main()
