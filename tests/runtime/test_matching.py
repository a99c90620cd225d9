import random

from hypothesis import given
from hypothesis import strategies as st

from nbmodel.graph.matching import match_nodes
from tests.samples import snapshot


def tangle(seed, name, value):
    """A random graph without two nodes that compute the same; `name` and `value` spell what each number is called."""
    rng, nodes = random.Random(seed), {}
    while len(nodes) < 20:
        op = rng.choice(["Relu", "Tanh", "Sub", "Div"])
        reads = rng.sample(range(-2, len(nodes)), 1 if op in ("Relu", "Tanh") else 2)
        nodes.setdefault((op, frozenset(reads)), reads)
    lines = (
        f"[{name(at)}] {value(at)} = {op}({', '.join('xy'[read] if read < 0 else value(read) for read in reads)})"
        for at, ((op, _), reads) in enumerate(nodes.items())
    )
    return snapshot(f"g (float[2] x, float[2] y) => ({value(19)}) {{ {' '.join(lines)} }}")


@given(st.integers(0, 10_000))
def test_renamed_nodes_match_by_their_wiring(seed):
    a, b = tangle(seed, "a{}".format, "u{}".format), tangle(seed, "b{}".format, "v{}".format)
    assert match_nodes(a, b) == {f"a{at}": f"b{at}" for at in range(20)}


def test_names_that_count_differently_are_not_believed():
    def chain(start):
        lines = (f"[n{at}] v{at} = Relu({f'v{at - 1}' if at > start else 'x'})" for at in range(start, start + 3))
        return snapshot(f"g (float[2] x) => (v{start + 2}) {{ {' '.join(lines)} }}")

    assert match_nodes(chain(0), chain(1)) == {"n0": "n1", "n1": "n2", "n2": "n3"}


def test_siblings_are_told_apart_by_their_weights():
    a = snapshot(
        "g (float[2,2] x) => (y) { [q] a = MatMul(x, u) [k] b = MatMul(x, v) y = Add(a, b) }", u=(2, 2), v=(2, 2)
    )
    b = snapshot(
        "g (float[2,2] x) => (y) { [one] c = MatMul(x, v) [two] d = MatMul(x, u) y = Add(c, d) }", u=(2, 2), v=(2, 2)
    )
    assert match_nodes(a, b).items() >= {"q": "two", "k": "one"}.items()


def test_matching_goes_on_past_an_inserted_and_a_replaced_node():
    a = snapshot(
        "g (float[2] x) => (y) { [a] p = Relu(x) [b] q = Tanh(p) [c] r = Neg(q) [d] s = Exp(r) [e] y = Abs(s) }"
    )
    b = snapshot(
        "g (float[2] x) => (y) { [f] t = Cast<to=1>(x) [g] u = Relu(t) [h] v = Sin(u)"
        " [i] w = Neg(v) [j] z = Cos(w) [k] y = Abs(z) }"
    )
    assert match_nodes(a, b) == {"a": "g", "c": "i", "e": "k"}
