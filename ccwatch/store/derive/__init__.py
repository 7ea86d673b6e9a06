"""Computes the tables and columns that follow from the stored facts."""
