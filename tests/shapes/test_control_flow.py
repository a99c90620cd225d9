import numpy as np
import pytest

from nbmodel.formats import read
from nbmodel.shapes import infer
from tests.samples import parse, snapshot
from tests.shapes.oracle import checked, dims, zeros


def choice(then, otherwise):
    return f"If<then_branch = a () => (t) {{ t = {then} }}, else_branch = b () => (e) {{ e = {otherwise} }}>(c)"


def test_a_condition_on_sizes_picks_the_branch():
    text = f"""g (float[n,2] x) => (y) {{
        s = Shape<end=1>(x) c = Greater(s, three) y = {choice("Identity(x)", "Concat<axis=0>(x, x)")} }}"""
    assert checked(parse(text, three=[3]), zeros(x=(2, 2)), zeros(x=(5, 2))).coverage == 1
    assert infer(snapshot(text, {"x": (2, 2)}, three=[3]))["y"].shape == (4, 2)


def test_a_branch_that_the_sizes_rule_out_reports_nothing():
    text = f"g (float[n] x) => (y) {{ s = Shape(x) c = Equal(s, six) y = {choice('Reshape(x, six)', 'Identity(x)')} }}"
    assert infer(snapshot(text, {"x": (5,)}, six=[6])).problems == ()


def test_a_branch_that_the_data_may_take_is_an_error_only_if_it_fails_at_any_size():
    text = f"g (float[N] x, bool c) => (y) {{ y = {choice('Reshape(x, six)', 'Identity(x)')} }}"
    assert [p.severity for p in infer(snapshot(text, {"x": (5,)}, six=[6])).problems] == ["warning"]
    assert [p.severity for p in infer(snapshot(text.replace("[N]", "[5]"), six=[6])).problems] == ["error"]


def test_an_exported_squeeze_takes_the_branch_that_its_reader_needs():
    text = f"""g (float[b,h,4] x) => (y) {{
        s = Shape<start=1, end=2>(x) c = Equal(s, one)
        f = {choice("Squeeze(x, one)", "Identity(x)")} y = Gemm(f, w) }}"""
    shapes = checked(parse(text, one=[1], w=(4, 3)), zeros(x=(2, 1, 4)))
    assert dims(shapes["y"]) == ["b", 3]
    assert [(str(c.left), c.right) for c in shapes.constraints] == [("h", 1)]


def test_a_rank_that_a_later_reader_cannot_take_is_the_fault_of_its_branch():
    text = f"g (float[2,1,4] x, bool c) => (y) {{ f = {choice('Flatten(x)', 'Relu(x)')} r = Tanh(f) y = Gemm(r, w) }}"
    (problem,) = infer(snapshot(text, w=(4, 3))).problems
    assert (problem.code, [node.op for node in problem.culprits]) == ("branch-mismatch", ["If", "Relu"])
    assert infer(snapshot(text.replace("Gemm", "MatMul"), w=(4, 3))).problems == ()


def test_branches_of_two_types():
    (problem,) = infer(snapshot(f"g (float[2] x, bool c) => (y) {{ y = {choice('Shape(x)', 'Relu(x)')} }}")).problems
    assert "**int64** from its then branch and **float32**" in problem.message


def loop(step, trips="trips", inputs=""):
    return f"""g (float[n,2] x{inputs}) => (y, all) {{
        y, all = Loop<body = b (int64 i, bool go, state) => (on, next, each) {{
            on = Identity(go) next = {step} each = Relu(x) }}>({trips}, "", x) }}"""


@pytest.mark.parametrize(
    ("step", "trips", "expected"),
    [("Relu(state)", 3, "n"), ("Concat<axis=0>(state, x)", 3, "4*n"), ("Concat<axis=0>(state, state)", 1, "2*n")],
)
def test_a_counted_loop(step, trips, expected):
    shapes = checked(parse(loop(step), trips=trips), zeros(x=(5, 2)))
    assert (dims(shapes["y"]), dims(shapes["all"])) == ([expected, 2], [trips, "n", 2])


def test_a_state_that_grows_for_as_long_as_the_data_says_gets_a_symbol():
    proto = parse(loop("Concat<axis=0>(state, x)", inputs=", int64 trips"))
    shapes = checked(proto, zeros(x=(5, 2)) | {"trips": np.array(2)})
    assert all(str(shapes[key].shape[0]) in shapes.data_symbols for key in ("y", "state", "all"))


def test_a_state_may_change_its_rank():
    assert checked(parse(loop("Unsqueeze(state, a)"), trips=2, a=[0]), zeros(x=(5, 2)))["y"].shape is None


@pytest.mark.parametrize(("trips", "failing"), [(0, []), (1, []), (2, ["MatMul"])])
def test_a_body_that_cannot_take_its_own_result(trips, failing):
    problems = infer(snapshot(loop("MatMul(state, w)"), trips=trips, w=(2, 3))).problems
    assert [problem.node.op for problem in problems] == failing


def test_a_body_that_fails_at_once_is_reported_inside_with_its_first_shapes():
    shapes = infer(snapshot(loop("Add(state, w)", inputs=", int64 trips"), w=(3,)))
    assert ([problem.node.op for problem in shapes.problems], dims(shapes["state"])) == (["Add"], ["n", 2])


SCAN = """g (float[2] start, float[2,n] x) => (y, all) {
    y, all = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[-1],
        body = b (state, item) => (next, each) { next = %s(state, item) each = Relu(item) }>(start, x) }"""


def test_scan():
    assert dims(checked(parse(SCAN % "Add"), zeros(start=2, x=(2, 5)))["all"]) == [2, "n"]
    (problem,) = infer(snapshot(SCAN % "Concat<axis=0>")).problems
    assert (problem.node.op, problem.details["kind"]) == ("Scan", "carried")


FUNCTIONS = """<ir_version: 10, opset_import: ["": 18, "local": 1]>
    g (float[n,3] x) => (y) { a = local.Twice<along=0>(x) y = local.Twice(a) }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Twice <along: int = 1> (p) => (q) { q = %s }"""


def test_each_call_of_a_function_has_its_own_shapes_and_the_body_what_they_share():
    shapes = checked(parse(FUNCTIONS % "Concat<axis: int = @along>(p, p)"), zeros(x=(2, 3)))
    assert (dims(shapes["a"]), dims(shapes["y"]), dims(shapes["q"])) == (["2*n", 3], ["2*n", 6], ["2*n", None])


def test_a_function_that_calls_itself_ends():
    assert infer(snapshot(FUNCTIONS % "local.Twice(p)"))["y"].shape is None


def test_calls_that_double_at_each_level_end(monkeypatch):
    monkeypatch.setattr("nbmodel.shapes.walk.MAX_VISITS", 500)
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    levels = [f"{header} F{n} (p) => (q) {{ m = local.F{n + 1}(p) q = local.F{n + 1}(m) }}" for n in range(28)]
    text = '<ir_version: 10, opset_import: ["": 18, "local": 1]> g (float[3] x) => (y) { y = local.F0(x) }'
    shapes = infer(read(parse(" ".join([text, *levels, f"{header} F28 (p) => (q) {{ q = Relu(p) }}"]))))
    assert "too often" in shapes.explain("y").stopped
