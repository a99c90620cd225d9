"""Whatever the model and whichever blocks are open, the picture is one that can be read."""

from itertools import combinations

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

import nbmodel
from nbmodel.figures.graph import text
from nbmodel.figures.graph.picture import Picture
from nbmodel.figures.graph.view import View
from nbmodel.figures.layout.layers import LONGEST_RUN
from nbmodel.formats import read
from tests.samples import parse, snapshot

SLACK = 0.01


def value(name):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 8])


def random_graph(rng, size, outer, prefix, is_broken):
    """Branches, skips, modules that interleave and bodies that capture; if broken, cycles and missing values too."""
    names = [f"{prefix}x{number}" for number in range(rng.integers(not outer, 4))]
    inputs, nodes, path = [value(name) for name in names], [], []
    names = [*outer, *names]
    for number in range(size):
        if rng.random() < 0.3:
            path = [*path[: rng.integers(3)], f"module.{rng.integers(3)}"]
        reads = [names[-min(rng.geometric(rng.choice([0.7, 0.05])), len(names))] for _ in range(rng.integers(1, 4))]
        if is_broken and rng.random() < 0.1:
            reads.append(f"{prefix}v{rng.integers(size + 2)}")
        name, bodies = f"{prefix}v{number}", {}
        if rng.random() < 0.04 and len(prefix) < 12:
            bodies = {key: random_graph(rng, rng.integers(6), names, name + key, is_broken) for key in ("a", "b")}
        op = "If" if bodies else rng.choice(["Add", "Conv", "BatchNormalization", "Shape"])
        nodes.append(helper.make_node(op, reads, [name], "/".join(["", *path, name]), **bodies))
        names.append(name)
    return helper.make_graph(nodes, "graph", inputs, [value(name) for name in names[-rng.integers(1, 3) :]])


@st.composite
def scenes(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    view = View.of(read(helper.make_model(random_graph(rng, draw(st.integers(0, 90)), [], "", draw(st.booleans())))))
    share = draw(st.sampled_from([0.3, 0.8, 1]))
    return View(view.outline, {id: rng.random() < share for id in view.outline.items}).scene


def corners(box):
    return box[0], box[1], box[0] + box[2], box[1] + box[3]


def contains(outer, inner):
    a, b = corners(outer), corners(inner)
    return a[0] <= b[0] and a[1] <= b[1] and a[2] >= b[2] and a[3] >= b[3]


def overlap(first, second):
    a, b = corners(first), corners(second)
    return min(a[2], b[2]) - max(a[0], b[0]) > SLACK and min(a[3], b[3]) - max(a[1], b[1]) > SLACK


def text_box(label, box):
    width = text.width(label.text, label.size, label.is_title)
    left = label.x - width * {"start": 0, "middle": 0.5, "end": 1}[label.anchor]
    return box[0] + left, box[1] + label.y - label.size / 2, width, label.size


def crosses(edges, box):
    """Whether the rectangle that holds any curve reaches into the box."""
    left, top, right, bottom = corners(box)
    x0, y0, x1, y1 = edges.T
    across = (np.maximum(x0, x1) > left + SLACK) & (np.minimum(x0, x1) < right - SLACK)
    return (across & (y1 > top + SLACK) & (y0 < bottom - SLACK)).any()


@given(scenes())
def test_a_block_encloses_its_own_items_and_nothing_else_overlaps(scene):
    for (first, a), (second, b) in combinations(scene.boxes.items(), 2):
        assert contains(a, b) if first in second.ancestors() else not overlap(a, b)


@given(scenes())
def test_no_edge_runs_through_a_node_or_a_heading(scene):
    edges = np.array([edge[:4] for edge in scene.edges]).reshape(-1, 4)
    picture = Picture(scene)
    for item, box in scene.boxes.items():
        kept_clear = [text_box(label, box) for label in picture.labels(item)] if item in scene.open else [box]
        assert not any(crosses(edges, clear) for clear in kept_clear)


@given(scenes())
def test_each_link_can_be_followed_from_its_source_to_its_target(scene):
    cut = set(scene.far_end.values())
    for source, target, is_captured in scene.links:
        if source in cut:
            continue
        reached, targets = {round(corners(scene.boxes[source])[3], 2)}, set()
        for edge in sorted((e for e in scene.edges if (e.source, e.is_captured) == (source, is_captured)), key=top_of):
            assert round(edge.y0, 2) in reached
            reached.add(round(edge.y1, 2))
            targets.add(edge.target)
        assert target in targets


def top_of(edge):
    return edge.y0, edge.y1


def assert_text_fits(picture):
    for item, box in picture.scene.boxes.items():
        labels = picture.labels(item)
        assert all(contains(box, text_box(label, box)) for label in labels), labels
        near = [text_box(label, box) for label in labels if not label.is_far]
        assert not any(overlap(a, b) for a, b in combinations(near, 2)), labels


@given(st.text(min_size=1, max_size=60), st.lists(st.text("abc_W", min_size=1, max_size=30) | st.integers(1, 2**40)))
def test_text_stays_inside_its_box_however_long_the_names_and_shapes(name, dims):
    nodes = [helper.make_node("Relu", [f"v{n}"], [f"v{n + 1}"], f"/{name}.{n // 4}/{name}/op") for n in range(8)]
    nodes.append(helper.make_node(name, ["v8"], [f"{name}!"], domain="custom"))
    inputs = [helper.make_tensor_value_info("v0", onnx.TensorProto.FLOAT, dims)]
    model = nbmodel.load(helper.make_model(helper.make_graph(nodes, "graph", inputs, [value(f"{name}!")])))
    opened = View.of(model.snapshot)
    for view in (opened, opened.folded()):
        assert_text_fits(Picture(view.scene, model.shapes))


@pytest.mark.parametrize("name", ["inception_bn", "control_flow", "edge_detector"])
def test_the_text_of_the_gallery_fits(name):
    model = getattr(nbmodel.gallery, name)()
    assert_text_fits(Picture(View.of(model.snapshot).scene, model.shapes))


def test_the_trunk_of_a_residual_chain_is_one_straight_line():
    blocks = "".join(f"a{n} = Relu(x{n}) b{n} = Tanh(a{n}) x{n + 1} = Add(x{n}, b{n})\n" for n in range(200))
    scene = View.of(snapshot(f"g (float[4] x0) => (float[4] x200) {{ {blocks} }}")).unfolded().scene
    assert len({x + width / 2 for item, (x, _, width, _) in scene.boxes.items() if item not in scene.open}) == 1


def test_a_side_chain_stays_by_the_trunk_when_its_wire_must_pass_a_wide_block():
    fan = " ".join(f"f{n} = Neg(a)" for n in range(8)) + f" b = Sum({', '.join(f'f{n}' for n in range(8))})"
    proto = parse(f"g (float[4] x) => (float[4] y) {{ a = Relu(x) s = Abs(x) {fan} y = Add(b, s) }}")
    for node in proto.graph.node:
        node.name = f"/wide/{node.output[0]}" if node.op_type in ("Neg", "Sum") else f"/{node.op_type}"
    scene = View.of(nbmodel.load(proto).snapshot).scene
    trunk, side = (scene.boxes[scene.outline.of_node[id]] for id in ("/Relu", "/Abs"))
    assert abs(side[0] - trunk[0]) < 2 * trunk[2]


def test_nested_bodies_are_hardly_wider_than_their_widest_part():
    scene = View.of(nbmodel.gallery.control_flow().snapshot).scene
    assert scene.size[0] < 1.25 * max(width for _, _, width, _ in scene.boxes.values())


def test_a_very_long_edge_becomes_two_stubs_that_lead_to_each_other():
    length = LONGEST_RUN + 2
    chain = " ".join(f"x{n + 1} = Relu(x{n})" for n in range(length))
    scene = View.of(snapshot(f"g (float[4] x0) => (float[4] y) {{ {chain} y = Add(x0, x{length}) }}")).scene
    ends = {(stub.note, stub.title): far.title for stub, far in scene.far_end.items()}
    assert ends == {("to", "x0"): "Add", ("from", "x0"): "x0"}
