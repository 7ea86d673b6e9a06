"""Finds what is running and what is wrong, for `ccwatch status`."""
