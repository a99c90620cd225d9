"""Give pools back the last row and column that rounding down took from them, or the pads that they lost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from nbmodel.checks.declarations import CLAIMS, STALE, claims
from nbmodel.checks.windows import POOLS
from nbmodel.graph import Change, Graph, Node, Problem, edited
from nbmodel.graph.prose import count, mention, names
from nbmodel.repairs.pool_pads.rewrites import (
    explicit_window,
    gains,
    has_ceil_mode,
    input_sizes,
    pad_both_sides,
    pad_end,
    round_up,
)
from nbmodel.repairs.pool_pads.search import Search
from nbmodel.repairs.registry import Edit, Effect, repair
from nbmodel.shapes import infer
from nbmodel.shapes.declare import unsized

_UPSAMPLERS = ("Resize", "Upsample", "ConvTranspose", "DepthToSpace")


@repair("pool-pads", answers={"shape-mismatch"}, effect=Effect.RESTORES)
def pool_sizes(graph: Graph, problem: Problem) -> Iterator[Edit]:
    if problem.details.get("kind") in ("channels", "group", "rank") or _size_is_to_blame(graph, problem):
        return
    pools = _pools(graph)
    for propose in (_rounding_up, _rounding_down, _padding):
        if edits := list(propose(graph, problem, pools)):
            yield from edits
            return


@repair("pool-pads", answers=CLAIMS, effect=Effect.RESTORES)
def stored_sizes(graph: Graph, problem: Problem) -> Iterator[Edit]:
    """Shapes that were stored while the pools still rounded up are right, and the pools are wrong."""
    above = set(graph.index.upstream([problem.details["claims"][0].value.key]))
    floors = [pool for pool in _pools(graph) if _is_strided(pool) and not pool.attrs.get("ceil_mode")]
    suspects = [pool for pool in floors if pool in above and not _is_centred(pool)]
    for pools in (_stored_as_rounding_up(graph, floors), suspects):
        for edit in _ways_to_round_up(graph, pools):
            # One declared output is as easily wrong as a pool is.
            yield replace(edit, rank=edit.rank - 2, decided=problem.code == STALE and edit.effect != Effect.CHANGES)


@repair("pool-pads", answers={"ceil-mode"}, effect=Effect.EXACT)
def ceil_mode_as_pads(graph: Graph, problem: Problem) -> Iterator[Edit]:
    pools = [node for node in problem.culprits if isinstance(node, Node)]
    # With SAME padding the rounding makes no difference.
    changes = [pad_end(graph, pool) if explicit_window(pool) else _rounding(pool, None) for pool in pools]
    yield Edit(f"Write the rounding of {names(graph, pools)} as pads", changes, variant="pad-end")


def _pools(graph: Graph) -> list[Node]:
    """The well-formed pools, in running order."""
    pools = [node for node in graph.index.nodes.values() if node.is_a(*POOLS) and explicit_window(node)]
    return sorted((pool for pool in pools if pool.input(0) and pool.outputs), key=lambda p: graph.index.position[p.id])


def _size_is_to_blame(graph: Graph, problem: Problem) -> bool:
    """A map that is scaled up again meets its skip only at some sizes. Other rounding merely picks other sizes."""
    above = graph.index.upstream(key for key, _ in problem.dims)
    pools = [node for node in above if node.is_a(*POOLS) and explicit_window(node)]
    return any(node.is_a(*_UPSAMPLERS) for node in above) and any(None in input_sizes(unsized(graph), p) for p in pools)


def _rounding(pool: Node, mode: int | None) -> Change:
    return lambda draft: draft.set_attrs(pool, ceil_mode=mode)


def _is_strided(pool: Node) -> bool:
    return any(stride > 1 for stride in pool.attrs.get("strides") or ())


def _is_centred(pool: Node) -> bool:
    """A window padded by half its size already halves a map upwards, and comes from a framework that rounds down."""
    kernel = pool.attrs["kernel_shape"]
    return min(kernel) > 2 and pool.attrs.get("pads") == tuple((size - 1) // 2 for size in kernel) * 2


def _stored_as_rounding_up(graph: Graph, pools: list[Node]) -> list[Node]:
    """The pools that round down, although the shapes which the file stores around them were rounded up."""
    stored = {claim.value.key: claim.shape for claim in claims(graph) if claim.shape}

    def was_rounded_up(pool: Node) -> bool:
        floor, read = explicit_window(pool), graph.index.input(pool, 0)
        assert floor is not None
        before, after = stored.get(read) or infer(graph)[read].shape, stored.get(graph.index.outputs[pool.id][0])
        sizes = zip(range(len(floor.kernel)), (before or ())[2:], (after or ())[2:], strict=False)
        return any(floor.size(axis, n) != size == replace(floor, ceil=True).size(axis, n) for axis, n, size in sizes)

    return [pool for pool in pools if was_rounded_up(pool)]


def _rounding_up(graph: Graph, problem: Problem, pools: list[Node]) -> Iterator[Edit]:
    # A pool that is too large for its input shows what the others have lost.
    strided = [pool for pool in pools if _is_strided(pool) and pool != problem.node]
    floors = [pool for pool in strided if not pool.attrs.get("ceil_mode")]
    conventions = [_stored_as_rounding_up(graph, floors)]
    # One convention for the whole model outranks a local patch, unless other pools show that it was not lost.
    if floors == strided:
        silent = [pool for pool in floors if "ceil_mode" not in pool.attrs]
        conventions += [[pool for pool in some if not _is_centred(pool)] for some in (silent, floors)] + [floors]
    floors.sort(key=_is_centred)
    search = Search(graph, problem, floors, lambda pool: _rounding(pool, 1))
    edits = list(_ways_to_round_up(graph, search.best(conventions)))
    rivals = islice(_ways_to_round_up(graph, search.rival), 1)
    others = [rival for rival in rivals if edits and rival.culprits != edits[0].culprits]
    doubt = f" So they do with {names(graph, search.rival)} alone." if others else ""
    yield from (replace(edit, cause=edit.cause + doubt) for edit in edits)
    yield from (replace(edit, variant="other-pools", decided=False) for edit in others)


def _ways_to_round_up(graph: Graph, chosen: Sequence[Node]) -> Iterator[Edit]:
    if not chosen:
        return
    rounded, pools = edited(graph, [_rounding(pool, 1) for pool in chosen]), [p for p in _pools(graph) if p in chosen]
    # A pool that gains nothing at this size may gain at another.
    free = [pool for pool in pools if None in input_sizes(unsized(rounded), pool)]
    culprits = [pool for pool in pools if any(gains(rounded, pool)) or None in input_sizes(rounded, pool)]
    if not culprits:
        return
    needed = [pool for pool in pools if pool in culprits or pool in free]
    which, cause = names(graph, needed), _cause(rounded, culprits, "down", "up")
    if all(has_ceil_mode(graph, pool) for pool in needed):
        yield Edit(f"Round up in {which}", [round_up(rounded, p) for p in needed], culprits, cause, variant="round-up")
    ends = [pad_end(rounded, pool) for pool in needed]
    yield Edit(f"Pad the end of {which}", ends, culprits, cause, variant="pad-end", rank=1)
    if gaining := [pool for pool in culprits if any(gains(rounded, pool))]:
        both = [pad_both_sides(pool, [*map(int, gains(rounded, pool))]) for pool in gaining]
        title = f"Pad both sides of {names(graph, gaining)} by 1, which shifts their windows"
        yield Edit(title, both, culprits, cause, Effect.CHANGES, "pad-both", rank=2)


def _rounding_down(graph: Graph, problem: Problem, pools: list[Node]) -> Iterator[Edit]:
    ceils = [pool for pool in pools if _is_strided(pool) and pool.attrs.get("ceil_mode")]
    chosen = Search(graph, problem, ceils, lambda pool: _rounding(pool, None)).best()
    if culprits := [pool for pool in pools if pool in chosen]:
        changes = [_rounding(pool, None) for pool in culprits]
        cause = _cause(graph, culprits, "up", "down")
        yield Edit(f"Round down in {names(graph, culprits)}", changes, culprits, cause, variant="round-down")


def _padding(graph: Graph, problem: Problem, pools: list[Node]) -> Iterator[Edit]:
    def same(pool: Node) -> Change:
        return pad_both_sides(pool, [(size - 1) // 2 for size in pool.attrs["kernel_shape"]])

    bare = [pool for pool in pools if not any(pool.attrs.get("pads") or ()) and max(pool.attrs["kernel_shape"]) > 2]
    # A pool that is too large for its input is meant to cover all of it, not to slide over padding.
    chosen = Search(graph, problem, [pool for pool in bare if pool != problem.node], same).best()
    if culprits := [pool for pool in pools if pool in chosen]:
        cause = f"It starts at {mention(graph, culprits[0])}, which has no pads: {_arithmetic(graph, culprits[0], 0)}."
        effect = Effect.CHANGES if any(map(_is_strided, culprits)) else Effect.RESTORES
        title = f"Pad both sides of {names(graph, culprits)} by half a window"
        # Without sizes, nothing shows that these pads give what the rest of the model was trained on.
        is_sized = all(None not in input_sizes(graph, pool) for pool in culprits)
        changes, decided = [same(pool) for pool in culprits], is_sized or effect == Effect.RESTORES
        yield Edit(title, changes, culprits, cause, effect, "pad-both", decided=decided)


def _arithmetic(graph: Graph, pool: Node, axis: int) -> str:
    window, size = explicit_window(pool), input_sizes(graph, pool)[axis]
    return f"{window.arithmetic(axis, size)} = {window.size(axis, size)}" if window and size else "it shrinks the map"


def _cause(graph: Graph, culprits: Sequence[Node], does: str, should: str) -> str:
    first, window = culprits[0], explicit_window(culprits[0])
    axis = next((axis for axis, gain in enumerate(gains(graph, first)) if gain), 0)
    size = input_sizes(graph, first)[axis]
    how = f"rounds {does}"
    if window and size:
        how = f"rounds {size} {does} to {window.size(axis, size)}: {window.arithmetic(axis, size)}"
    others = f"and {count(len(culprits) - 1, 'more pool')} round" if culprits[1:] else "rounds"
    return f"It starts at {mention(graph, first)}, which {how}. If it {others} {should}, the shapes agree."
