"""Sizes past which input is refused. Each lies well above what real models reach."""

MAX_NODES = 1_000_000
MAX_NESTING = 30
"""Levels of control flow. Protobuf parses 100 levels of messages, and each scope takes three."""
MAX_FILE_BYTES = 2**31 - 1
"""The most that one protobuf message can hold; larger models keep their weights in external data."""
