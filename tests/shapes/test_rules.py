import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import parse
from tests.shapes.oracle import checked, dims, zeros

operators = st.sampled_from(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
bounds = st.integers(-7, 7) | st.sampled_from([10**9, 2**31 - 1, 2**63 - 1, -(2**63) + 1, -(10**9)])


@settings(max_examples=300)
@given(bounds, bounds, st.sampled_from([1, 1, 2, 3, -1, -2]))
def test_slices_of_a_free_size(start, end, step):
    proto = parse("g (float[n] x) => (y) { y = Slice(x, a, b, c, d) }", a=[start], b=[end], c=[0], d=[step])
    assert checked(proto, *(zeros(x=size) for size in (1, 4, 9))).coverage == 1


@settings(max_examples=150)
@given(
    st.lists(st.tuples(operators, st.integers(-5, 5)), max_size=3),
    st.sampled_from([1, 7]),
)
def test_computed_bounds(steps, elem_type):
    usable = [
        (op, number) for op, number in steps if (number or op not in ("Div", "Mod")) and (op, elem_type) != ("Mod", 1)
    ]
    body = " ".join(f"v{at + 1} = {op}(v{at}, c{at})" for at, (op, _) in enumerate(usable))
    numbers = {f"c{at}": np.array([n], np.int64 if elem_type == 7 else np.float32) for at, (_, n) in enumerate(usable)}
    text = f"""g (float[n] x) => (y) {{
        s = Shape(x)  v0 = Cast<to={elem_type}>(s)  {body}
        end = Cast<to=7>(v{len(usable)})  y = Slice(x, zero, end) }}"""
    shapes = checked(parse(text, zero=[0], **numbers), *(zeros(x=size) for size in (1, 2, 7, 12)))
    assert shapes["y"].shape != (None,)


@pytest.mark.parametrize("scale", [2, 0.5, 1.5, 1 / 3, 0.7, 1.1])
def test_resize_rounds_as_float32_does(scale):
    proto = parse('g (float[1,1,n] x) => (y) { y = Resize(x, "", s) }', s=np.float32([1, 1, scale]))
    shapes = checked(proto, *(zeros(x=(1, 1, size)) for size in (3, 10, 30, 90, 170)))
    assert shapes.coverage == 1 or scale in (0.7, 1.1)


CASES = {
    "end of a slice": ("y = Slice(x, a, b, c)", {"a": [0], "b": [10**9], "c": [2]}, ["b", 4, "h", "w"]),
    "cut to 5": ("y = Slice(x, a, b, c)", {"a": [0], "b": [5], "c": [2]}, ["b", 4, "min(h, 5)", "w"]),
    "reshape": ("y = Reshape(x, a)", {"a": [0, 2, -1]}, ["b", 2, "2*h*w"]),
    "computed reshape": (
        "s = Shape(x) n = Gather(s, a) m = Unsqueeze(n, c) t = Concat<axis=0>(b, m) y = Reshape(x, t)",
        {"a": 3, "b": [-1], "c": [0]},
        ["4*b*h", "w"],
    ),
    "pad to a multiple": (
        "s = Shape<start=3>(x) n = Neg(s) m = Mod(n, a) p = Concat<axis=0>(b, m) y = Pad(x, p)",
        {"a": [8], "b": [0] * 7},
        ["b", 4, "h", "8*((w + 7) // 8)"],
    ),
    "sizes through floats": (
        's = Shape(x) f = Cast<to=1>(s) m = Mul(f, a) c = Ceil(m) t = Cast<to=7>(c) y = Resize(x, "", "", t)',
        {"a": np.float32([1, 1, 0.5, 0.25])},
        ["b", 4, "(h + 1) // 2", "(w + 3) // 4"],
    ),
    "expand with -1": (
        "s = Shape<end=1>(x) t = Concat<axis=0>(s, a) e = Equal(t, a) u = Where(e, b, t) y = Expand(c, u)",
        {"a": [-1], "b": [1], "c": (1, 5)},
        ["b", 5],
    ),
    "range": ("s = Shape(x) n = Gather(s, a) y = Range(b, n, a)", {"a": 2, "b": 0}, ["(h + 1) // 2"]),
    "uneven split": ("z, y = Split<axis=1>(x, a)", {"a": [1, 3]}, ["b", 3, "h", "w"]),
    "valid window": (
        "c = Conv(x, k) s = Shape<start=2>(c) d = Div(s, a) y = ConstantOfShape(d)",
        {"k": (1, 4, 3, 3), "a": [2]},
        ["h // 2 - 1", "w // 2 - 1"],
    ),
    "einsum": ('y = Einsum<equation="...ij,...kj->...ik">(x, x)', {}, ["b", 4, "h", "h"]),
    "sequence": (
        "s = SplitToSequence<axis=1, keepdims=0>(x) y = ConcatFromSequence<axis=-1, new_axis=1>(s)",
        {},
        ["b", "h", "w", 4],
    ),
    "onnx's rule": ("y = RoiAlign(x, a, b)", {"a": (3, 4), "b": [0, 0, 0]}, [3, 4, 1, 1]),
}


@pytest.mark.parametrize("case", CASES)
def test_sizes_are_short_formulas(case):
    body, weights, expected = CASES[case]
    proto = parse(f"g (float[b,4,h,w] x) => (y) {{ {body} }}", **weights)
    assert dims(checked(proto, zeros(x=(1, 4, 4, 9)), zeros(x=(3, 4, 11, 16)))["y"]) == expected


@pytest.mark.parametrize(
    ("opset", "body", "expected"),
    [
        (9, "y = Slice<starts=[1], ends=[3], axes=[1]>(x)", [1, 2, "h", "w"]),
        (9, "y = Pad<pads=[0,0,1,0,0,0,2,0]>(x)", [1, 4, "h + 3", "w"]),
        (7, "y = Upsample<scales=[1.0,1.0,2.0,2.0]>(x)", [1, 4, "2*h", "2*w"]),
        (11, "y = Squeeze<axes=[0]>(x)", [4, "h", "w"]),
        (9, "y, i = TopK<k=2, axis=1>(x)", [1, 2, "h", "w"]),
    ],
)
def test_old_opsets(opset, body, expected):
    proto = parse(f"g (float[1,4,h,w] x) => (y) {{ {body} }}", opset=opset)
    assert dims(checked(proto, zeros(x=(1, 4, 5, 6)))["y"]) == expected


def test_labels_picked_from_a_list_form_a_row():
    header = '<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 1]>'
    proto = parse(header + "g (int64[n,1] i) => (y) { y = ai.onnx.ml.ArrayFeatureExtractor(labels, i) }", labels=(3,))
    assert dims(checked(proto, {"i": np.zeros((4, 1), np.int64)})["y"]) == [1, "n"]


def contrib(signature, body, **weights):
    return parse(
        f'<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]> g ({signature}) => (y) {{ {body} }}', **weights
    )


def test_onnxruntimes_fused_operators():
    body = """a = com.microsoft.Attention<num_heads=2>(x, qkv, bias)
        n, "", "", sum = com.microsoft.SkipLayerNormalization(a, x, gamma)
        y = com.microsoft.FusedMatMul<transB=1>(n, sum)"""
    shapes = checked(contrib("float[b,s,8] x", body, qkv=(8, 24), bias=(24,), gamma=(8,)), zeros(x=(2, 5, 8)))
    assert dims(shapes["y"]) == ["b", "s", "s"]


def test_a_quantized_gemm_has_the_type_of_its_zero_point():
    body = 'q = QuantizeLinear(x, s, z) y = com.microsoft.QGemm<transB=1>(q, s, z, w, s, z, "", s, z)'
    proto = contrib("float[b,8] x", body, s=np.float32(1), z=np.uint8(0), w=np.ones((3, 8), np.uint8))
    assert str(checked(proto, zeros(x=(2, 8)))["y"]) == "uint8 b×3"


@pytest.mark.parametrize(("past", "total"), [(0, 1), (3, 4), (9, 4)])
def test_a_grouped_query_cache_grows_or_is_a_fixed_buffer(past, total):
    signature = "float[1,s,32] q, float[1,s,16] k, float[1,1,past,16] cache, int32[1] last, int32 total"
    body = """y, keys, values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
        q, k, k, cache, cache, last, total)"""
    feed = zeros(q=(1, 1, 32), k=(1, 1, 16), cache=(1, 1, past, 16))
    feed |= {"last": np.int32([total - 1]), "total": np.array(total, np.int32)}
    assert dims(checked(contrib(signature, body), feed)["y"]) == [1, "s", 32]


def test_attention_with_a_cache():
    body = 'y, keys, values = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, "", "", "", cache, cache)'
    proto = contrib("float[1,s,8] x, float[1,2,past,4] cache", body)
    assert dims(checked(proto, zeros(x=(1, 2, 8), cache=(1, 2, 3, 4)))["keys"]) == [1, 2, "past + s", 4]
