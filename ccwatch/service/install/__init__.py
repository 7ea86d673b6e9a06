"""Installs and removes the hooks in Claude Code's settings and the daemon's user service."""
