"""Connections, locks and the schema's upkeep."""
