"""Puts the hooks into Claude Code's settings and the daemon into a user service, and takes them out."""
