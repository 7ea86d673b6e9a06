"""Tells the user about spend, limits, waits and failures as they happen."""
