"""Lays each report out as a page, which render/ turns into terminal text, Markdown or HTML."""
