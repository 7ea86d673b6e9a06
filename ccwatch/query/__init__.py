"""Saved queries, the filters that apply to all of them, and their results."""
