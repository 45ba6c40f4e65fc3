"""Whether a new model may replace the old one."""
