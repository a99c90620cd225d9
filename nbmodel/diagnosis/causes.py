"""Where no repair proves a cause, follow the conflicting dimensions back to the nodes that made them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nbmodel.checks.declarations import CLAIMS, STALE, false_claims
from nbmodel.graph import Graph, Node, Problem, Value, per_graph
from nbmodel.graph.prose import names
from nbmodel.shapes import Dim, infer
from nbmodel.shapes.explain import Step
from nbmodel.shapes.sizes import working_sizes

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "QLinearConv", "ConvInteger", "MatMulInteger", "Gather")
_MAX_COMPARED = 200


@dataclass(frozen=True)
class Cause:
    culprits: Sequence[Node | Value] = ()
    text: str = ""
    shared_with: Sequence[Problem] = ()
    """The other problems that it causes."""


def trace(graph: Graph, problem: Problem, others: Sequence[Problem]) -> Cause:
    if problem.code == "cycle":
        return Cause(shared_with=[other for other in others if _lies_on(other, problem.details["members"])])
    if problem.code in ("dangling-input", "missing-output"):
        return _lost_together(problem, others)
    if problem.culprits or not _suspects(graph, problem):
        return Cause()
    return _from_dimensions(graph, problem, others)


def _lies_on(problem: Problem, cycle: frozenset[str]) -> bool:
    if problem.code in CLAIMS:
        maker = problem.details["claims"][0].value.producer
        return maker is not None and maker.id in cycle
    return problem.code in ("shape-mismatch", "type-mismatch") and problem.at.id in cycle


def _lost_together(problem: Problem, others: Sequence[Problem]) -> Cause:
    """One cut takes all the weights of a layer, or all the outputs of a head."""
    same = [other for other in others if (other.code, other.node) == (problem.code, problem.node)]
    culprits = [culprit for each in (problem, *same) for culprit in each.culprits]
    return Cause(culprits, " ".join(f"`{other.subject}` is gone too." for other in same[:3]), same)


def _from_dimensions(graph: Graph, problem: Problem, others: Sequence[Problem]) -> Cause:
    chains = {other: {_source(graph, step) for step in _suspects(graph, other)} for other in others[:_MAX_COMPARED]}
    votes = Counter(source for chain in chains.values() for source in chain)
    steps = sorted(_suspects(graph, problem), key=lambda s: (_doubts(graph, problem, s), -votes[_source(graph, s)]))
    first, root = steps[0], _source(graph, steps[0])
    is_width = _sets_a_width(graph, first)
    if is_width and problem.at.is_a(*_WEIGHTED) and _is_accepted(graph, first.key):
        return Cause(text="Other nodes take that width, so its own weights are the odd ones.")
    same = [other for other, chain in chains.items() if root in chain]
    same += [other for other in others if other.code in CLAIMS and _follows_from(graph, other, first)]
    same += [other for other in chains if _takes_its_target_from(graph, other, first)]
    text = f"It goes back to this: {first.text}"
    if is_width:
        rivals = [_source(graph, s) for s in steps[1:] if _doubts(graph, problem, s) == _doubts(graph, problem, first)]
        if nodes := [rival for rival in dict.fromkeys(rivals) if isinstance(rival, Node) and rival is not root]:
            text += f" The file does not rule out {names(graph, nodes)}."
    elif problem.details.get("kind") not in ("channels", "group") and (sizes := working_sizes(graph)).nearest():
        text += "".join(f" For `{rule.input}`, {rule}." for rule in sizes.rules if not rule.is_met)
    return Cause([*(_source(graph, step) for step in steps), problem.at], text, same)


def _takes_its_target_from(graph: Graph, problem: Problem, step: Step) -> bool:
    """Whether a Reshape fails on a target that holds the size which `step` made."""
    target = graph.index.input(problem.at, 1) if problem.details.get("kind") == "reshape" else ""
    holds_it = bool(target) and _size(graph, step.key, step.axis) in (infer(graph)[target].value or ())
    return holds_it and _source(graph, step) in graph.index.upstream([target])


def _follows_from(graph: Graph, claims: Problem, step: Step) -> bool:
    """Whether the first of some false claims is about a size that `step` made."""
    claim = claims.details["claims"][0]
    value = claim.value
    if claims.code == STALE and value.key == step.key:
        return True
    said, truth = claim.shape or (), infer(graph)[value.key].shape or ()
    wrong = [axis for axis, (a, b) in enumerate(zip(said, truth, strict=False)) if a is not None and a != b]
    return any(step in infer(graph).explain(value.key, axis).steps for axis in wrong)


def _source(graph: Graph, step: Step) -> Node | Value:
    return graph.index.nodes[step.node] if step.node else graph.index.values[step.key]


def _suspects(graph: Graph, problem: Problem) -> list[Step]:
    """The steps that made one side of the conflict and not the other; those of the smaller side first."""
    if (_suspects, problem) not in graph.derived:
        computed = [dim for dim in problem.dims if graph.tensor(dim[0]) is None]
        if problem.details.get("kind") == "reshape" and (made := next(iter(graph.index.outputs[problem.at.id]), "")):
            kept = infer(graph)[made].shape or ()
            computed = [(key, axis) for key, axis in computed if _dim(graph, key, axis) not in kept]
        computed.sort(key=lambda dim: _size(graph, *dim) or 0)
        sides = [(key, infer(graph).explain(key, axis).steps) for key, axis in computed]
        has_two_sides = len({key for key, _ in sides}) > 1
        shared = set.intersection(*(set(steps) for _, steps in sides)) if has_two_sides else set()
        own = dict.fromkeys(step for _, steps in sides for step in _by_rarity(graph, steps) if step not in shared)
        graph.derived[_suspects, problem] = [step for step in own if graph.tensor(step.key) is None]
    return graph.derived[_suspects, problem]


def _by_rarity(graph: Graph, steps: Sequence[Step]) -> list[Step]:
    """Networks repeat their widths and like them round, so one that was cut tends to stand out."""
    widths = _widths(graph)

    def commonness(step: Step) -> tuple[int, int]:
        width = (_size(graph, step.key, step.axis) or 0) if _sets_a_width(graph, step) else 0
        return widths[width], math.gcd(width, 8) if width else 0

    return sorted(steps, key=commonness)


@per_graph
def _widths(graph: Graph) -> Counter[int | None]:
    shapes, index = infer(graph), graph.index
    made = [
        (node, key) for node in index.nodes.values() if node.is_a(*_WEIGHTED) for key in index.outputs[node.id] if key
    ]
    axes = [(key, 1 if "Conv" in node.op else len(shapes[key].shape or [0]) - 1) for node, key in made]
    return Counter(_size(graph, key, axis) for key, axis in axes)


def _doubts(graph: Graph, problem: Problem, step: Step) -> tuple[object, ...]:
    """What speaks against `step` as the cause, the weightiest first."""
    is_width = _sets_a_width(graph, step) and _another_width_fits(graph, problem)
    drops = not is_width and _drops_a_remainder(graph, step)
    return (
        step.key not in _contradicted(graph),
        not (is_width or drops),
        not is_width,
        is_width and _is_accepted(graph, step.key),
        graph.index.position[step.node] if step.node and drops else 0,
    )


@per_graph
def _contradicted(graph: Graph) -> set[str]:
    return {claim.value.key for claim, _ in false_claims(graph)}


def _dim(graph: Graph, key: str, axis: int | None) -> Dim | None:
    shape = infer(graph)[key].shape or ()
    return shape[axis] if axis is not None and axis < len(shape) else None


def _size(graph: Graph, key: str, axis: int | None) -> int | None:
    return size if isinstance(size := _dim(graph, key, axis), int) else None


def _sets_a_width(graph: Graph, step: Step) -> bool:
    """Whether the size comes from weights: a number of filters or of features."""
    node = graph.index.nodes.get(step.node or "")
    return node is not None and node.is_a(*_WEIGHTED) and ("Conv" not in node.op or step.axis == 1)


def _another_width_fits(graph: Graph, problem: Problem) -> bool:
    """False where a flattened map misses the weights of a matrix product however many channels it has."""
    nodes = [graph.index.nodes[step.node] for step in _suspects(graph, problem) if step.node]
    flattening = next((node for node in reversed(nodes) if node.is_a("Flatten", "Reshape")), None)
    if problem.details.get("kind") != "matmul" or flattening is None:
        return True
    key = graph.index.input(flattening, 0)
    area = math.prod(_size(graph, key, axis) or 1 for axis in range(2, len(infer(graph)[key].shape or ())))
    return (_size(graph, *problem.dims[-1]) or 0) % area == 0


def _drops_a_remainder(graph: Graph, step: Step) -> bool:
    node = graph.index.nodes.get(step.node or "")
    if node is None or not node.input(0) or step.axis is None or node.op == "ConvTranspose":
        return False
    strides, size = node.attrs.get("strides"), _size(graph, graph.index.input(node, 0), step.axis)
    stride = strides[step.axis - 2] if isinstance(strides, tuple) and 0 <= step.axis - 2 < len(strides) else None
    return bool(size and isinstance(stride, int) and stride and size % stride)


def _is_accepted(graph: Graph, key: str) -> bool:
    """Whether the width of `key` reaches a node with weights that is content with it."""
    index, shapes = graph.index, infer(graph)
    failing = {problem.node for problem in shapes.problems}
    todo, seen = [key], {key}
    while todo:
        read = todo.pop()
        for node in index.readers(read):
            if node in failing or None in (shapes[read].shape or [None]):
                continue
            if node.is_a(*_WEIGHTED):
                if graph.tensor(index.input(node, 1)) is not None:
                    return True
            elif not node.is_a("Shape", "Size", "Slice", "Split", "Reshape") and not node.op.startswith("Reduce"):
                todo += (fresh := set(filter(None, index.outputs[node.id])) - seen)
                seen |= fresh
    return False
