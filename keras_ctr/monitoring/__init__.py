"""The profile that a model keeps of its training rows, and how far new rows have drifted from it."""
