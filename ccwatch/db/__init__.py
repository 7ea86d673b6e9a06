"""Connections, locks, migrations and descriptions of the schema."""
