import math
from xml.etree import ElementTree

import pytest
from onnx import helper
from PIL import Image

import nbmodel
from nbmodel import NbmodelError
from nbmodel.figures import theme
from nbmodel.figures.export import export, graph_figure
from nbmodel.figures.graph import text
from nbmodel.figures.graph.changes import Changes
from nbmodel.figures.graph.overlays import NAMES, Numbers, overlay_named
from nbmodel.figures.graph.picture import Picture, marks_of
from nbmodel.figures.graph.search import search
from nbmodel.figures.graph.view import View
from tests.samples import parse

HOSTILE = '<a href="x">&\x01</a>'


@pytest.fixture(scope="module")
def inception():
    return nbmodel.gallery.inception_bn()


@pytest.fixture
def small():
    lines = "[conv] a = Conv<kernel_shape=[3, 3]>(x, w) [relu] b = Relu(a) [cast] y = Cast<to=10>(b)"
    return nbmodel.load(parse(f"g (float[1, 3, 8, 8] x) => (float16[1, 4, 6, 6] y) {{ {lines} }}", w=(4, 3, 3, 3)))


def notes(model, overlay):
    coloring = Picture(View.of(model.snapshot).scene, overlay=overlay).coloring
    return {item.id: note for item, note in coloring.notes.items()}


def test_a_folded_block_shows_the_worst_finding_in_it_and_the_view_starts_there(inception):
    picture = Picture(View.of(inception.snapshot).folded().scene, marks=marks_of(inception.findings))
    block = picture.visible("mixed_3c")
    assert block.children
    assert picture.visible("pool_3c") is picture.start is block
    assert (picture.marked[block], picture.marked[picture.visible("pool_1")]) == ("error", "cause")


def test_a_repair_of_attributes_moves_nothing(inception):
    view = View.of(inception.snapshot)
    before, after = view.scene, view.moved_to(inception.repair().snapshot).scene
    assert [(item.id, box) for item, box in before.boxes.items()] == [(i.id, box) for i, box in after.boxes.items()]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("type", {"conv": "float32", "relu": "float32", "cast": "float16"}),
        ("parameters", {"conv": "108"}),
        ("multiply-adds", {"conv": "3.89k"}),
        ("memory", {"conv": "576 B", "relu": "576 B", "cast": "288 B"}),
        ("stage", {"conv": "0", "relu": "1", "cast": "2"}),
    ],
)
def test_an_overlay_writes_its_figure_on_each_node(small, name, expected):
    assert notes(small, overlay_named(name, small.snapshot)) == expected


def test_a_figure_is_written_even_beside_a_long_operator(inception):
    picture = Picture(View.of(inception.snapshot).scene, overlay=overlay_named("parameters", inception.snapshot))
    notes = picture.coloring.notes
    assert "BatchNormalization" in {item.title for item in notes}
    assert all(note in [label.text for label in picture.labels(item)] for item, note in notes.items())


def test_measured_time_comes_from_a_run(small):
    assert notes(small, overlay_named("time", small.snapshot))["conv"].endswith("s")


def test_unknown_and_non_finite_numbers_are_shown_as_such(small):
    overlay = Numbers("Error", {"conv": None, "relu": math.nan, "cast": math.inf})
    assert notes(small, overlay) == {"conv": "?", "relu": "nan", "cast": "inf"}


def test_a_block_sums_what_is_in_it(inception):
    items = list(View.of(inception.snapshot).outline.root.children)
    overlay = overlay_named("parameters", inception.snapshot)
    exact = Numbers("", overlay.numbers, sum, str)
    assert sum(map(int, exact(items).notes.values())) == inception.summary().total.parameters


def test_a_difference_shows_added_changed_and_removed_nodes_in_one_graph(small):
    after = (
        small.bypass("relu").set_attribute("conv", "strides", [2, 2]).insert("conv", 0, "Transpose", perm=[0, 1, 3, 2])
    )
    changes = Changes.of(small.diff(after))
    scene = View.of(changes.graph).scene
    kinds = {item.title: changes.kinds[item.id] for item in scene.boxes if item.node}
    assert kinds == {"Transpose": "added", "Conv": "changed", "Relu": "removed", "Cast": "changed"}
    picture = changes.picture(scene)
    assert "strides" in picture.tip(picture.visible("conv"))
    assert [label.text for label in picture.labels(picture.visible("conv"))][:3] == ["Conv", "~", "1×4×3×3"]
    links = {(source.title, target.title) for source, target, _ in scene.links}
    assert {("Conv", "Relu"), ("Relu", "Cast"), ("Conv", "Cast")} <= links


def test_a_difference_shows_inputs_and_outputs_that_came_or_went():
    before = parse("g (float[2] x, float[2] m) => (float[2] y, float[2] a) { [r] a = Relu(x) [s] y = Sum(a, m) }")
    after = parse("g (float[2] x, float[2] n) => (float[2] y) { [r] a = Relu(x) [s] y = Sum(a, n) }")
    changes = Changes.of(nbmodel.load(before).diff(nbmodel.load(after)))
    picture = changes.picture(View.of(changes.graph).scene)
    marks = {look: name for name, look in picture.legend.items()}
    ends = {item.title: marks.get(picture.style(item)) for item in picture.scene.boxes if not item.node}
    assert ends == {"x": None, "removed:m": "removed", "n": "added", "a": "removed", "y": None}
    assert ("removed:m", "Sum") in {(source.title, target.title) for source, target, _ in picture.scene.links}


def test_a_folded_block_shows_the_shapes_of_its_data_and_not_of_its_mask():
    proto = parse("""g (bool[3] mask, float[2, 3] x) => (bool[3] kept, float[3, 2] y) {
        m = Not(mask) a = Where(m, x, x) y = Transpose(a) kept = Not(m) last = Relu(y) }""")
    for node in proto.graph.node[:4]:
        node.name = f"/block/{node.output[0]}"
    proto.graph.node[4].name = "/head/last"
    model = nbmodel.load(proto)
    picture = Picture(View.of(model.snapshot).folded().scene, model.shapes)
    texts = [label.text for label in picture.labels(picture.visible("/block/a"))]
    assert texts[texts.index("in") :][:4] == ["in", "2×3", "out", "3×2"]


def test_a_removed_loop_is_drawn_with_its_bodies(small):
    before = nbmodel.gallery.control_flow()
    difference = before.diff(small)
    outline = View.of(Changes.of(difference).graph).outline
    assert {f"removed:{id}" for id in difference.removed} <= outline.of_node.keys()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("RELU", ["relu"]),
        ("float16", ["cast"]),
        ("6x6", ["conv", "relu", "cast"]),
        ("1,4,6,6 op:co", ["conv"]),
        ("shape:8x8", ["x"]),
        ("4x66", []),
        (" ", []),
    ],
)
def test_search_goes_by_name_operator_type_and_shape(small, query, expected):
    assert [node or value for node, value in search(small.snapshot, small.shapes, query)] == expected


def test_symbols_are_shortened_before_numbers_and_never_to_the_same():
    levels = text.abbreviations(["batch_size", "height", "heads"])
    dims = "batch_size", "1024", "(height + 1) // 2", "heads"
    assert text.fitted_shape(dims, 400, 10, levels) == "batch_size×1024×((height + 1) // 2)×heads"
    assert text.fitted_shape(dims, 125, 10, levels) == "b×1024×((hei+1)//2)×hea"
    assert text.fitted_shape(dims, 85, 10, levels) == "b×1024×…×hea"


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).findall("{*}text")]


def test_an_svg_shows_every_node_with_its_shape_and_the_findings(inception, tmp_path):
    export(inception, tmp_path / "graph.svg")
    texts = svg_texts(tmp_path / "graph.svg")
    assert texts.count("Conv") == sum(node.op == "Conv" for node in inception.snapshot.main.nodes)
    assert {"1×64×55×55", "error", "cause"} <= set(texts)
    assert f'fill="{theme.RED}"' in (tmp_path / "graph.svg").read_text(encoding="utf-8")


def test_names_stay_text_in_every_export(tmp_path):
    values = [helper.make_tensor_value_info(HOSTILE, 1, [2])]
    model = nbmodel.load(helper.make_model(helper.make_graph([], HOSTILE, values, values)))
    export(model, tmp_path / "graph.svg")
    export(model, tmp_path / "graph.html")
    assert text.printable(HOSTILE) in svg_texts(tmp_path / "graph.svg")
    assert "<a href" not in (tmp_path / "graph.html").read_text(encoding="utf-8")
    assert theme.escape(text.printable(HOSTILE)) in graph_figure(model).data[0].text


@pytest.mark.parametrize(("dark", "paper"), [(False, (255, 255, 255)), (True, (17, 17, 17))])
def test_a_png_is_drawn_on_the_paper_asked_for(small, tmp_path, dark, paper):
    export(small, tmp_path / "graph.png", dark=dark)
    with Image.open(tmp_path / "graph.png") as image:
        assert image.getpixel((0, 0)) == paper
        assert tuple(bytes.fromhex(theme.ACCENT[1:])) in {color for _, color in image.getcolors(2**16)}


def test_an_unknown_suffix_or_overlay_is_refused_with_the_choices(small, tmp_path):
    with pytest.raises(NbmodelError, match=r"\.html, \.svg, \.png"):
        export(small, tmp_path / "graph.pdf")
    with pytest.raises(NbmodelError, match=NAMES[-1]):
        export(small, tmp_path / "graph.svg", color="rainbow")
    assert not list(tmp_path.iterdir())
