"""`ccwatch completion`: print the shell completion script."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, queries and filters.

    \b
    eval "$(ccwatch completion bash)"    # in ~/.bashrc; likewise zsh
    ccwatch completion fish > ~/.config/fish/completions/ccwatch.fish
    """
    completion = get_completion_class(shell)
    assert completion is not None
    click.echo(completion(ctx.find_root().command, {}, "ccwatch", "_CCWATCH_COMPLETE").source())
