import numpy as np
import pytest

from nbmodel.shapes.costs import Cost, costs
from tests.samples import snapshot


@pytest.mark.parametrize(
    ("x", "node", "weight", "multiply_adds"),
    [
        ("1,4,8,8", "Conv<group=2, strides=[2,2]>(x, w)", (6, 2, 3, 3), 6 * 3 * 3 * 2 * 3 * 3),
        ("1,4,8,8", "ConvTranspose<strides=[2,2]>(x, w)", (4, 6, 2, 2), 4 * 8 * 8 * 6 * 2 * 2),
        ("2,3,5", "MatMul(x, w)", (5, 7), 2 * 3 * 5 * 7),
        ("5,3", "Gemm<transA=1>(x, w)", (5, 7), 3 * 5 * 7),
        ("2,3,5", 'Einsum<equation="...ij,jk->...ik">(x, w)', (5, 7), 2 * 3 * 5 * 7),
        ("6,2,4", "LSTM<hidden_size=4>(x, w, w)", (1, 16, 4), 6 * 2 * 16 * (4 + 4)),
        ("2,5", "Add(x, w)", (5,), 0),
    ],
)
def test_multiply_adds_follow_the_arithmetic(x, node, weight, multiply_adds):
    cost = costs(snapshot(f"g (float[{x}] x) => (y) {{ [n] y = {node} }}", w=weight))["n"]
    assert (cost.parameters, cost.multiply_adds) == (np.prod(weight), multiply_adds)


def test_a_shared_weight_counts_once_and_a_shape_is_no_parameter():
    text = "g (float[2,4] x) => (y) { [a] p = MatMul(x, w) [b] q = MatMul(p, w) [c] y = Reshape(q, s) }"
    found = costs(snapshot(text, w=(4, 4), s=[8]))
    assert found["a"] == found["b"] == Cost(16, 32, 32)
    assert found.total == Cost(16, 64, 96)
    assert found.weight_bytes == 16 * 4 + 8
    assert str(found).splitlines()[2].split() == ["MatMul", "2", "16", "64", "64"]


def test_a_free_size_leaves_the_count_open_until_it_is_given():
    text = "g (float[n,4] x) => (y) { [a] y = MatMul(x, w) }"
    assert costs(snapshot(text, w=(4, 3))).total == Cost(12, None, None)
    assert costs(snapshot(text, w=(4, 3), sizes={"x": (5, 4)})).total == Cost(12, 60, 60)


def test_an_unknown_operator_or_branch_gives_only_a_lower_bound():
    text = """g (float[2,4] x, bool c) => (y, z) {
        [a] p = MatMul(x, w) [plugin] y = my.Plugin(p)
        [choice] z = If(c) <then_branch = t () => (u) { [inner] u = MatMul(x, w) },
                            else_branch = e () => (v) { v = Relu(x) }> }"""
    found = costs(snapshot(text, w=(4, 4)))
    assert [found[id].multiply_adds for id in ("plugin", "choice", "inner")] == [None, None, 32]
    assert (found.total.multiply_adds, found.at_least.multiply_adds) == (None, 32)
    assert "≥ 32" in str(found)


def test_a_broken_node_has_no_count():
    assert costs(snapshot("g (float x) => (y) { [a] y = Conv(x) }"))["a"].multiply_adds is None
