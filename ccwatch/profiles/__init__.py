"""Profile windows: the one thing besides ingest that users write to the database."""
