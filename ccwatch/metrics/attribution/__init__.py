"""Divides a prompt's tokens and dollars among its sources. This package does no I/O."""
