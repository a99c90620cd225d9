import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbmodel
from nbmodel import NbmodelError
from tests.repairs.thawing.exports import ANY_LENGTH, BLOCKS, FORMS, WIDTH, assert_works, export
from tests.samples import parse, run


@given(BLOCKS, st.sampled_from([1, 1, 2, 4]), st.sampled_from([1, 2, 3, 8]), FORMS, st.booleans())
def test_a_freed_batch_gives_each_sample_its_own_result(blocks, batch, length, form, annotated):
    freed = nbmodel.load(export(blocks, batch, length, form, annotated=annotated)).apply("free-batch")
    assert str(freed.shapes[freed.snapshot.main.outputs[0].name].shape[0]) == "batch"
    assert_works(freed, blocks, 3, length)
    assert_works(freed.apply("set-input-sizes", shapes={"x": (5, WIDTH, length)}), blocks, 5, length)


@given(
    st.lists(st.sampled_from(ANY_LENGTH), min_size=1, max_size=3),
    FORMS,
    st.sampled_from([1, 3, "batch"]),
    st.sampled_from([7, "length", None]),
)
def test_another_length_computes_what_an_export_at_that_length_does(blocks, form, batch, length):
    resized = nbmodel.load(export(blocks, 1, 5, form)).apply("set-input-sizes", shapes={"x": (batch, WIDTH, length)})
    assert_works(resized, blocks, 3 if batch == "batch" else batch, 7)


def network(body, **weights):
    proto = parse(f"g (float[1, 4, 4] x) => (float y) {{ {body} }}", **weights)
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    return nbmodel.load(proto)


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("y = Softmax <axis = 0> (x)", {}),
        ("y = ReduceMean (x)", {}),
        ("m = ReduceMax (x) y = Div (x, m)", {}),
        ("y = Gather (x, i)", {"i": 0}),
        ("y = GatherND (x, i)", {"i": [[0, 1], [0, 2]]}),
        ("y = ScatterND (x, i, u)", {"i": [[0, 1]], "u": (1, 4)}),
        ("y = Squeeze (x, a)", {"a": [0]}),
        ("y = CumSum (x, a)", {"a": 0}),
        ("y = Slice (x, s, e, a, s)", {"s": [-1], "e": [-(2**40)], "a": [0]}),
        ("y = LayerNormalization <axis = 0> (x, w)", {"w": (1, 4, 4)}),
        ("y = Concat <axis = 0> (x, x)", {}),
        ("n = Size (x) f = Cast <to = 1> (n) r = Sqrt (f) y = Div (x, r)", {}),
        ("q, s, z = DynamicQuantizeLinear (x) y = DequantizeLinear (q, s, z)", {}),
        ("y = custom.Mystery (x)", {}),
        ("y = Scan <num_scan_inputs = 1, body = b (float[4, 4] r) => (float[4, 4] o) { o = Neg (r) }> (x)", {}),
    ],
)
def test_a_batch_whose_samples_would_meet_is_refused(body, weights):
    with pytest.raises(NbmodelError, match=r"tied to its present sizes\. \w+ `"):
        network(body, **weights).apply("free-batch")


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("y = Resize (x, , , s)", {"s": [1, 4, 8]}),
        ("y = GatherND (x, i)", {"i": [[[0, 1], [-1, -1]]]}),
        ("f = Reshape (x, t) y = Gather (f, i)", {"t": [16], "i": [[2, -1]]}),
        ("s = Shape (x) n = Gather (s, z) i = Range (z, n, o) y = Gather (x, i)", {"z": 0, "o": 1}),
        ("f = Flatten (x) y = Softmax (f)", {}),
        ("y = GatherElements <axis = 2> (x, i)", {"i": [[[0, 3]]]}),
        ("r = Reshape (x, t) e = Softmax <axis = 0> (r) y = Reshape (e, u)", {"t": [1, 1, 16], "u": [1, 16]}),
        ("r = Reshape (x, t) a = Add (r, b) y = Reshape (a, u)", {"t": [4, 4], "b": (4, 4), "u": [1, 16]}),
        ("r = Reshape (x, t) y = Expand (r, u)", {"t": [4, 1, 4], "u": [4, 2, 4]}),
        ("s = Transpose <perm = [1, 0, 2]> (x) o, h = GRU <hidden_size = 2> (s, w, r, , , z) y = Squeeze (h, a)",
         {"w": (1, 6, 4), "r": (1, 6, 2), "z": (1, 1, 2), "a": [0]}),
    ],
)  # fmt: skip
def test_other_nodes_follow_the_batch(body, weights):
    model, samples = network(body, **weights), np.random.default_rng(0).normal(size=(3, 1, 4, 4)).astype(np.float32)
    singles = np.concatenate([run(model.to_proto(), {"x": sample})["y"] for sample in samples])
    together = run(model.apply("free-batch").to_proto(), {"x": samples[:, 0]})["y"]
    np.testing.assert_allclose(together, singles, atol=1e-6)


def test_a_reshape_in_a_function_follows_the_batch():
    text = """<ir_version: 10, opset_import: ["": 18, "my": 1]>
    g (float[1, 4, 4] x) => (float[1, 16] y) { y = my.Flat (x) }
    <domain: "my", opset_import: ["": 18]>
    Flat (a) => (b) { to = Constant <value_ints = [1, 16]> () b = Reshape (a, to) }"""
    freed = nbmodel.load(parse(text)).apply("free-batch")
    assert run(freed.to_proto(), {"x": np.ones((3, 4, 4), np.float32)})["y"].shape == (3, 16)


def test_a_size_that_the_weights_fix_is_refused():
    model = nbmodel.load(export(["classify"], 1, 5))
    for length in (7, "length"):
        with pytest.raises(NbmodelError, match=r"tied to its present sizes\. Gemm"):
            model.apply("set-input-sizes", shapes={"x": (1, WIDTH, length)})


@pytest.mark.parametrize("shapes", [[1, 4, 4], {"z": (1, 4, 4)}, {"x": (1, 4)}, {"x": (-1, 4, 4)}, {"x": "abc"}])
def test_sizes_that_cannot_be_right_are_refused(shapes):
    with pytest.raises(NbmodelError):
        network("y = Relu (x)").apply("set-input-sizes", shapes=shapes)


def test_the_sizes_being_looked_at_are_the_default():
    model = nbmodel.load(parse("g (float[N, 4] x) => (float[N, 4] y) { y = Relu (x) }"), shapes={"x": (2, 4)})
    output = model.apply("set-input-sizes").to_proto().graph.output[0]
    assert [dim.dim_value for dim in output.type.tensor_type.shape.dim] == [2, 4]
    assert model.apply("free-batch") is model


def test_a_mask_is_repeated_only_if_each_sample_has_the_same():
    text = "g (float[2, 4] x) => (float[2, 4] y) { e = Expand (m, to) n = Neg (e) y = Add (x, n) }"
    freed = nbmodel.load(parse(text, m=np.float32([[1, 2, 3, 4]]), to=[2, 4])).apply("free-batch")
    assert run(freed.to_proto(), {"x": np.zeros((3, 4), np.float32)})["y"].tolist() == [[-1, -2, -3, -4]] * 3
    with pytest.raises(NbmodelError, match="`n`, which is made for a batch of 2"):
        nbmodel.load(parse(text, m=(2, 4), to=[2, 4])).apply("free-batch")
