"""Keeps the database current by itself, on the same path as `ccwatch ingest`."""
