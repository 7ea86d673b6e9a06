"""Bytes to facts. Only this package knows what Claude Code writes; it touches no file or database."""
