import networkx as nx
import pytest
from onnx import helper

import nbmodel
from nbmodel import NbmodelError
from nbmodel.figures.graph.groups import CROWD
from nbmodel.figures.graph.minor import FEW_NODES
from nbmodel.figures.graph.outline import Outline
from nbmodel.figures.graph.view import MOST_BLOCKS, View
from nbmodel.formats import read
from tests.samples import hub_model, parse, snapshot


def chain(names, op="Relu"):
    lines = " ".join(f"x{n + 1} = {op}(x{n})" for n in range(len(names)))
    proto = parse(f"g (float[4] x0) => (float[4] x{len(names)}) {{ {lines} }}")
    for node, name in zip(proto.graph.node, names, strict=True):
        node.name = name
    return proto


def titles(block):
    return [item.title for item in block.children]


def test_nodes_fold_by_the_paths_in_their_names():
    names = [f"/net/{module}/n{n}" for module in ("stem", "head/dense") for n in range(4)]
    assert titles(Outline(read(chain(names))).root) == ["x0", "stem", "head/dense", "x8"]


def test_nodes_fold_by_the_modules_in_pytorchs_metadata():
    proto = chain([f"node_{n}" for n in range(8)])
    for n, node in enumerate(proto.graph.node):
        helper.set_metadata_props(node, {"pkg.torch.onnx.name_scopes": str(["", "net", f"net.{n // 4}", "relu"])})
    assert titles(Outline(read(proto)).root) == ["x0", "net.0", "net.1", "x8"]


def test_a_node_without_a_path_joins_the_module_around_it():
    names = ["/a/1", "/a/2", "inserted", "/a/3", "between", *(f"/b/{n}" for n in range(4))]
    outline = Outline(read(chain(names)))
    assert [outline.of_node[id].parent.title for id in ("inserted", "between")] == ["a", "g"]


def test_a_module_that_is_left_and_entered_again_becomes_two_blocks():
    names = [f"/{module}/{at}_{n}" for at, module in enumerate("aba") for n in range(4)]
    assert titles(Outline(read(chain(names))).root) == ["x0", "a", "b", "a", "x12"]


def test_repeated_blocks_say_how_many_they_are():
    names = [f"/layer.{layer}/n{n}" for layer in range(12) for n in range(30)]
    [repeat] = [item for item in Outline(read(chain(names))).root.children if item.children]
    assert (repeat.title, repeat.note, len(repeat.children)) == ("layer", "×12", 12)


def test_without_names_each_residual_block_is_a_region():
    blocks = "".join(
        f"a{n} = Exp(x{n}) b{n} = Neg(a{n}) c{n} = Abs(b{n}) x{n + 1} = Add(x{n}, c{n})\n" for n in range(20)
    )
    root = Outline(snapshot(f"g (float[4] x0) => (float[4] x20) {{ {blocks} }}")).root
    assert [titles(item) for item in root.children[1:-1]] == [["Exp", "Neg", "Abs", "Add"]] * 20


def test_a_long_nameless_model_opens_as_a_few_dozen_blocks():
    view = View.of(read(chain([""] * 5000)))
    assert 10 < len(view.scene.boxes) <= MOST_BLOCKS
    assert max(len(item.children) for item in view.outline.items.values()) <= CROWD + 2


def test_shape_arithmetic_folds_into_its_reader_until_it_is_asked_for():
    layers = "".join(
        f"s{n} = Shape(x{n}) i{n} = Constant<value_ints=[1, 0]>() t{n} = Gather(s{n}, i{n})\n"
        f"x{n + 1} = Reshape(x{n}, t{n})\n"
        for n in range(25)
    )
    view = View.of(snapshot(f"g (float[a, b] x0) => (float[c, d] x25) {{ {layers} }}"))
    assert {item.title for item in view.scene.boxes if item.node} == {"Reshape"}
    assert view.outline.of_node["Shape@s3"].id == "Reshape@x4"
    assert view.with_minor(["Shape@s3"]).outline.of_node["Shape@s3"].id == "Shape@s3"


def test_bodies_nest_in_place_and_only_captures_are_dashed():
    model = nbmodel.gallery.control_flow()
    scene, index = View.of(model.snapshot).scene, model.snapshot.index
    for id, scope in index.scope_of.items():
        bodies = [block.id for block in scene.outline.of_node[id].ancestors() if block.kind == "body"]
        assert bodies[-1:] == ([] if scope == "main" else [f"body:{scope}"])
    dashed = {link.value for link in scene.links.values() if link.is_captured}
    assert dashed == {key for keys in index.captures.values() for key in keys}


def test_each_call_of_a_function_is_a_block_even_if_it_calls_itself():
    graph = snapshot("""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[4] x) => (float[4] z) { y = local.Twice(x) z = local.Twice(y) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice (a) => (c) { b = Add(a, a) c = local.Twice(b) }""")
    view = View.of(graph)
    assert [item.title for item in view.scene.boxes] == ["x", "Twice", "Twice", "z"]
    assert [item.title for item in view.unfolded().scene.boxes].count("Add") == 2


def test_inputs_that_come_by_the_layer_lie_in_their_layer():
    proto = chain([f"/layer.{layer}/n{n}" for layer in range(4) for n in range(4)], "Sum")
    for layer in range(4):
        proto.graph.input.append(helper.make_tensor_value_info(f"past.{layer}", 1, [4]))
        proto.graph.node[4 * layer + 1].input.append(f"past.{layer}")
    outline = Outline(read(proto))
    assert [outline.of_value[key].parent.title for key in ("x0", "past.2")] == ["g", "layer.2"]


@pytest.mark.parametrize(("relation", "expected"), [("ancestors", nx.ancestors), ("descendants", nx.descendants)])
def test_a_focus_shows_just_the_relatives(relation, expected):
    model = nbmodel.gallery.inception_bn()
    view = View.of(model.snapshot)
    scene = view.focused(relation, view.outline.of_node["pool_3c"]).scene
    assert {item.id for item in scene.boxes if item.node} == {"pool_3c", *expected(model.graph, "pool_3c")}


def long_model(lines, **weights):
    """`lines` make x0, and enough nodes follow for shape arithmetic to be folded."""
    rest = " ".join(f"x{n + 1} = Relu(x{n})" for n in range(FEW_NODES))
    return read(parse(f"g (float[n] a, float[n] b) => (float[n] x{FEW_NODES}) {{ {lines} {rest} }}", **weights))


def test_relatives_are_followed_through_folded_shape_arithmetic():
    view = View.of(long_model("[source] c = Neg(a) s = Shape(c) t = Abs(s) [reader] x0 = Reshape(b, t)"))
    source, reader = (view.outline.of_node[id] for id in ("source", "reader"))
    assert {item.title for item in view.focused("ancestors", reader).scene.boxes} == {"a", "b", "Neg", "Reshape"}
    assert reader in view.focused("descendants", source).scene.boxes


def test_a_mask_made_from_shapes_is_folded_until_it_meets_a_weight():
    lines = "s = Shape(a) z = ConstantOfShape(s) m = Neg(z) p = Add(m, w) x0 = Add(b, p)"
    outline = Outline(long_model(lines, w=(64,)))
    assert [node.op for node in outline.items["Add@p"].tucked] == ["Neg", "ConstantOfShape", "Shape"]


def test_a_model_of_middling_size_opens_folded_only_if_it_is_wide():
    def opened(width):
        proto = chain([f"/layer.{n // 25}/n{n}" for n in range(150)])
        proto.graph.node.extend(helper.make_node("Neg", ["x1"], [f"s{n}"], f"/layer.0/s{n}") for n in range(width))
        return sum(item.kind == "node" for item in View.of(read(proto)).scene.boxes)

    assert opened(2) == 152 and opened(12) < MOST_BLOCKS


def test_a_focus_needs_a_selection():
    with pytest.raises(NbmodelError, match="Select a node"):
        View.of(read(chain(["a"]))).focused("ancestors", None)


@pytest.mark.hub
@pytest.mark.parametrize("name", ["minilm", "kokoro", "piper"])
def test_a_real_model_opens_as_a_few_dozen_items_that_hold_every_node(name):
    graph = read(hub_model(name))
    view = View.of(graph)
    assert 12 <= len(view.scene.boxes) - len(view.scene.open) <= MOST_BLOCKS + len(view.scene.far_end)
    assert view.outline.of_node.keys() == graph.index.nodes.keys()
