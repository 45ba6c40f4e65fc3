"""Plumbing that knows nothing of clicks: atomic writes, memory, temporary folders and quiet logs."""
