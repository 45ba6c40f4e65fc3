"""ONNX files. The modules that need the extra `onnx` are imported on first use."""
