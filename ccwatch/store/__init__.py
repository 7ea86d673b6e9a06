"""Writes the history: merges facts in, then refreshes everything that derives from them."""
