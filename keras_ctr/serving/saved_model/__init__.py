"""SavedModels that take raw values."""

from keras_ctr.serving.saved_model.files import export, require_replaceable, write_json

__all__ = ["export", "require_replaceable", "write_json"]
