import contextlib
import json
import math
import random
import re
import time

import numpy as np
import onnx
import pytest

import nbmodel
from nbmodel.graph import NbmodelError
from tests.samples import SHARED, run, shared_cases

SAMPLE = """#here = loc("model.py":3:1)
module attributes {llvm.target_triple = "x86_64"} {
  // A comment.
  func.func @net(%arg0: tensor<?x2xf32> {onnx.name = "x", onnx.dim_params = "0:batch"} loc(#here), %arg1: tensor<i1>)
      -> (tensor<?x1xf32> {onnx.name = "y"}) {
    %0 = onnx.Constant dense<[[1.0, 2.0], [0x40400000, 4.0]]> : tensor<2x2xf32>
    %none = "onnx.NoValue"() {value} : () -> none
    %1 = "onnx.Gemm"(%arg0, %0, %none) <{transB = 1 : si64}> {onnx_node_name = "dense"}
        : (tensor<?x2xf32>, tensor<2x2xf32>, none) -> tensor<?x2xf32> loc(fused[#here, callsite("a)" at #here)])
    %2:2 = "onnx.Split"(%1, %none) {axis = 1 : si64} : (tensor<?x2xf32>, none) -> (tensor<?x1xf32>, tensor<?x1xf32>)
    %3 = "onnx.If"(%arg1) ({
      onnx.Yield %2#1 : tensor<?x1xf32>
    }, {
      %3 = onnx.Constant dense_resource<blob> : tensor<1xf32>
      %4 = "onnx.Mul"(%2#0, %3) : (tensor<?x1xf32>, tensor<1xf32>) -> tensor<?x1xf32>
      "onnx.Yield"(%4) : (tensor<?x1xf32>) -> ()
    }) : (tensor<i1>) -> tensor<?x1xf32>
    return %3 : tensor<?x1xf32>
  }
  "onnx.EntryPoint"() {func = @net} : () -> ()
}
{-# dialect_resources: { builtin: { blob: "0x040000000000C0BF" } } #-}
"""
X = np.random.default_rng(0).normal(size=(1, 4, 2, 3)).astype(np.float32)
T = "tensor<1x4x2x3xf32>"


def load(text):
    return nbmodel.load(text.encode())


def function(*lines, result="tensor<*xf32>"):
    return load("\n".join([f"func.func @main_graph(%x: {T}) -> {result} {{", *lines, f"return %y : {result}", "}"]))


def unary(op, attrs="", result="tensor<*xf32>"):
    return function(f'%y = "onnx.{op}"(%x) {{{attrs}}} : ({T}) -> {result}', result=result)


def computed(model, **feed):
    proto = model.to_proto()
    onnx.checker.check_model(proto, full_check=True)
    return next(iter(run(proto, feed or {"x": X}).values()))


def opaque(model):
    return [node.op for node in model.snapshot.index.nodes.values() if node.domain == "nbmodel.opaque"]


@pytest.mark.parametrize("folder", shared_cases("formats/mlir/*"))
def test_each_case_has_its_recorded_shapes_and_outputs(folder):
    case = json.loads((folder / "case.json").read_text())
    model = nbmodel.load(folder / case["model"])
    assert [value.name for value in model.snapshot.inputs] == list(case["inputs"])
    assert [value.name for value in model.snapshot.main.outputs] == list(case["outputs"])
    assert not [finding for finding in model.findings if finding.severity != "note"]
    proto = model.to_proto()
    onnx.checker.check_model(proto, full_check=True)
    del proto.graph.value_info[:]
    shapes = nbmodel.load(proto).shapes
    for name, dims in case["shapes"].items():
        assert [dim if isinstance(dim, int) else None for dim in shapes[name].shape] == dims, name
    for value, name in case.get("node_names", {}).items():
        assert model.snapshot.node(name).outputs[0] in (value, f"{value}#0")
    assert f" {case['elided']} weights" in model.stand_ins if "elided" in case else not model.stand_ins
    if case["expect"] == "runs":
        recorded = np.load(folder / "io.npz")
        for name, array in run(proto, {name: recorded[f"in:{name}"] for name in case["inputs"]}).items():
            np.testing.assert_allclose(array, recorded[f"out:{name}"], rtol=1e-4, atol=1e-7)


@pytest.mark.skipif(not SHARED.exists(), reason="the outside corpus is absent")
def test_the_matting_network_is_rewritten_exactly_and_carries_its_state():
    model = nbmodel.load(SHARED / "formats/mlir/rvm_segmentation")
    rewritten = model.apply("pool-pads").apply("fuse-hard-swish")
    nodes = rewritten.snapshot.main.nodes
    assert not any(node.attrs.get("ceil_mode") or node.op == "Div" for node in nodes[20:])
    assert sum(node.op == "HardSwish" for node in nodes) == 20
    frames = np.random.default_rng(0).integers(0, 256, (2, 1, 180, 320, 4), np.uint8)
    results = []
    for proto in (model.to_proto(), rewritten.to_proto()):
        state = {f"r{n}i": np.zeros(model.shapes[f"r{n}i"].shape, np.float32) for n in range(1, 5)}
        for frame in frames:
            outputs = run(proto, {"src": frame, **state})
            state = {name: outputs[f"{name[:2]}o"] for name in state}
        results.append(outputs)
    for name, array in results[0].items():
        assert np.isfinite(array).all()
        np.testing.assert_allclose(results[1][name], array, atol=1e-3)


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_regions_results_locations_and_resources(save):
    model = nbmodel.load(save(SAMPLE))
    x = np.float32([[1, 10]])
    assert computed(model, x=x, arg1=np.array(True)).item() == 43
    assert computed(model, x=x, arg1=np.array(False)).item() == 21 * -1.5
    assert str(model.shapes["2#1"]) == "float32 batch×1"
    assert model.snapshot.node("dense").metadata["nbmodel.origin.op"] == "onnx.Gemm"


@pytest.mark.parametrize(
    ("literal", "type", "expected"),
    [
        ("dense<7>", "2x300xi64", np.full((2, 300), 7)),
        ('dense<"0x0000803F">', "3xf32", np.float32([1, 1, 1])),
        ('dense<"0x0102">', "2xui8", np.uint8([1, 2])),
        ('dense<"0x05">', "3xi1", np.array([True, False, True])),
        ("dense<[0xFC00, 1.5]>", "2xf16", np.float16([-np.inf, 1.5])),
        ("dense<[(1.0, 2.0)]>", "1xcomplex<f32>", np.complex64([1 + 2j])),
        ('dense<["a>\\22", "\\C3\\A9"]>', "2x!onnx.String", np.array(['a>"', "é"], object)),
        ("dense<>", "0x3xf32", np.zeros((0, 3), np.float32)),
    ],
)
def test_constants_in_each_form(literal, type, expected):
    model = function(f"%y = onnx.Constant {literal} : tensor<{type}>", result=f"tensor<{type}>")
    np.testing.assert_array_equal(model.weight("y"), expected, strict=True)


def softmax(array, axis):
    return np.exp(array) / np.exp(array).sum(axis, keepdims=True)


@pytest.mark.parametrize(
    ("op", "attrs", "expected"),
    [
        ("ReduceMeanV13", "axes = [2, 3], keepdims = 0 : si64", X.mean((2, 3))),
        ("ReduceSum", "axes = [1]", X.sum(1, keepdims=True)),
        ("UnsqueezeV11", "axes = [0]", X[None]),
        ("ClipV6", "max = 5.0E-1 : f32", np.minimum(X, 0.5)),
        ("PadV2", "pads = [0, 0, 0, 1, 0, 0, 0, 0], value = 2.0 : f32", np.insert(X, 0, 2, axis=3)),
        ("SoftmaxV11", "axis = 2 : si64", softmax(X, (2, 3))),
        ("Softmax", "axis = 2 : si64", softmax(X, 2)),
        ("UpsampleV7", "scales = [1.0 : f32, 1.0 : f32, 3.0 : f32, 1.0 : f32]", X.repeat(3, 2)),
        ("MaxPoolSingleOut", "kernel_shape = [2, 3], compiler.note = #a.b<{c = [1]}>", X.max((2, 3), keepdims=True)),
        ("Cast", "saturate = 1 : si64, to = f32", X),
        ("LeakyRelu", "alpha = 2 : si64", np.where(X < 0, 2 * X, X)),
        ("Gelu", 'approximate = "none"', X * (1 + np.vectorize(math.erf)(X / 2**0.5)) / 2),
    ],
)
def test_operators_of_any_age_mean_what_they_did(op, attrs, expected):
    np.testing.assert_allclose(computed(unary(op, attrs)), expected, atol=1e-5)


def test_old_group_normalization_has_a_scale_for_each_group():
    model = function(
        "%s = onnx.Constant dense<[2.0, 3.0]> : tensor<2xf32>",
        f'%y = "onnx.GroupNormalizationV18"(%x, %s, %s) {{num_groups = 2 : si64}} '
        f": ({T}, tensor<2xf32>, tensor<2xf32>) -> {T}",
    )
    groups, scale = X.reshape(2, -1), np.float32([[2], [3]])
    expected = (groups - groups.mean(1, keepdims=True)) / np.sqrt(groups.var(1, keepdims=True) + 1e-5) * scale + scale
    np.testing.assert_allclose(computed(model), expected.reshape(X.shape), atol=1e-4)


def test_the_dialects_own_operators():
    model = function(
        '%none = "onnx.NoValue"() {value} : () -> none',
        f'%n = "onnx.Dim"(%x) {{axis = 3 : si64}} : ({T}) -> tensor<1xi64>',
        "%s = onnx.ConstantOfShape(%n) {value = dense<2.0> : tensor<1xf32>} : (tensor<1xi64>) -> tensor<?xf32>",
        f'%r, %i = "onnx.RMSLayerNormalization"(%x, %s, %s) : ({T}, tensor<?xf32>, tensor<?xf32>) -> ({T}, none)',
        f'%y = "onnx.Custom"(%r) {{function_name = "QuickGelu", domain_name = "com.microsoft", alpha = 0.0 : f32}} '
        f": ({T}) -> {T}",
        result=T,
    )
    np.testing.assert_allclose(computed(model), X / np.sqrt((X**2).mean(3, keepdims=True) + 1e-5) + 1, atol=1e-5)


def test_a_name_on_the_function_wins_over_a_value_of_that_number():
    model = load(f"""func @f(%a: {T}) -> ({T}, {T}) attributes {{input_names = ["1"], output_names = ["0", "z"]}} {{
        %0 = "onnx.Neg"(%a) : ({T}) -> {T}
        %1 = "onnx.Relu"(%0) : ({T}) -> {T}
        "std.return"(%1, %a) : ({T}, {T}) -> () }}""")
    outputs = run(model.to_proto(), {"1": X})
    assert (outputs["0"] == np.maximum(-X, 0)).all()
    assert (outputs["z"] == X).all()


@pytest.mark.parametrize(("op", "attrs"), [("Fancy", ""), ("Relu", "leak = 1.0 : f32"), ("Softmax", 'axis = "last"')])
def test_an_unknown_operator_or_attribute_is_opaque_and_keeps_its_written_type(op, attrs):
    model = unary(op, attrs, T)
    assert opaque(model) == [f"onnx.{op}"]
    assert model.shapes["y"].shape == X.shape
    assert [finding.node for finding in model.findings] == ["y"]


def test_a_loop_keeps_its_state_and_passes_over_the_notes_on_its_body():
    scalars = "tensor<i64>, tensor<i1>"
    model = function(
        "%n = onnx.Constant dense<3> : tensor<i64>",
        "%go = onnx.Constant dense<true> : tensor<i1>",
        f'%y = "onnx.Loop"(%n, %go, %x) ({{ ^bb0(%i: tensor<i64>, %c: tensor<i1>, %s: {T}):',
        f'  %t = "onnx.Add"(%s, %x) : ({T}, {T}) -> {T}',
        f'  onnx.Yield {{onnx_node_name = "end"}} %c, %t : tensor<i1>, {T}',
        f'}}) {{input_dim_params = ["", "", ""], input_names = ["i", "c", "s"]}} : ({scalars}, {T}) -> {T}',
        result=T,
    )
    np.testing.assert_allclose(computed(model), 4 * X, rtol=1e-6)


def test_elided_quantized_weights_get_stand_ins_too():
    model = function(
        "%q = onnx.Constant dense_resource<__elided__> : tensor<2x3xi8>",
        "%s = onnx.Constant dense<0.01> : tensor<f32>",
        '%w = "onnx.DequantizeLinear"(%q, %s) {block_size = 0} : (tensor<2x3xi8>, tensor<f32>) -> tensor<2x3xf32>',
        f'%y = "onnx.Add"(%x, %w) : ({T}, tensor<2x3xf32>) -> tensor<*xf32>',
    )
    assert "1 weight" in model.stand_ins
    np.testing.assert_allclose(computed(model), X + model.weight("q") * 0.01, atol=1e-5)


def test_a_wrong_written_type_is_a_finding():
    assert unary("Relu", result="tensor<1x4x2x5xf32>").findings


def test_elided_weights_get_stand_ins_that_keep_a_variance_positive():
    model = function(
        *(f"%{name} = onnx.Constant dense_resource<__elided__> : tensor<4xf32>" for name in "sbmv"),
        f'%y = "onnx.BatchNormalizationInferenceMode"(%x, %s, %b, %m, %v) : ({T}{", tensor<4xf32>" * 4}) -> {T}',
    )
    assert "4 weights" in model.stand_ins
    assert np.isfinite(computed(model)).all()


def test_an_elided_shape_follows_from_the_written_type():
    model = function(
        "%s = onnx.Constant dense_resource<__elided__> : tensor<2xi64>",
        f'%y = "onnx.Reshape"(%x, %s) : ({T}, tensor<2xi64>) -> tensor<?x6xf32>',
    )
    assert not model.stand_ins
    assert (computed(model) == X.reshape(4, 6)).all()


def test_an_elided_setting_is_never_made_up():
    model = function(
        "%p = onnx.Constant dense_resource<__elided__> : tensor<8xi64>",
        f'%y = "onnx.Pad"(%x, %p) : ({T}, tensor<8xi64>) -> tensor<1x4x4x5xf32>',
    )
    assert opaque(model) == ["MissingValues", "onnx.Pad"]
    assert model.shapes["y"].shape == (1, 4, 4, 5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"onnx.Mul"(', '"onnx.Mul"[', r"line 15, column 22: `\["),
        ("(%2#0, %3)", "(%2#0, %9)", "line 15, column 29: `%9` is read, but not defined"),
        (", 4.0]]", "]]", r"line 6, column 24: this is not a tensor<2x2xf32> \(it has 3 values"),
        ("%2:2", "%2:3", "line 10, column 5: the operation has 3 results"),
        ("%none = ", "%0 = ", "line 7, column 10: `%0` is defined twice"),
        ("{func = @net}", "{func = @other}", "the entry point `other` is not defined"),
        ("return %3", "%m = memref.alloc() {a} : memref<2xf32> return %3", "another dialect"),
        ("dense_resource<blob> : tensor<1xf32>", "dense<1.0> : tensor<99999x99999xf32>", "the limit"),
    ],
)
def test_a_fault_in_the_text_is_named_with_its_place(old, new, message):
    with pytest.raises(NbmodelError, match=message):
        load(SAMPLE.replace(old, new))


def test_deep_nesting_is_refused():
    def nested(depth):
        opening = '%y = "onnx.If"(%x) ({ onnx.Yield %x : tensor<i1> }, {\n' * depth
        closing = "onnx.Yield %y : tensor<i1> }) : (tensor<i1>) -> tensor<i1>\n" * depth
        core = '%y = "onnx.Not"(%x) : (tensor<i1>) -> tensor<i1>'
        return load(
            f"func.func @f(%x: tensor<i1>) -> tensor<i1> {{ {opening} {core} {closing} return %y : tensor<i1> }}"
        )

    assert len(nested(30).scopes) == 61
    with pytest.raises(NbmodelError, match="more than 30 deep"):
        nested(3000)
    with pytest.raises(NbmodelError, match="nests"):
        unary("Relu", "a = " + "[" * 20000 + "]" * 20000)


def test_time_grows_in_line_with_the_text():
    def seconds(count):
        lines = [f'%{n + 1} = "onnx.Relu"(%{n}) : ({T}) -> {T}' for n in range(count)]
        start = time.process_time()
        load(f"func.func @f(%0: {T}) -> {T} {{ {' '.join(lines)} return %{count} : {T} }}")
        return time.process_time() - start

    seconds(1)
    assert seconds(3000) < 30 * seconds(300)


def test_a_damaged_text_opens_or_is_refused():
    rng = random.Random(0)
    words = re.findall(r"\w+|\s+|.", SAMPLE)
    opened = 0
    for _ in range(400):
        damaged = list(words)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(damaged))
            alike = [word for word in words if word[0].isalnum() == damaged[at][0].isalnum()]
            damaged[at] = rng.choice([" ", "-1", "9" * 30, *rng.sample(alike, 5)])
        with contextlib.suppress(NbmodelError):
            opened += bool(load("".join(damaged)).shapes)
    assert 40 < opened < 360
