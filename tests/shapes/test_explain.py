import pytest

from nbmodel.graph import NbmodelError
from nbmodel.shapes import infer
from tests.samples import snapshot


def test_a_dimension_is_followed_through_the_nodes_that_change_it():
    text = """g (float[1,3,224,224] x) => (y) {
        [stem] a = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)  b = Relu(a)  c = Add(a, b)
        [pool] d = MaxPool<kernel_shape=[3,3], strides=[2,2]>(c)  y = Transpose<perm=[0,2,3,1]>(d) }"""
    explanation = infer(snapshot(text, w=(8, 3, 3, 3))).explain("y", 1)
    assert [(step.node, step.key, step.axis) for step in explanation.steps] == [
        (None, "x", 2),
        ("stem", "a", 2),
        ("pool", "d", 2),
    ]
    assert "MaxPool `pool` makes axis 2: floor((112 - 3) / 2) + 1 = 55." in str(explanation)
    assert explanation.stopped is None


def test_one_step_shows_only_what_its_own_node_does():
    text = "g (float[2,3] x) => (y) { a = Concat<axis=0>(x, x) b = Concat<axis=1>(a, a) y = Relu(b) }"
    shapes = infer(snapshot(text))
    assert [(step.axis, step.text[-10:]) for step in shapes.explain_step("b")] == [(1, "3 + 3 = 6.")]
    assert shapes.explain_step("y") == ()


def test_a_computed_shape_is_followed_through_its_arithmetic():
    text = """g (float[2,12] x) => (y) {
        s = Shape<start=1>(x)  [half] h = Div(s, two)  t = Concat<axis=0>(rest, h)  y = Reshape(x, t) }"""
    steps = infer(snapshot(text, two=[2], rest=[-1])).explain("y", -1).steps
    assert [step.text for step in steps] == ["Input `x` has 12 on axis 1.", "Div `half` computes: 12 // 2 = 6."]


def test_a_dimension_is_followed_into_a_body_and_out_of_it():
    text = """g (float[4] x) => (y) { [outer] a = Concat<axis=0>(x, x)
        y = Scan<num_scan_inputs=1, body = b (state, item) => (next) { next = Add(state, item) }>(a, x) }"""
    assert [step.node for step in infer(snapshot(text)).explain("y", 0).steps] == [None, "outer"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("[here] a = custom.Plugin(x)", "Plugin `here`: there is no shape rule"),
        ("[here] a = Add(x, w)", "Add `here` cannot broadcast"),
        ("[here] a = NonZero(x)", "depends on the data: only running NonZero `here`"),
        ("a = Relu(nowhere)", "`nowhere`: nothing makes it"),
        ("a = Relu(y)", "cycle"),
        ("[here] b = Add(x, w) s = Shape(b) a = ConstantOfShape(s)", "Add `here` cannot broadcast"),
    ],
)
def test_an_unknown_dimension_names_where_knowledge_stops(body, reason):
    shapes = infer(snapshot(f"g (float[4] x) => (y) {{ {body} y = Relu(a) }}", w=(3,)))
    assert reason in shapes.explain("y", -1).stopped


@pytest.mark.parametrize(("key", "axis", "words"), [("z", 0, "no value `z`"), ("y", 1, "no axis 1")])
def test_what_does_not_exist_is_refused(key, axis, words):
    with pytest.raises(NbmodelError, match=words):
        infer(snapshot("g (float[4] x) => (y) { y = Relu(x) }")).explain(key, axis)
