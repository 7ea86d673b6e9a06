"""A command group with a default command."""

from typing import Any

import click

from ccwatch.errors import did_you_mean


class DefaultingGroup(click.Group):
    """A group that runs its `default` command when none is named."""

    def __init__(self, *args: Any, default: str, **options: Any) -> None:
        super().__init__(*args, **options)
        self._default = default
        self.epilog = (
            f"With no command, runs `{default}`. For its options: ccwatch {self.name} {default} -h"
        )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Insert the default command unless the first argument is a command."""
        names = self.list_commands(ctx)
        first = args[0] if args else ""
        # A mistyped command is left for click to report.
        is_command = first in (*names, *ctx.help_option_names) or (
            first.isalpha() and did_you_mean(first, names, 0.75)
        )
        is_default = not (is_command or ctx.resilient_parsing)
        return super().parse_args(ctx, [self._default, *args] if is_default else args)
