"""Read and write ONNX without loading its weights."""
