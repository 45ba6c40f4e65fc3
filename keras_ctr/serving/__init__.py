"""Exports: a SavedModel that takes raw values, and an ONNX model that takes ids."""

from keras_ctr.serving.versions import publish

__all__ = ["publish"]
