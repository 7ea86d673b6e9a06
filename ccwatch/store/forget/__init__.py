"""Deletes forgotten work, and keeps forgotten and excluded work out."""
