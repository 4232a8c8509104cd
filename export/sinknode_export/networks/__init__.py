"""The three networks in torch, and their export to ONNX."""
