import numpy as np
import onnx
import pytest

import nbmodel
from nbmodel import NbmodelError
from tests.formats.foreign_models import NNVM, seeded
from tests.samples import run

X = seeded("x", (1, 2, 4, 4))
LAST = X.transpose(0, 2, 3, 1)


def test_parameter_shapes_follow_from_the_input_through_transposes():
    model = nbmodel.load(NNVM.encode(), {"in/image": (1, 8, 8, 3)})
    shapes = {name: model.shapes[name].shape for name in ("conv/kernel", "scale", "fc/kernel", "fc/bias", "7.0", "15")}
    assert list(shapes.values()) == [(3, 3, 3, 4), (4,), (36, 5), (5,), (1, 4, 6, 6), (1, 5)]
    assert [value.name for value in model.snapshot.inputs] == ["in/image"]
    assert [finding.code for finding in model.findings if finding.severity != "note"] == []
    onnx.checker.check_model(model.to_proto(), full_check=True)


def test_without_sizes_the_layout_of_the_input_is_still_known():
    assert str(nbmodel.load(NNVM.encode()).shapes["in/image"]) == "float32 batch×height×width×channels"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("max_pool2d(%x, pool_size='(4, 5)', padding='[0, 0, 0, 1]')", X.max((2, 3), keepdims=True)),
        ("avg_pool2d(%x, pool_size='(6, 6)', padding='(1, 1)')", X.mean((2, 3), keepdims=True)),
        (
            "avg_pool2d(%x, pool_size='(6, 6)', padding='(1,)', count_include_pad='True')",
            X.sum((2, 3), keepdims=True) / 36,
        ),
        (
            "max_pool2d(%x, pool_size='(1, 1)', strides='(2, 2)', ceil_mode='True')",
            np.pad(X[..., ::2, ::2], ((0, 0), (0, 0), (0, 1), (0, 1)), constant_values=np.finfo("f").min),
        ),
        ("full_like(%x, fill_value='2')", np.full_like(X, 2)),
        ("global_max_pool2d(%x, layout='NHWC')", X.max((1, 2), keepdims=True)),
        ("leaky_relu(%x)", np.maximum(X, X / 4)),
        ("__rsub_scalar__(%x, scalar='2')", 2 - X),
        ("pad(%x, pad_width='((0, 0), (0, 0), (1, 0), (0, 2))')", np.pad(X, ((0, 0), (0, 0), (1, 0), (0, 2)))),
        ("expand_dims(%x, axis='-2', num_newaxis='2')", X[..., None, None, :]),
        ("concatenate(%x, %x)", np.concatenate([X, X], 1)),
        ("strided_slice(%x, begin='(0, 1)', end='(1, 2)')", X[:1, 1:2]),
        ("split(%x, indices_or_sections='(1, 3)', axis='2')", X[:, :, :1]),
        ("upsampling(%x, scale='2')", X.repeat(2, 2).repeat(2, 3)),
        ("flip(%x, axis='3')", X[..., ::-1]),
        ("l2_normalize(%x, eps='0.001', axis='(1,)')", X / np.linalg.norm(X, axis=1, keepdims=True)),
        ("argmax(%x, axis='1')", X.argmax(1).astype(np.int32)),
        ("cast(%x, dtype='int32')", X.astype(np.int32)),
        ("transpose(%x, axes='(0, 2, 3, 1)')", LAST),
    ],
)
def test_operator(call, expected):
    model = nbmodel.load(f"Graph(%x) {{\n  %1 = {call}\n  ret %1\n}}".encode(), {"x": X.shape})
    np.testing.assert_allclose(run(model.to_proto(), {"x": X})["1"], expected, atol=1e-6, strict=True)


def test_a_bias_gets_its_length_through_a_reshape():
    text = b"Graph(%x, %fc_b) {\n %2 = reshape(%fc_b, shape='(1, -1, 1, 1)')\n %3 = broadcast_add(%x, %2)\n ret %3\n}"
    assert nbmodel.load(text, {"x": X.shape}).weight("fc_b").shape == (2,)


def test_an_opaque_operator_keeps_its_written_shape():
    text = b"Graph(%x) {\n %x, shape=[1,3], dtype=2\n %1 = tvm_op(%x), shape=(1,8), dtype=4\n %2 = copy(%1)\n ret %2\n}"
    model = nbmodel.load(text)
    assert (str(model.shapes["x"]), str(model.shapes["2"])) == ("float16 1×3", "int32 1×8")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("relu(%7.0)", "relu(%7.0", "line 9, column 3: `%10` is not expected"),
        ("relu(%7.0)", "relu(%77)", "line 8, column 13: `%77` is made by no earlier line"),
        ("%8 = relu", "%8 ? relu", r"line 8, column 6: `\?` is not expected"),
        ("ret %15\n}", "ret", "the text ends too early"),
    ],
)
def test_a_syntax_error_gives_line_and_column(old, new, words):
    with pytest.raises(NbmodelError, match=words):
        nbmodel.load(NNVM.replace(old, new).encode())
