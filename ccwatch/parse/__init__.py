"""Turns bytes into facts. Only this package knows Claude Code's formats, and it does no I/O."""
