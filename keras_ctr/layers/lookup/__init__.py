"""The table of all fields' rows, and how each type of input is pooled."""
