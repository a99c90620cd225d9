"""Judging for a target, and moving a model to the opset that it takes."""

import numpy as np
import onnx
import pytest

import nbmodel
from nbmodel.repairs.opsets.restamp import restamped
from tests.injection.real import REAL
from tests.injection.scoring import faults_of, generated, restores
from tests.samples import parse, run, snapshot

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
BLOCK = """g (float[n,3,4] x) => (float[n,3,4] y) {
    a = LayerNormalization(x, scale)
    b = Gelu(a)
    c = Softmax<axis=1>(b)
    m = ReduceMean(c, last)
    d = Sub(c, m)
    p, q = Split<axis=2, num_outputs=2>(d)
    e = Concat<axis=2>(q, p)
    rows = Shape<end=2>(x)
    sizes = Concat<axis=0>(rows, last)
    y = Reshape<allowzero=1>(e, sizes) }"""


@pytest.mark.parametrize(
    ("target", "opset", "ir"),
    [("1.16", 19, 9), ("onnxruntime 1.12.1", 17, 8), ("ort-1.8", 14, 7), ("opset 13", 13, 10), ("11", 11, 10)],
)
def test_a_transformer_block_is_moved_to_its_target_and_computes_the_same(target, opset, ir):
    proto = parse(BLOCK, opset=21, scale=(4,), last=[-1])
    assert not nbmodel.load(proto).findings
    model = nbmodel.load(proto).with_target(target)
    assert "opset-too-new" in [finding.code for finding in model.findings]
    repaired = model.repair()
    assert (repaired.snapshot.opset, repaired.snapshot.header.ir_version) == (opset, ir)
    assert restores(repaired, run(proto, {"x": X}), {"x": X})


def test_generated_networks_go_down_to_any_opset_or_say_why_not():
    moved = 0
    for seed in range(40):
        proto, feed = generated(seed)
        repaired = nbmodel.load(proto).with_target(f"opset {(9, 11, 12, 13, 17)[seed % 5]}").repair()
        if left := faults_of(repaired.findings):
            assert "`restamp` does not apply" in left[0].message
        else:
            assert restores(repaired, run(proto, feed), feed, 1e-3), seed
            moved += bool(repaired.steps)
    assert moved > 12


@pytest.mark.hub
def test_minilm_goes_up_to_opset_21_and_down_to_13():
    proto, feed = REAL["minilm"]()
    newer = nbmodel.load(proto).apply("convert-opset", version=21)
    assert restores(newer.with_target("opset 13").repair(), run(proto, feed), feed)


@pytest.mark.parametrize("target", ["1.2", "2.0", "opset 3", "opset 999", "tensorrt"])
def test_an_unknown_target_is_refused(target):
    with pytest.raises(nbmodel.NbmodelError, match="not a known target"):
        nbmodel.load(parse("g (float[1] x) => (float[1] y) { y = Relu(x) }")).with_target(target)


@pytest.mark.parametrize(
    ("nodes", "rank", "start", "version"),
    [
        ("i = ArgMax(x) y = OneHot<axis=-2>(i, depth, pair)", 4, 11, 9),
        ("s = Shape<start=-2>(x) y = Cast<to=1>(s)", 1, 15, 13),
        ("y = LogSoftmax<axis=0>(x)", 3, 13, 11),
        ("y = Softmax(x)", 3, 11, 13),
        ("y = Clip(x, low, high)", 3, 13, 7),
    ],
)
def test_a_node_keeps_its_meaning_in_another_opset(nodes, rank, start, version):
    weights = {"depth": np.int64(5), "pair": np.float32([0, 1]), "low": np.float32(-0.5), "high": np.float32(0.5)}
    text = f"g (float[2,3,4] x) => (float[{','.join('?' * rank)}] y) {{ {nodes} }}"
    moved = restamped(snapshot(text, opset=start, **weights), version).to_proto()
    onnx.checker.check_model(moved, full_check=True)
    expected = run(parse(text, opset=start, **weights), {"x": X})["y"]
    np.testing.assert_allclose(run(moved, {"x": X})["y"], expected, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("nodes", "start", "version"), [("y = Mod(x, high)", 28, 26), ("y = Clip(x, high, low)", 13, 9)]
)
def test_a_node_that_an_older_opset_cannot_run_is_refused(nodes, start, version):
    text = f"g (float[4] x) => (float[4] y) {{ {nodes} }}"
    with pytest.raises(nbmodel.NbmodelError, match="means something else"):
        restamped(snapshot(text, opset=start, low=np.float32(0), high=np.float32(2)), version)
