"""Where no repair proves a cause, follow the conflicting dimensions back to the nodes that made them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from nbmodel.checks.declarations import STALE, false_claims
from nbmodel.graph import Graph, Node, Problem, Value
from nbmodel.shapes import infer
from nbmodel.shapes.explain import Step
from nbmodel.shapes.sizes import working_sizes

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "QLinearConv", "ConvInteger", "MatMulInteger", "Gather")
_MAX_COMPARED = 200


def trace(graph: Graph, problem: Problem, others: list[Problem]) -> tuple[Sequence[Node | Value], str, list[Problem]]:
    """The culprits of `problem`, sentences about them, and those of `others` that have the same root."""
    if problem.culprits or not (steps := _suspects(graph, problem)):
        return (), "", []
    chains = {other: {_source(graph, step) for step in _suspects(graph, other)} for other in others[:_MAX_COMPARED]}
    votes = Counter(source for chain in chains.values() for source in chain)
    steps = sorted(steps, key=lambda step: -votes[_source(graph, step)])
    root = _source(graph, steps[0])
    same = [other for other, chain in chains.items() if root in chain]
    same += [other for other in others if other.code == STALE and getattr(other.culprits[0], "producer", None) == root]
    text = f"It goes back to this: {steps[0].text}"
    if problem.details.get("kind") not in ("channels", "group") and (sizes := working_sizes(graph)).nearest():
        text += "".join(f" For `{rule.input}`, {rule}." for rule in sizes.rules if not rule.is_met)
    return [*dict.fromkeys(_source(graph, step) for step in steps), *filter(None, [problem.node])], text, same


def _source(graph: Graph, step: Step) -> Node | Value:
    return graph.index.nodes[step.node] if step.node else graph.index.values[step.key]


def _suspects(graph: Graph, problem: Problem) -> list[Step]:
    """The steps that made one side of the conflict and not the other, likeliest first."""
    if (key := (_suspects, problem)) not in graph.derived:
        shapes = infer(graph)
        sides = [(key, shapes.explain(key, axis).steps) for key, axis in problem.dims if graph.tensor(key) is None]
        everywhere = (
            set.intersection(*(set(steps) for _, steps in sides)) if len({key for key, _ in sides}) > 1 else set()
        )
        own = {
            step: key
            for key, steps in sides
            for step in steps
            if step not in everywhere and graph.tensor(step.key) is None
        }
        contradicted = {claim.value.key for claim, _ in false_claims(graph)}
        is_spatial = bool(problem.dims) and any(_drops_a_remainder(graph, step) for step in own)

        def likelihood(step: Step) -> tuple[object, ...]:
            node = graph.index.nodes.get(step.node or "")
            place = graph.index.position[node.id] if node else -1
            is_weighted = node is not None and node.is_a(*_WEIGHTED) and not _is_window_axis(graph, step)
            if is_weighted and problem.details.get("kind") == "matmul" and not _fits_otherwise(graph, problem, step):
                is_weighted = False
            first = is_weighted or (is_spatial and _drops_a_remainder(graph, step))
            return step.key not in contradicted, not first, not is_weighted, _accepting(graph, own[step]), place

        graph.derived[key] = sorted(own, key=likelihood)
    return graph.derived[key]


def _is_window_axis(graph: Graph, step: Step) -> bool:
    return "Conv" in graph.index.nodes[step.node or ""].op and step.axis != 1


def _fits_otherwise(graph: Graph, problem: Problem, step: Step) -> bool:
    """Whether some other width at `step` would make the flattened size fit the weights."""
    shapes = infer(graph)
    sizes = [(shapes[key].shape or ())[axis] for key, axis in (*problem.dims[:2], (step.key, step.axis or 0))]
    match sizes:
        case int(have), int(want), int(width) if have:
            return want * width % have == 0
    return True


def _drops_a_remainder(graph: Graph, step: Step) -> bool:
    node = graph.index.nodes.get(step.node or "")
    if node is None or not node.input(0) or step.axis is None or step.axis < 2 or node.op == "ConvTranspose":
        return False
    strides, shape = node.attrs.get("strides", ()), infer(graph)[graph.index.inputs[node.id][0]].shape or ()
    match (*strides[step.axis - 2 : step.axis - 1], *shape[step.axis : step.axis + 1]):
        case int(stride), int(size):
            return size % stride != 0
    return False


def _accepting(graph: Graph, key: str) -> int:
    """How many nodes with weights read `key` and are content with it."""
    failing = {problem.node for problem in infer(graph).problems}
    return sum(node.is_a(*_WEIGHTED) and node not in failing for node in graph.index.readers(key))
