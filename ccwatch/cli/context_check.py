"""`context check` and `context lock`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ccwatch.cli import output
from ccwatch.cli.options import format_option
from ccwatch.config import Home
from ccwatch.errors import UsageError
from ccwatch.render.cells import count_of, escape_control

if TYPE_CHECKING:
    from ccwatch.reports.check.verdict import Verdict

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("paths", nargs=-1, type=_PATH, metavar="[PATH]...")
@click.option("--budget", type=_PATH, metavar="FILE", help="Limits, in TOML.")
@click.option("--lock", type=_PATH, metavar="FILE", help="As `context lock` writes it.")
@click.option(
    "--max-regression",
    type=click.IntRange(0),
    default=0,
    metavar="TOKENS",
    help="How far the floor may be above the lock's. Default: 0.",
)
@click.option("--allow-new-tools", is_flag=True, help="Accept tools that the lock does not list.")
@click.option("--quiet", is_flag=True, help="Show only the verdict and what is exceeded.")
@format_option(["table", "markdown", "json", "github"])
def check(
    paths: tuple[Path, ...],
    budget: Path | None,
    lock: Path | None,
    max_regression: int,
    allow_new_tools: bool,
    quiet: bool,
    format: str,
) -> None:
    """Check instruction files, requests or transcripts against limits, in CI.

    A PATH is a repository (default: this folder), a request in JSON or a transcript. Exits with 1
    if a limit is exceeded, and with 2 if the budget is wrong. A budget looks like this:

    \b
    startup = 3000
    [limits]
    "**/CLAUDE.md" = 2000
    """
    from ccwatch.reports.check.page import headline, layout
    from ccwatch.reports.check.verdict import check

    if not (budget or lock):
        raise UsageError("give --budget, --lock or both")
    verdict = check(
        Home.find(),
        paths,
        budget,
        lock,
        max_regression=max_regression,
        allow_new_tools=allow_new_tools,
    )
    if format == "github":
        _report_to_github(verdict)
    elif quiet and format == "table":
        lines = [headline(verdict), *(f"  {breach.message}" for breach in verdict.over)]
        click.echo("\n".join(map(escape_control, lines)))
    else:
        output.show_report(verdict, layout, format, None)
    if not verdict.ok:
        sys.exit(1)


def _report_to_github(verdict: "Verdict") -> None:
    from ccwatch.render.text import markdown
    from ccwatch.reports.check.page import annotations, headline, layout

    for line in annotations(verdict, os.environ.get("GITHUB_WORKSPACE") or "."):
        click.echo(line)
    summary = "\n\n".join(markdown(layout(verdict)))
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as file:
            file.write(f"{summary}\n\n")
        click.echo(headline(verdict))
    else:
        click.echo(summary)


@click.command()
@click.argument("path", required=False, type=_PATH)
@click.option("--from", "source", type=_PATH, metavar="PATH", help="The same as PATH.")
@click.option(
    "-o",
    "--output",
    "lock_file",
    type=_PATH,
    default="context.lock",
    metavar="FILE",
    help="Default: context.lock.",
)
def lock(path: Path | None, source: Path | None, lock_file: Path) -> None:
    """Record what every session or request starts with, for `check --lock`.

    For a repository (default: this folder) that is the instruction files loaded at start-up. For a
    request or a transcript it is the system prompt and the tools.
    """
    from ccwatch.reports.check import floor
    from ccwatch.reports.check.verdict import floor_of

    if path and source:
        raise UsageError("give either PATH or --from")
    found = floor_of(Home.find(), path or source or Path())
    floor.write(found, lock_file)
    parts = count_of(len(found.components), "component")
    click.echo(
        escape_control(f"Wrote {lock_file}: about {found.static_input_tokens:,} tokens in {parts}.")
    )
