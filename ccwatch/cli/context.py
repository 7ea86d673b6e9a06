import click


@click.group("context")
def command() -> None:
    """Show what fills the context window, and what each source costs."""
