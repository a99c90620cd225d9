"""Cut out the part of a graph that lies between chosen values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from onnx import FunctionProto, GraphProto, ValueInfoProto

from nbmodel.graph.draft import Draft
from nbmodel.graph.errors import NbmodelError
from nbmodel.graph.node import MAIN, Node, Scope, copied
from nbmodel.graph.snapshot import Graph


def cut(graph: Graph, inputs: Sequence[str], outputs: Sequence[str], declare: Callable[[str], ValueInfoProto]) -> Graph:
    """The nodes that compute the keys `outputs` from the keys `inputs`, with the weights and functions that they use.

    The model's own inputs stay as far as they are still needed. `declare` gives a key's name and type. Nodes keep their
    ids and their order, and faults inside the part stay as they are.
    """
    index = graph.index
    for key in (*inputs, *outputs):
        if index.values[key].scope != MAIN:
            raise NbmodelError(
                f"`{key}` lies inside `{index.values[key].scope}`, and a model is cut only at values of its main "
                "graph. Choose the inputs and outputs of the node that holds it."
            )
    given = dict.fromkeys(inputs)
    nodes, read = needed(graph, outputs, given)
    stored = {index.values[key].name for key in read if key not in given}

    draft = Draft(graph)
    main = draft.scope()
    main.nodes[:] = [node for node in main.nodes if node.id in nodes]
    for node in main.nodes:
        made = list(zip(node.outputs, index.outputs[node.id], strict=True))
        if any(key in given for _, key in made):
            draft.update(node, outputs=[draft.fresh(name) if key in given else name for name, key in made])
        stored.update(name for name, key in made if key not in given)
    own = dict(zip(index.arguments[MAIN], main.inputs, strict=True))
    main.inputs[:] = [own[key] if key in own else declare(key) for key in given]
    main.inputs += [value for key, value in own.items() if key in read and key not in given]
    main.outputs[:] = map(declare, dict.fromkeys(outputs))
    main.initializers[:] = [tensor for tensor in main.initializers if tensor.name in stored]
    described = stored - {value.name for value in main.outputs}
    main.value_info[:] = [value for value in main.value_info if value.name in described]
    draft.sizes = {value.name: graph.sizes[value.name] for value in main.inputs if value.name in graph.sizes}
    draft.header.ClearField("training_info")
    main.rest = _with_sparse(main.rest, stored)
    part = draft.finish()
    return replace(part, functions=called_functions(graph, part.main.nodes))


def needed(graph: Graph, results: Iterable[str], given: Collection[str] = ()) -> tuple[set[str], set[str]]:
    """The ids of the nodes and the keys that `results` need, if `given` are there. Bodies count as one with owners."""
    index = graph.index
    nodes: set[str] = set()
    keys = set(filter(None, results))
    todo = list(keys)
    while todo:
        key = todo.pop()
        maker = index.producer(key)
        if maker and key not in given and maker.id not in nodes:
            nodes.add(maker.id)
            fresh = [read for read in index.needs(maker) if read not in keys]
            keys.update(fresh)
            todo += fresh
    return nodes, keys


def called_functions(graph: Graph, nodes: Iterable[Node]) -> tuple[Scope, ...]:
    """The local functions that `nodes` call, at any depth."""
    called: set[str] = set()
    todo = list(nodes) if graph.functions else []
    while todo:
        node = todo.pop()
        todo += [inner for body in node.bodies for inner in body.nodes]
        if (function := graph.function_of(node)) and function.id not in called:
            called.add(function.id)
            todo += function.nodes
    return tuple(function for function in graph.functions if function.id in called)


def _with_sparse(rest: GraphProto | FunctionProto, names: Collection[str]) -> GraphProto | FunctionProto:
    if not isinstance(rest, GraphProto) or not rest.sparse_initializer:
        return rest
    result = copied(rest)
    result.ClearField("sparse_initializer")
    result.sparse_initializer.extend(sparse for sparse in rest.sparse_initializer if sparse.values.name in names)
    return result
