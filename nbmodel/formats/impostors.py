"""Recognise the files that people take for a model."""

from __future__ import annotations

_TO_ONNX = "Export the model to ONNX first"
_PYTORCH = f"is a PyTorch checkpoint: weights and Python code, not a graph. {_TO_ONNX}, with torch.onnx.export."
_BY_START = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model itself. Run `git lfs pull`, or download the file.",
    b"PK\x03\x04": "is a zip archive. Unpack it and open the model inside.",
    b"\x1f\x8b": "is compressed with gzip. Unpack it and open the model inside.",
    b"\x89HDF": f"is an HDF5 file, such as Keras writes. {_TO_ONNX}, with tf2onnx.",
    b"\x93NUMPY": "is a NumPy array, not a model. Pass the model first, and arrays as inputs.",
    b"GGUF": f"is a GGUF file, which holds weights but no graph. {_TO_ONNX}.",
    b"\x89PNG": "is an image, not a model. Pass the model first, and images as inputs.",
    b"\xff\xd8\xff": "is an image, not a model. Pass the model first, and images as inputs.",
}
_BY_IDENTIFIER = {
    b"TFL3": f"is a TensorFlow Lite model. {_TO_ONNX}, with tf2onnx.",
    b"ORTM": "is in onnxruntime's own .ort format. Open the ONNX file that it was made from.",
}


def identify(head: bytes) -> str | None:
    """What a file that starts with `head` is instead of a model, and what to do: a sentence without its subject."""
    text = head.decode("utf-8-sig", errors="replace").strip().lower()
    if not text:
        return "is empty. Copy, download or export the model again."
    if head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05") or (head[:2] == b"PK" and b"data.pkl" in head):
        return _PYTORCH
    if text.startswith("<") and any(tag in text for tag in ("<html", "<!doctype", "<head", "<?xml", "<body")):
        return "is a web page (HTML), not a model. Download the file from its direct (raw) link."
    if head[8:10] == b'{"' and b'"dtype"' in head:
        return f"is a safetensors file, which holds weights but no graph. {_TO_ONNX}."
    by_start = (what for start, what in _BY_START.items() if head.startswith(start))
    return next(by_start, _BY_IDENTIFIER.get(head[4:8]))
