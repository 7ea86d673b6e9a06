"""The command line. Each command is a module of its own, imported only when it is run."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from ccwatch.errors import CcwatchError, UsageError

SECTIONS = {
    "Every day": ["report", "why", "show", "query", "cost", "browse", "top"],
    "Get started": ["demo", "install", "status"],
    "Go deeper": ["context", "profile", "request", "sql"],
    "Keep watch": ["budget", "alerts", "statusline", "mcp"],
    "Maintain": ["ingest", "daemon", "prices", "db", "completion", "uninstall"],
}
_CCUSAGE_COMMANDS = {
    "daily": "cost --by day",
    "weekly": "cost --by week",
    "monthly": "cost --by month",
    "session": "query cost-by-session",
    "blocks": "query limits",
}
# These commands report the problems themselves, must change nothing, or run unattended.
_WITHOUT_WARNINGS = ("status", "statusline", "install", "uninstall", "daemon", "demo", "completion")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"ccwatch.cli.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in _CCUSAGE_COMMANDS and not ctx.resilient_parsing:
            ours = _CCUSAGE_COMMANDS[args[0]]
            click.echo(f"In ccwatch, this is: ccwatch {ours}", err=True)
            args = [*ours.split(), *("--format=json" if a == "--json" else a for a in args[1:])]
        if args[0] in (ctx.obj or ()):
            raise UsageError(f"`{args[0]}` makes no sense on sample data; leave out `demo`")
        if not ctx.resilient_parsing and args[0] not in self.list_commands(ctx):
            from ccwatch.api import History
            from ccwatch.errors import did_you_mean

            queries = [query.name for query in History().queries()]
            # An exact query name beats a similar command.
            hint = "" if args[0] in queries else did_you_mean(args[0], self.list_commands(ctx))
            hint = hint or did_you_mean(args[0], queries).replace("mean ", "mean query ", 1)
            raise UsageError(f"no command {args[0]!r}.{hint or ' See: ccwatch --help'}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for section, names in SECTIONS.items():
            commands = [(name, self.get_command(ctx, name)) for name in names]
            with formatter.section(section):
                formatter.write_dl(
                    [(name.ljust(width), c.get_short_help_str(80)) for name, c in commands if c]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            raise  # click ends quietly, as a command in a pipeline should
        except KeyboardInterrupt:
            raise _failure("interrupted; nothing that was stored is lost", 130) from None
        except CcwatchError as error:
            raise _failure(str(error), 2 if isinstance(error, UsageError) else 1) from error
        except UnicodeEncodeError as error:
            raise _failure(f"{error.object[:80]!a} is not valid text", 2) from error
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise _failure(f"{where}{error.strerror or error}", 1) from error
        return result


def _failure(message: str, exit_code: int) -> click.ClickException:
    from ccwatch.render.cells import escape_control

    failure = click.ClickException(escape_control(message))
    failure.exit_code = exit_code  # type: ignore[misc]
    return failure


def _warn() -> None:
    """After a command, warn if collection has stopped, and repair an outdated installation."""
    from ccwatch.config import INSTALL_RECORD, Home
    from ccwatch.ingest import failures
    from ccwatch.service.status import collection

    if not isinstance(sys.exception(), SystemExit | None):
        return  # the error is what matters, and is often the same one
    home = Home.find()
    notes = [f"Collection has stopped: {why}. {fix}" for why, fix in collection.stop_reasons(home)]
    if mistakes := failures.read(home, failures.CONFIG):
        notes += [f"Ignored until it is fixed: {line}" for line in mistakes.splitlines()]
    if os.path.exists(home.path / INSTALL_RECORD):
        from ccwatch.service.install.settings import repair

        notes += repair(home)
    if notes:
        from ccwatch.cli import output

        with suppress(OSError):
            output.notes(notes)


@click.group(
    "ccwatch",
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--no-ingest", is_flag=True, help="Answer from the database as it is.")
@click.option(
    "--tz", metavar="ZONE", help="The time zone for days and times, such as Europe/Berlin."
)
@click.version_option(package_name="ccwatch")
@click.pass_context
def cli(ctx: click.Context, no_ingest: bool, tz: str | None) -> None:
    """See where your time and money go in Claude Code.

    With no command, shows today and this week at a glance.
    """
    if ctx.invoked_subcommand not in _WITHOUT_WARNINGS:
        ctx.call_on_close(_warn)
    if ctx.invoked_subcommand is None:
        from ccwatch.cli.glance import show

        show(no_ingest, tz)


def main() -> None:
    """Prepare the standard streams and run the command line."""
    gc.set_threshold(200_000)  # collect rarely: rows are many and contain no cycles
    # Python sets a stream that the shell closed to None.
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        if sys.argv[1:] != ["daemon"]:
            sys.exit("Error: standard output is closed. To discard the output, use >/dev/null")
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if sys.platform == "win32":  # where a pipe would get the old code page, and CSV two returns
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(encoding="utf-8", newline=None if stream is sys.stdin else "\n")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="ccwatch", windows_expand_args=False)  # or a * in SQL would name files
    finally:
        with suppress(OSError):  # reported already; Python would do so again as it exits
            sys.stdout.close()
        gc.freeze()  # spares Python a last search for cycles as it exits
