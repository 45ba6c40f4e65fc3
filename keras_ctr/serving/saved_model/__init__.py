"""SavedModels that take raw values."""
