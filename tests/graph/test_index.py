"""Names, ids and order in graphs that break the rules."""

from hypothesis import given
from hypothesis import strategies as st

from nbmodel.graph import edited
from tests.samples import snapshot


def test_a_reader_gets_the_latest_value_of_a_name():
    index = snapshot("g (float[1] x) => (float[1] a) { [p] a = Neg(x) [q] a = Abs(a) }").index
    assert (index.inputs["q"], index.outputs["q"], index.results["main"]) == (("a",), ("a#2",), ("a#2",))


def test_a_name_that_an_inner_scope_uses_again_is_keyed_with_the_scope():
    text = """g (float[1] x, bool c) => (float[1] y) { [if] y = If(c) <
        then_branch = t () => (float[1] r) { r = Neg(x) }, else_branch = e () => (float[1] r) { r = Abs(x) }> }"""
    index = snapshot(text).index
    assert [index.results[f"if.{branch}_branch"] for branch in ("then", "else")] == [("r",), ("if.else_branch/r",)]


def test_ids_tell_unnamed_nodes_and_namesakes_apart_and_survive_edits():
    graph = snapshot("g (float[1] x) => (float[1] c) { a = Neg(x) [n] b = Abs(a) [n] c = Abs(b) }")
    assert [*map(graph.index.label, graph.main.nodes)] == ["Neg@a", "n", "n#2"]
    after = edited(graph, [lambda draft: draft.rename_value("a", "z")])
    assert list(after.index.nodes) == list(graph.index.nodes)
    assert after.main.nodes[2] is graph.main.nodes[2]
    assert graph.main.nodes[0].outputs == ("a",)


@given(st.data())
def test_the_order_puts_makers_first_however_the_nodes_are_shuffled(data):
    reads = [
        [data.draw(st.integers(0, made - 1)) for _ in range(2)] for made in range(1, data.draw(st.integers(2, 12)))
    ]
    lines = data.draw(st.permutations([f"v{made} = Add(v{a}, v{b})" for made, (a, b) in enumerate(reads, 1)]))
    order = snapshot(f"g (float[1] v0) => (float[1] v1) {{ {' '.join(lines)} }}").index.order()
    made = {"v0"}
    for node in order:
        assert made.issuperset(node.inputs)
        made.update(node.outputs)
    assert len(order) == len(lines)
