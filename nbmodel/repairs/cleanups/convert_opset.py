"""Convert a model to another version of the standard operators.

Where a checked restamp is not enough, onnx's converter is. But it drops functions and metadata, and can abort. So it
runs in a process of its own, on only the nodes whose definition changes, and what it makes of each is put in its place.
"""

from __future__ import annotations

import subprocess
import sys
from functools import partial
from pathlib import Path

from onnx import GraphProto, ModelProto, defs, helper

from nbmodel.checks import problems
from nbmodel.graph import Draft, Graph, NbmodelError, Node, Severity, edited
from nbmodel.graph.cut import needed
from nbmodel.graph.prose import mention
from nbmodel.graph.snapshot import find_schema
from nbmodel.graph.weights import is_external
from nbmodel.repairs.cleanups.operands import fixed, is_plain, nodes_of
from nbmodel.repairs.cleanups.rounds import require_sound
from nbmodel.repairs.edits.options import is_integer
from nbmodel.repairs.opsets.meanings import adapt_softmax
from nbmodel.repairs.opsets.restamp import restamped
from nbmodel.repairs.registry import Edit, Effect, transform
from nbmodel.repairs.rewiring import drop_orphans
from nbmodel.shapes.declare import declaration

MAX_CONVERSION_SECONDS = 120
_ONE_AXIS_OPSET = 13


@transform("convert-opset", effect=Effect.EXACT)
def convert_opset(graph: Graph, version: int) -> Edit | None:
    """Convert the model to another opset."""
    newest = defs.onnx_opset_version()
    if not is_integer(version) or not 1 <= version <= newest:
        raise NbmodelError(f"An opset is a whole number from 1 to {newest}, not {version!r}.")
    if version == graph.opset:
        return None
    require_sound(graph)
    title = f"Convert from opset {graph.opset} to {version}"
    return Edit(title, [lambda draft: draft.restart(convert(graph, version))])


def convert(graph: Graph, version: int) -> Graph:
    """`graph` in opset `version`. Raises `NbmodelError` if some node cannot be put in its terms."""
    reasons = []
    # The checked restamp needs no process and changes less, so it goes first.
    for way in (restamped, _converted):
        try:
            return _finished(graph, way(graph, version))
        except NbmodelError as error:
            reasons.append(str(error))
    raise NbmodelError(
        f"The model cannot be converted from opset {graph.opset} to {version}. {' '.join(dict.fromkeys(reasons))} "
        "Choose a nearer opset, or export the model again."
    )


def _converted(graph: Graph, version: int) -> Graph:
    if not 1 <= graph.opset <= defs.onnx_opset_version():
        raise NbmodelError("The installed onnx does not know its opset.")
    if version < _ONE_AXIS_OPSET <= graph.opset:
        graph = _with_softmax_last(graph)
    nodes = [node for node in graph.index.nodes.values() if _needs_converting(graph, node, version)]
    draft = Draft(graph)
    if nodes:
        result = Graph.from_proto(_run_converter(_excerpt(graph, nodes), version))
        for number, node in enumerate(nodes):
            _graft(draft, node, number, result)
    draft.set_opset("", version)
    return draft.finish()


def _with_softmax_last(graph: Graph) -> Graph:
    """An old Softmax spans all axes from its own on, which the converter overlooks. On the last axis both agree."""
    nodes = nodes_of(graph, "Softmax", "LogSoftmax", "Hardmax")
    return edited(graph, [partial(adapt_softmax, node=node, is_up=False) for node in nodes])


def _needs_converting(graph: Graph, node: Node, version: int) -> bool:
    old = graph.schema(node)
    if node.domain or old is None:
        return False
    new = find_schema(node.op, version)
    if new is None:
        raise NbmodelError(f"Opset {version} has no {node.op}.")
    if old.since_version == new.since_version:
        return False
    is_alike = [entry.name for entry in old.inputs] == [entry.name for entry in new.inputs]
    if node.bodies or node.op == "Constant":
        if not is_alike:
            raise NbmodelError(f"{mention(graph, node)} takes other inputs there.")
        return False
    if not is_plain(node):
        if not is_alike or old.doc != new.doc:
            raise NbmodelError(f"{mention(graph, node)} changes, and its attributes are up to a function's caller.")
        return False
    return True


def _excerpt(graph: Graph, nodes: list[Node]) -> ModelProto:
    """The nodes side by side. Node 7 reads `7:in:0`, `7:in:1`, ... and makes `7:out:0`, ..."""
    body = GraphProto(name="excerpt")
    for number, node in enumerate(nodes):
        inputs, outputs = _borders(node, number)
        body.node.append(node.changed(inputs=inputs, outputs=outputs).proto)
        for name, key in zip(inputs, graph.index.inputs[node.id], strict=True):
            tensor = fixed(graph, key)
            if tensor is not None and not is_external(tensor):
                body.initializer.append(tensor)
                body.initializer[-1].name = name
            elif name:
                body.input.add(name=name, type=declaration(graph, key).type)
        for name, key in zip(outputs, graph.index.outputs[node.id], strict=True):
            if name:
                body.output.add(name=name, type=declaration(graph, key).type)
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", graph.opset)])


def _borders(node: Node, number: int) -> tuple[list[str], list[str]]:
    inputs = [name and f"{number}:in:{at}" for at, name in enumerate(node.inputs)]
    return inputs, [name and f"{number}:out:{at}" for at, name in enumerate(node.outputs)]


def _run_converter(model: ModelProto, version: int) -> ModelProto:
    command = [sys.executable, "-P", str(Path(__file__).with_name("converter_process.py")), str(version)]
    try:
        done = subprocess.run(
            command, input=model.SerializeToString(), capture_output=True, timeout=MAX_CONVERSION_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise NbmodelError(f"onnx's converter took over {MAX_CONVERSION_SECONDS} s, the limit.") from None
    if done.returncode:
        # A failed assertion starts with the place in onnx's source.
        said = done.stderr.decode(errors="replace").strip().rpartition("failed: ")[2][-300:]
        raise NbmodelError(f"onnx's converter says: {said.rstrip('.')}." if said else "onnx's converter crashed.")
    return ModelProto.FromString(done.stdout)


def _graft(draft: Draft, node: Node, number: int, result: Graph) -> None:
    """Put what the converter made of `node` in its place."""
    inputs, outputs = _borders(node, number)
    names = dict(zip((*inputs, *outputs), (*node.inputs, *node.outputs), strict=True))
    ids, keys = needed(result, outputs)
    for key in sorted(keys - names.keys()):
        tensor = result.tensor(key)
        if tensor is None:
            names[key] = draft.fresh(f"{node.outputs[0]}_step")
        else:
            names[key] = draft.constant(node, result.weights.array(tensor), f"{node.outputs[0]}_operand")
    made = [result.index.nodes[id] for id in sorted(ids, key=result.index.position.__getitem__)]
    made = [new for new in made if not new.is_a("Constant")]
    heir = next((new for new in made if new.op == node.op), made[-1])
    grafted = []
    for new in made:
        reads, makes = ([names.get(name, "") for name in side] for side in (new.inputs, new.outputs))
        attributes = {attribute.name: attribute for attribute in new.proto.attribute}
        base = node if new is heir else draft.new_node(new.op, [], [], near=node.name or node.outputs[0])
        grafted.append(
            base.changed(op=new.op, inputs=reads, outputs=makes).with_attrs(**dict.fromkeys(base.attrs) | attributes)
        )
    draft.replace(node, *grafted)


def _finished(before: Graph, graph: Graph) -> Graph:
    """`graph` without what it no longer reads, and with an IR version that has its opset."""
    draft = Draft(graph)
    drop_orphans(draft, before)
    least = helper.find_min_ir_version_for([helper.make_opsetid("", graph.opset)], ignore_unknown=True)
    if draft.header.ir_version < 4 <= least:
        # From IR 4 on, an initializer that is listed as an input is no longer a constant.
        draft.scope().inputs[:] = draft.graph.inputs
    draft.header.ir_version = max(draft.header.ir_version, least)
    _verify(before, result := draft.finish())
    return result


def _verify(before: Graph, graph: Graph) -> None:
    """Refuse a node that the new opset does not allow, as for its types; the converter lets many pass."""
    known = {problem.identity for problem in problems(before)}
    for problem in problems(graph):
        if problem.node and problem.severity == Severity.ERROR and problem.identity not in known:
            raise NbmodelError(problem.message)
