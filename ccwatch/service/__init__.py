"""Keeps ccwatch running: the daemon, its installation and its status."""
