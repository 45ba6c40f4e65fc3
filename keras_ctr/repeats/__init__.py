"""Rows that are no independent draws: copies, counted rows, and rows that a model has already taken in."""
