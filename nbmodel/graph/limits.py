"""Sizes past which input is refused. Each lies well above what real models reach."""

from nbmodel.graph.errors import NbmodelError

MAX_NODES = 1_000_000
MAX_NESTING = 30
"""Levels of control flow. Protobuf parses 100 levels of messages, and each scope takes three."""
MAX_FILE_BYTES = 2**31 - 1
"""The most that one protobuf message can hold; larger models keep their weights in external data."""


def too_many_nodes() -> NbmodelError:
    return NbmodelError(f"The model has more than {MAX_NODES:,} nodes, the limit. Export only the part that you need.")


def nested_too_deep() -> NbmodelError:
    return NbmodelError(f"Control flow is nested more than {MAX_NESTING} deep, the limit. Flatten the model.")
