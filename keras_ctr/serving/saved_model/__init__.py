"""SavedModels that take raw values. The modules that need TensorFlow are imported on first use."""
