import numpy as np
import pytest

from nbmodel.graph import NbmodelError
from nbmodel.runtime import activations, profile, run, run_problems
from tests.samples import snapshot

NESTED = """g (float[3] x) => (y) <int64 trips = {3}, int64 one = {1}, float zero = {0}> {
    twice = Add(x, x)
    y = Loop<body = loop (int64 i, bool go, float[3] v) => (bool again, float[3] w) {
        again = Identity(go)
        first = Less(i, one)
        w = If<then_branch = then () => (float[3] t) { [grow] t = Add(v, twice) },
               else_branch = else () => (float[3] sums) {
            total, sums = Scan<num_scan_inputs = 1, body = scan (float s, float item) => (float next, float out) {
                next = Add(s, item)
                out = Identity(next)
            }>(zero, v)
        }>(first)
    }>(trips, , x)
}"""
X = {"x": [1, 2, 3]}


def test_values_inside_bodies_come_for_each_time_that_they_run():
    graph = snapshot(NESTED)
    values = run(graph, X, ["w", "next", "twice"])
    assert values["w"].tolist() == [[3, 6, 9], [3, 9, 18], [3, 12, 30]]
    assert values["w"][-1].tolist() == run(graph, X)["y"].tolist()
    assert values["next"].tolist() == [3, 9, 18, 3, 12, 30]
    assert activations(graph, "grow", X)["t"].tolist() == [[3, 6, 9]]


def test_a_branch_that_is_not_taken_says_so():
    with pytest.raises(NbmodelError, match="does not run on this input"):
        run(snapshot(NESTED.replace("trips = {3}", "trips = {1}")), X, ["sums"])


def test_a_broken_model_gives_the_values_before_its_fault():
    graph = snapshot("g (float[3] x) => (y) { [neg] n = Neg(x) [sum] y = Add(n, k) }", k=(2,))
    assert activations(graph, "neg", X)["n"].tolist() == [-1, -2, -3]
    with pytest.raises(NbmodelError, match="stops at `sum`"):
        run(graph, X)


def test_the_profile_finds_the_slow_node():
    graph = snapshot("g (float[512,512] x) => (y) { [slow] m = MatMul(x, x) [quick] y = Shape(m) }")
    seconds = profile(graph)
    assert seconds.keys() == {"slow", "quick"}
    assert seconds["slow"] > seconds["quick"]


def problems(body, inputs=X, **weights):
    found = run_problems(snapshot(f"g (float[3] x) => (y) {{ {body} }}", **weights), inputs)
    return [(problem.code, problem.node and problem.node.name, problem.severity) for problem in found], found


ZERO, BIG = np.float32(0), np.float32(100)


def test_the_first_nan_is_named_with_the_range_that_it_came_from():
    kinds, found = problems("n = Neg(x) [root] r = Sqrt(n) e = Exp(r) y = Add(e, x)")
    assert kinds == [("non-finite", "root", "error")]
    assert "`n` (3, from -3 to -1)" in found[0].message


def test_an_overflow_is_blamed_before_the_nan_that_follows():
    kinds, _ = problems("m = Mul(x, k) [exp] e = Exp(m) y = Div(e, e)", k=BIG)
    assert kinds == [("non-finite", "exp", "error")]


@pytest.mark.parametrize(
    ("body", "severity"),
    [
        ("n = Neg(x) [it] l = Log(n) good = Greater(n, zero) y = Where(good, l, x)", "note"),
        ("m = Mul(x, big) [it] e = Exp(m) y = Reciprocal(e)", "note"),
        ("n = Neg(x) [it] l = Log(n) y = ArgMax(l)", "error"),
    ],
)
def test_what_is_absorbed_is_an_error_only_if_it_is_lost(body, severity):
    assert problems(body, zero=ZERO, big=BIG)[0] == [("non-finite", "it", severity)]


def test_a_mask_of_infinities_is_no_fault():
    assert problems("m = Add(x, mask) y = Softmax(m)", mask=np.float32([0, -np.inf, 0]))[0] == []


def test_a_nan_in_a_weight_or_an_input_is_blamed_on_it():
    assert problems("y = Add(x, w)", w=np.float32([0, np.nan, 0]))[1][0].culprits[1].name == "w"
    assert problems("y = Neg(x)", {"x": [1, np.nan, 1]})[1][0].culprits[0].name == "x"


def test_every_sample_is_tried():
    _, found = problems("y = Log(x)", [X, X, {"x": [1, -1, 1]}])
    assert "`sample 3`" in found[0].message


def test_a_nan_inside_a_body_is_traced_into_it():
    graph = snapshot(NESTED.replace("out = Identity(next)", "minus = Neg(next) [inner] out = Sqrt(minus)"))
    assert [problem.node.name for problem in run_problems(graph, X)] == ["inner"]


def test_a_failing_node_is_named_with_its_inputs():
    kinds, found = problems("i = Cast<to=7>(x) [look] y = Gather(table, i)", table=(3, 2))
    assert kinds == [("run-failure", "look", "error")]
    assert "`i` (3, from 1 to 3)" in found[0].message


def test_a_value_in_a_function_is_tapped_for_each_call_with_its_attributes():
    graph = snapshot("""<ir_version: 10, opset_import: ["": 18, "local": 1]>
        g (float[2] x) => (y) { once = local.Leak<slope=0.5>(x) y = local.Leak<slope=0.25>(once) }
        <domain: "local", opset_import: ["": 18]>
        Leak <slope> (v) => (w) { leaked = LeakyRelu<alpha: float = @slope>(v) w = Add(leaked, leaked) }""")
    assert run(graph, np.float32([-4, 1]), ["leaked"])["leaked"].tolist() == [[-2, 1], [-1, 2]]
