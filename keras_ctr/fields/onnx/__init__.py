"""What the kinds build their part of an ONNX file from. It is plain data, so it needs no `onnx` installed."""
