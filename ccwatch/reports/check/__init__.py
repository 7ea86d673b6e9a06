"""Limits on context for CI. None of this needs a database or a ccwatch home."""
