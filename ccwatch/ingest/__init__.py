"""Finds what is new on disk, has it parsed, and hands the facts to the store."""
