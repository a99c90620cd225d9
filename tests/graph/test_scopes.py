"""Scope metadata: what each body captures, and that the JSON is enough to schedule a model."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import networkx as nx
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import nbmodel
from tests.samples import parse, run

SCHEMA = json.loads((Path(__file__).parents[2] / "docs" / "scopes.schema.json").read_text())
NESTED = """g (float[3] x, bool c, int64 n, float[2,3] rows) => (float[3] y, float[3] total) {
    [a] a = Neg(x)
    [b] b = Abs(x)
    [late] late = Exp(b)
    [loop] y = Loop(n, , a) <body = body (int64 i, bool go, float[3] x) => (bool more, float[3] next) {
        more = Identity(go)
        [own] own = Mul(x, w)
        [if] next = If(c) <then_branch = t () => (float[3] p) { [deep] p = Add(own, late) },
                           else_branch = e () => (float[3] q) { q = Sub(x, b) }>
    }>
    [scan] total = Scan(a, rows) <num_scan_inputs = 1, body = s (float[3] sum, float[3] row) => (float[3] new) {
        scaled = Mul(row, b)
        new = Add(sum, scaled)
    }>
}"""


def captures(model):
    return {
        scope["id"]: {c["name"]: c["from"] for c in scope["captures"]} for scope in model.scopes.to_dict()["scopes"]
    }


def test_a_nested_capture_is_passed_up_to_each_owner_and_an_argument_hides_an_outer_name():
    found = captures(nbmodel.load(parse(NESTED, w=(3,))))
    assert found["if.then_branch"] == {"own": "loop.body", "late": "main"}
    assert found["if.else_branch"] == {"x": "loop.body", "b": "main"}
    assert found["loop.body"] == {"w": "main", "c": "main", "late": "main", "b": "main"}
    assert found["scan.body"] == {"b": "main"}


def test_a_node_waits_for_what_its_bodies_capture():
    nodes = {node.id: node for node in nbmodel.load(parse(NESTED, w=(3,))).scopes.nodes}
    assert set(nodes["loop"].depends_on) == {"a", "b", "late"}
    assert (nodes["deep"].depends_on, nodes["deep"].outer_dependencies) == ((), ("own", "late"))
    assert [nodes[id].stage for id in ("a", "b", "late", "scan", "loop")] == [0, 0, 1, 1, 2]


def test_an_outer_value_that_a_body_returns_is_captured():
    text = """g (float[3] x, bool c) => (float[3] y) { [a] a = Neg(x)
        [if] y = If(c) <then_branch = t () => (float[3] a) {}, else_branch = e () => (float[3] x) {}> }"""
    model = nbmodel.load(parse(text))
    assert captures(model) == {"main": {}, "if.then_branch": {"a": "main"}, "if.else_branch": {"x": "main"}}
    assert model.graph.edges["a", "if"]["captured"]


def test_any_operator_with_graph_attributes_has_scopes():
    proto = parse("g (float[3] x) => (float[3] y) { a = Neg(x) }")
    body = parse("b () => (float[3] r) { r = Abs(a) }").graph
    proto.graph.node.append(helper.make_node("Switch", [], ["y"], "switch", domain="custom", cases=[body, body]))
    assert captures(nbmodel.load(proto)) == {"main": {}} | {f"switch.cases[{i}]": {"a": "main"} for i in (0, 1)}


def test_the_graph_is_frozen_and_has_every_scope():
    graph = nbmodel.load(parse(NESTED, w=(3,))).graph
    assert nx.is_frozen(graph)
    assert nx.is_directed_acyclic_graph(graph)
    assert graph.edges["late", "deep"] == {"values": ("late",), "captured": True}
    assert not graph.edges["b", "late"]["captured"]


def test_a_cycle_has_no_schedule():
    with pytest.raises(nbmodel.NbmodelError, match="cycle"):
        nbmodel.load(parse("g (float[3] x) => (float[3] y) { a = Add(x, y) y = Neg(a) }")).scopes.to_json()


def feed(condition):
    x = np.array([1, -2, 3], np.float32)
    return {"x": x, "c": np.array(condition), "n": np.array(3), "rows": np.stack([x, 2 * x])}


def test_stored_metadata_leaves_the_model_valid_and_the_same():
    proto = parse(NESTED, w=(3,))
    annotated = nbmodel.load(proto).apply("scope-metadata").to_proto()
    onnx.checker.check_model(annotated, full_check=True)
    jsonschema.validate(json.loads({p.key: p.value for p in annotated.metadata_props}["nbmodel.scopes"]), SCHEMA)
    np.testing.assert_equal(run(annotated, feed(True)), run(proto, feed(True)))


def test_stored_metadata_follows_later_edits(tmp_path):
    model = nbmodel.load(parse(NESTED, w=(3,))).apply("scope-metadata").bypass("late").rename("a", "first")
    model.save(tmp_path / "m.onnx")
    saved = nbmodel.load(tmp_path / "m.onnx")
    assert saved.snapshot.metadata["nbmodel.scopes"] == saved.scopes.to_json()


class Scheduler:
    """Runs a model stage by stage. Only the JSON says what runs when and what a body may see."""

    def __init__(self, proto, metadata):
        self.proto, self.metadata = proto, metadata

    def scope(self, id, graph, outer, arguments):
        (scope,) = [scope for scope in self.metadata["scopes"] if scope["id"] == id]
        stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        values = {capture["name"]: outer[capture["name"]] for capture in scope["captures"]}
        values |= {name: stored[name] for name in scope["initializers"]}
        values |= dict(zip(scope["inputs"], arguments, strict=True))
        nodes = [node for node in self.metadata["nodes"] if node["scope"] == id]
        with ThreadPoolExecutor(4) as pool:
            for stage in sorted({node["stage"] for node in nodes}):
                ready = [node for node in nodes if node["stage"] == stage]
                jobs = [pool.submit(self.node, node, graph.node[node["position"]], dict(values)) for node in ready]
                for node, job in zip(ready, jobs, strict=True):
                    values |= dict(zip(node["outputs"], job.result(), strict=True))
        return [values[name] for name in scope["outputs"]]

    def node(self, node, proto, values):
        inputs = [values.get(name) if not name else values[name] for name in node["inputs"]]

        def body(attribute, *arguments):
            (id,) = [
                s["id"] for s in self.metadata["scopes"] if (s["owner"], s["attribute"]) == (node["id"], attribute)
            ]
            return self.scope(id, helper.get_node_attr_value(proto, attribute), values, arguments)

        if node["op"] == "If":
            return body("then_branch" if inputs[0] else "else_branch")
        if node["op"] == "Loop":
            state = inputs[2:]
            for trip in range(inputs[0]):
                _, *state = body("body", np.array(trip), np.array(True), *state)
            return state
        if node["op"] == "Scan":
            *state, rows = inputs
            for row in rows:
                state = body("body", *state, row)
            return state
        given = dict(zip(node["inputs"], inputs, strict=True))
        typed = [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for n, a in given.items()
        ]
        graph = helper.make_graph([proto], "one", typed, [onnx.ValueInfoProto(name=name) for name in node["outputs"]])
        return run(helper.make_model(graph, ir_version=10, opset_imports=self.proto.opset_import), given).values()


def assert_the_json_is_enough(proto, inputs):
    metadata = json.loads(nbmodel.load(proto).scopes.to_json())
    jsonschema.validate(metadata, SCHEMA)
    results = Scheduler(proto, metadata).scope("main", proto.graph, {}, [inputs[v.name] for v in proto.graph.input])
    for result, expected in zip(results, run(proto, inputs).values(), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("condition", [True, False])
def test_a_thread_pool_gets_onnxruntimes_outputs_from_the_json(condition):
    assert_the_json_is_enough(parse(NESTED, w=(3,)), feed(condition))


@st.composite
def bodies(draw, visible, prefix):
    """The text of a few nodes that read any visible value, and the name of the last result."""
    visible, lines = list(visible), []
    for number in range(draw(st.integers(1, 3))):
        name, (a, b) = f"{prefix}{number}", (draw(st.sampled_from(visible)) for _ in range(2))
        kind = draw(st.sampled_from(["Add", "Sub", "If", "Loop"] if len(prefix) < 5 else ["Add", "Sub"]))
        if kind == "If":
            (yes, p), (no, q) = draw(bodies(visible, f"{name}t")), draw(bodies(visible, f"{name}e"))
            branches = (
                f"then_branch = t () => (float[3] {p}) {{ {yes} }}, else_branch = e () => (float[3] {q}) {{ {no} }}"
            )
            lines.append(f"{name} = If(c) <{branches}>")
        elif kind == "Loop":
            inner, last = draw(bodies([*visible, f"{name}s"], f"{name}b"))
            header = f"(int64 {name}i, bool {name}g, float[3] {name}s) => (bool {name}m, float[3] {last})"
            lines.append(f"{name} = Loop(n, , {a}) <body = b {header} {{ {name}m = Identity({name}g) {inner} }}>")
        else:
            lines.append(f"{name} = {kind}({a}, {b})")
        visible.append(name)
    return "\n".join(lines), visible[-1]


@given(bodies(["x", "w"], "v"), st.booleans())
def test_the_json_is_enough_for_any_nesting(body, condition):
    nodes, last = body
    proto = parse(f"g (float[3] x, bool c, int64 n, float[2,3] rows) => (float[3] {last}) {{ {nodes} }}", w=(3,))
    assert_the_json_is_enough(proto, feed(condition) | {"n": np.array(2)})
