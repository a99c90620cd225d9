import operator
import pickle

import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from nbmodel.shapes.bounds import equal, floor_div, highest, lowest, maximum, minimum, stretched, substitute
from nbmodel.shapes.formula import evaluate, symbol

h, w, past = symbol("h"), symbol("w"), symbol("past", 0)
SYMBOLS = {"h": h, "w": w, "past": past}
OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "min": (minimum, min),
    "max": (maximum, max),
    "//": (floor_div, operator.floordiv),
    "%": (operator.mod, operator.mod),
}
leaves = st.sampled_from(list(SYMBOLS)) | st.integers(-6, 9)
divisors = st.sampled_from([2, 3, 4, 8, -2, -3, "h", ("+", "w", 2), ("*", "h", 2)])
trees = st.recursive(
    leaves,
    lambda inner: (
        st.tuples(st.sampled_from(["+", "-", "*", "min", "max"]), inner, inner)
        | st.tuples(st.sampled_from(["//", "%"]), inner, divisors)
    ),
    max_leaves=7,
)
points = st.fixed_dictionaries({"h": st.integers(1, 40), "w": st.integers(1, 40), "past": st.integers(0, 9)})


def build(tree, names, side=0):
    if isinstance(tree, tuple):
        return OPERATIONS[tree[0]][side](build(tree[1], names, side), build(tree[2], names, side))
    return names.get(tree, tree)


@settings(max_examples=600)
@given(trees, points)
def test_a_formula_its_text_and_its_bounds_agree_with_plain_arithmetic(tree, sizes):
    formula, number = build(tree, SYMBOLS), build(tree, sizes, side=1)
    assert evaluate(formula, sizes) == substitute(formula, sizes) == eval(str(formula), {}, sizes) == number
    assert lowest(formula) <= number <= highest(formula)


@given(trees, points)
def test_sympy_reads_the_text(tree, sizes):
    assert sympy.sympify(str(build(tree, SYMBOLS))).subs(sizes) == build(tree, sizes, side=1)


def test_a_chain_of_strides_stays_one_quotient():
    size = h
    for _ in range(5):
        size = (size + 2 - 3) // 2 + 1
    assert str(size) == "(h + 31) // 32"


def test_products_divide_exactly():
    assert (h - 2) * (w - 2) * 64 // (w - 2) == 64 * (h - 2)


def test_only_what_holds_for_all_sizes_is_simplified():
    assert str(minimum(h, 512)) == "min(h, 512)"
    assert maximum(minimum(h, 512), h) == h
    assert equal(h - h // 2, (h + 1) // 2) is True
    assert equal(h, 2 * (h // 2)) is None
    assert equal((h + 1) // 2, (h - 1) // 2) is False


def test_an_empty_size_wins_a_broadcast_against_one():
    assert [evaluate(stretched(past, h), {"past": a, "h": b}) for a, b in ((0, 1), (1, 5), (5, 1))] == [0, 5, 5]


def test_a_formula_is_the_same_after_pickling():
    assert pickle.loads(pickle.dumps((h + 1) // 2 * w)) == (h + 1) // 2 * w
