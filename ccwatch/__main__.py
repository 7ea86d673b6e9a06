"""The entry point of the `ccwatch` command."""

import sys


def main() -> None:
    """Run the command line."""
    # Claude Code runs the status line and the hook often, and click would double their run time.
    if sys.argv[1:] == ["statusline"]:
        from ccwatch.frontends.statusline import main as run
    elif sys.argv[1:2] == ["hook"]:
        from ccwatch.service.hook import main as run
    else:
        from ccwatch.cli import main as run
    run()


if __name__ == "__main__":
    main()
