"""Faults in how nodes and names hang together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from nbmodel.checks.registry import check
from nbmodel.graph import MAIN, Graph, Node, Problem, Severity, Value
from nbmodel.graph.prose import count, mention, names, quoted

CONTROL_INPUTS = "__control_inputs"


@check
def order_and_cycles(graph: Graph) -> Iterator[Problem]:
    index = graph.index
    if not index.early_reads:
        return
    cycles = _cycles(graph)
    late: list[tuple[Node, Value]] = []
    reported: set[frozenset[str]] = set()
    for reader, key in index.early_reads:
        value = index.values[key]
        cycle = cycles.get(reader.id, frozenset())
        if value.producer is None or value.producer.id not in cycle:
            late.append((reader, value))
        elif cycle not in reported:
            reported.add(cycle)
            members = (node for node in index.scopes[value.scope].nodes if node.id in cycle)
            message = (
                f"{mention(graph, reader)} reads `{value.name}`, which depends on its own result: the graph has a "
                f"cycle through {names(graph, members)}. Reconnect that input to an earlier value."
            )
            yield Problem("cycle", message, reader, (reader, value), details={"key": key, "members": cycle})
    if late:
        reader, value = late[0]
        makers = tuple(dict.fromkeys(value.producer for _, value in late if value.producer))
        more = f" In all, {count(len(makers), 'node')} come after their readers." if len(makers) > 1 else ""
        message = f"{mention(graph, reader)} reads `{value.name}`, but {mention(graph, makers[0])} makes it later."
        # onnxruntime sorts the main graph itself, and no other.
        is_outer = all(value.scope == MAIN for _, value in late)
        yield Problem(
            "unsorted-nodes", message + more, reader, makers, Severity.WARNING if is_outer else Severity.ERROR
        )


def _cycles(graph: Graph) -> dict[str, frozenset[str]]:
    """For each node on a cycle, the ids of all nodes on it."""
    index = graph.index
    makers = ((index.producer(key), reader) for reader, key in index.early_reads)
    if all(maker and index.position[maker.id] < index.position[reader.id] for maker, reader in makers):
        needs = ((index.producer(key), node) for node in index.nodes.values() for key in index.needs(node))
        if all(index.position[maker.id] < index.position[node.id] for maker, node in needs if maker):
            return {}
    import networkx as nx

    edges = [(m.id, id) for id, node in index.nodes.items() for key in index.needs(node) if (m := index.producer(key))]
    groups = [frozenset(group) for group in nx.strongly_connected_components(nx.DiGraph(edges))]
    loops = {start for start, end in edges if start == end}
    return {id: group for group in groups if len(group) > 1 or group <= loops for id in group}


@check
def missing_values(graph: Graph) -> Iterator[Problem]:
    index = graph.index
    for value in index.values.values():
        if value.kind != "missing":
            continue
        if readers := index.readers(value.key):
            message = (
                f"{mention(graph, readers[0])} reads `{value.name}`, but no node, input or initializer makes it there. "
                "Its maker was deleted or renamed."
            )
            yield Problem("dangling-input", message, readers[0], (value, *readers), subject=value.name)
        else:
            owner = index.scopes[value.scope].owner
            whose = f"of {mention(graph, index.nodes[owner])}" if owner else "of the model"
            message = f"Nothing makes the output `{value.name}` {whose}. Its maker was deleted or renamed."
            yield Problem("missing-output", message, index.nodes.get(owner or ""), (value,), subject=value.name)


@check
def reused_value_names(graph: Graph) -> Iterator[Problem]:
    pairs = graph.index.redefined
    twice = [new for new, old in pairs if new.scope == old.scope]
    # A body's inputs and initializers may hide an outer name; its nodes may not.
    hiding = [new for new, old in pairs if new.scope != old.scope and new.producer]
    if twice:
        message = f"More than one node or initializer makes {quoted(dict.fromkeys(v.name for v in twice))}."
        severity = Severity.WARNING if all(value.kind == "initializer" for value in twice) else Severity.ERROR
        yield _reuse("duplicate-value-name", message, twice, severity)
    if hiding:
        message = (
            f"A node in `{hiding[0].scope}` writes `{hiding[0].name}`, which is already the name of an outer value. "
            "Runtimes refuse that, or disagree on which one is meant."
        )
        is_refused = any(_is_made_first(graph, old, new) for new, old in pairs if new in hiding)
        problem = _reuse("shadowed-name", message, hiding, Severity.ERROR if is_refused else Severity.WARNING)
        hidden = [old.producer for new, old in pairs if new is hiding[0] and old.producer]
        yield replace(problem, culprits=(*problem.culprits, *hidden))


def _is_made_first(graph: Graph, outer: Value, inner: Value) -> bool:
    """onnxruntime orders the nodes in its own way, and notices a reused name only if it has met it by then."""
    index = graph.index
    owner = index.nodes[index.scopes[inner.scope].owner or ""]
    return outer.producer is None or outer.producer in index.upstream(index.needs(owner))


def _reuse(code: str, message: str, values: list[Value], severity: Severity) -> Problem:
    culprits = tuple(culprit for value in values for culprit in (value.producer, value) if culprit)
    return Problem(code, message, values[0].producer, culprits, severity, details={"values": values})


@check
def reused_node_names(graph: Graph) -> Iterator[Problem]:
    twins: list[Node] = []
    for scope in graph.index.scopes.values():
        uses = Counter(node.name for node in scope.nodes if node.name)
        if not scope.is_function and len(uses) < uses.total():
            twins += [node for node in scope.nodes if uses[node.name] > 1]
    if twins:
        message = f"Several nodes are called {quoted(dict.fromkeys(n.name for n in twins))}, which onnxruntime refuses."
        yield Problem("duplicate-node-name", message, twins[0], tuple(twins))


@check
def bodies(graph: Graph) -> Iterator[Problem]:
    index = graph.index
    owners = [index.nodes[id] for id in dict.fromkeys(scope.owner for scope in index.scopes.values()) if id]
    for owner in owners:
        returned = [(body, index.values[key]) for body in owner.bodies for key in index.results[body.id] if key]
        if outer := [(body, value) for body, value in returned if value.scope != body.id and value.kind != "missing"]:
            body, value = outer[0]
            message = (
                f"The {body.attribute} of {mention(graph, owner)} returns the outer value `{value.name}` directly, "
                "but a body's output must be made inside it."
            )
            yield Problem("returns-outer-value", message, owner, (owner, *(value for _, value in outer)))
    if lifted := tuple(node for node in owners if CONTROL_INPUTS in node.attrs):
        message = (
            f"{mention(graph, lifted[0])} carries `{CONTROL_INPUTS}`, left by the old lift_lexical_references pass. "
            "It is outside the spec, and misses nested captures."
        )
        yield Problem("control-inputs", message, lifted[0], lifted, Severity.WARNING)


@check
def graph_names(graph: Graph) -> Iterator[Problem]:
    if unnamed := [scope.id for scope in graph.index.scopes.values() if not scope.rest.name]:
        message = f"The graph {quoted(unnamed)} has no name, which the spec requires."
        yield Problem("unnamed-graph", message, severity=Severity.WARNING)
