"""Writes the reference pages from the code. With --check, fails if they are out of date."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import click

from ccwatch import History
from ccwatch.cli import cli
from ccwatch.db import glossary, reader
from ccwatch.render.formats import markdown_text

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
        rows = [
            f"| `{name}` | {kind} | {markdown_text(meaning)}{f' → [{to}](#{to})' if to else ''} |"
            for name, kind, meaning, to in relation.columns
        ]
        columns = "\n".join(["| column | type | meaning |", "|---|---|---|", *rows])
    return f"### {relation.name}\n\n{relation.meaning}\n\n{columns}"


def main():
    for page in (commands, schema):
        path = Path(__file__).with_name(f"{page.__name__}.md")
        text = "\n\n".join([NOTICE, *page()]) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is out of date: run `make docs`")


if __name__ == "__main__":
    main()
