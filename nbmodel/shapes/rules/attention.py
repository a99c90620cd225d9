"""Attention with a cache, whose length the libraries get wrong or leave open."""

from __future__ import annotations

from nbmodel.shapes.bounds import maximum, product, total
from nbmodel.shapes.call import MICROSOFT, Call, as_size, rule
from nbmodel.shapes.formula import Dim
from nbmodel.shapes.tensor import Shape, Tensor, shaped


def _by_head(call: Call, at: int, heads: str) -> Shape:
    """An input as batch, heads, steps and size of a head. `heads` names the attribute that counts them."""
    if len(call.shape(at)) == 4:
        return call.shape(at)
    batch, steps, width = call.shape(at, 3)
    return batch, call.attrs[heads], steps, width and width // call.attrs[heads]


def _outputs(call: Call, query: Shape, key: Shape, value: Shape, length: Dim | None) -> list[Tensor]:
    batch, heads, steps, _ = query
    is_flat = len(call.shape(0)) == 3
    result = (batch, steps, product([heads, value[3]])) if is_flat else (batch, heads, steps, value[3])
    caches = [shaped((*shape[:2], length, shape[3])) for shape in (key, value)]
    return [shaped(result), *caches, shaped((batch, heads, steps, length))]


@rule("Attention")
def attention(call: Call) -> list[Tensor]:
    key, value = (_by_head(call, at, "kv_num_heads") for at in (1, 2))
    length = total([key[2], call.dim((4, 2)) if call.has(4) else 0])
    return _outputs(call, _by_head(call, 0, "q_num_heads"), key, value, length)


@rule("MultiHeadAttention", MICROSOFT)
def multi_head(call: Call) -> list[Tensor]:
    if not call.has(2):
        # Keys and values come packed, with heads as wide as the query's.
        batch, steps, *width = call.shape(0)
        return [shaped((batch, steps, product([width[0], width[-1]]) if len(width) > 1 else width[0]))]
    query, key, value = (_by_head(call, at, "num_heads") for at in range(3))
    past = call.dim((6, 2)) if call.has(6) else 0
    is_buffer = call.has(8)
    return _outputs(call, query, key, value, past if is_buffer else total([past, key[2]]))


@rule("GroupQueryAttention", MICROSOFT)
def grouped_query(call: Call) -> list[Tensor]:
    batch, steps, width = call.shape(0, 3)
    heads, shared = call.attrs["num_heads"], call.attrs["kv_num_heads"]
    size = width and width // (heads if call.has(1) else heads + 2 * shared)
    past, wanted = call.dim((3, 2)) if call.has(3) else 0, as_size(call.scalar(6))
    # A cache that is longer than it need be is a buffer, which keeps its length.
    length = None if past is None or wanted is None else maximum(past, wanted)
    cache = shaped((batch, shared, length, call.dim((3, 3)) or size), call[3].elem_type)
    return [shaped((batch, steps, product([heads, size]))), cache, cache]
