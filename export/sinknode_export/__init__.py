"""Training, ONNX export and evaluation. A gateway needs none of it."""
