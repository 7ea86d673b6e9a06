"""The daemon, which keeps the database current with the same code as `ccwatch ingest`."""
