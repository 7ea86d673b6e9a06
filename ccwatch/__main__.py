import sys


def main() -> None:
    # Claude Code runs the status line again and again, and click's import alone would double its time.
    if sys.argv[1:] == ["statusline"]:
        from ccwatch.frontends.statusline import main as run
    else:
        from ccwatch.cli import main as run
    run()


if __name__ == "__main__":
    main()
