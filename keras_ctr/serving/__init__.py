"""Exports: a SavedModel and an ONNX file that take raw values, and an ONNX file that takes ids."""

from keras_ctr.serving.versions import publish

__all__ = ["publish"]
