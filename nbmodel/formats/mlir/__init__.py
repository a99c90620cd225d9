"""Read the text form of onnx-mlir's ONNX dialect."""
