"""Checkpoints, downloads, and running networks in ONNX Runtime and NumPy."""
