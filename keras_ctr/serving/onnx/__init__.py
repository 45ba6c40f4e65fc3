"""ONNX files. Only `network.py` and `raw.py` need the extra `onnx`, and they are imported on first use."""

from keras_ctr.serving.onnx.files import export, require_replaceable

__all__ = ["export", "require_replaceable"]
