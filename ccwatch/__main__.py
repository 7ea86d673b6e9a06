"""The entry point of the `ccwatch` command."""

import sys


def main() -> None:
    """Run the command line."""
    # Claude Code runs the status line often, and importing click would double its run time.
    if sys.argv[1:] == ["statusline"]:
        from ccwatch.frontends.statusline import main as run
    else:
        from ccwatch.cli import main as run
    run()


if __name__ == "__main__":
    main()
