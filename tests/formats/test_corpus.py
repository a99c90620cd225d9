"""Every MXNet, TF.js and NNVM case of the outside corpus does what its case.json expects."""

import json
import runpy
import shutil

import numpy as np
import onnx
import pytest

import nbmodel
from nbmodel.formats.foreign import BLOCK
from tests.samples import SHARED, run, shared_cases

CASES = [case for format in ("mxnet", "tfjs", "nnvm") for case in shared_cases(f"formats/{format}/*")]


def opened(folder, tmp_path):
    case = json.loads((folder / "case.json").read_text())
    if "manifest" in case:
        runpy.run_path(str(SHARED / "formats/seeded.py"))["write_shards"](folder, tmp_path)
        folder = tmp_path
    return case, nbmodel.load(folder, case["inputs"])


def named(name):
    folder = SHARED / "formats" / name
    if not folder.is_dir():
        pytest.skip("the outside corpus is absent")
    return folder


def assert_shapes(model, shapes):
    assert {name: list(model.shapes[name].shape or ()) for name in shapes} == shapes


def assert_outputs(model, folder):
    recorded = np.load(folder / "io.npz")
    proto = model.to_proto()
    onnx.checker.check_model(proto, full_check=True)
    outputs = run(proto, {key[3:]: recorded[key] for key in recorded if key.startswith("in:")})
    assert {f"out:{name}" for name in outputs} == {key for key in recorded if key.startswith("out:")}
    for name, output in outputs.items():
        expected = recorded[f"out:{name}"]
        assert output.shape == expected.shape
        assert np.linalg.norm(output - expected) < 1e-4 * np.linalg.norm(expected)


def errors(model):
    return [finding for finding in model.findings if finding.severity == "error"]


@pytest.mark.parametrize("folder", CASES)
def test_case(folder, tmp_path):
    case, model = opened(folder, tmp_path)
    assert_shapes(model, {key.split(":")[-1]: shape for key, shape in case.get("params", {}).items()})
    if case["expect"] == "refused":
        assert {finding.code for finding in errors(model)} == {"opaque-operator"}
        assert all(op in errors(model)[0].message for op in case["opaque"])
        assert_shapes(model, case["shapes"])
        return
    if case["expect"] == "broken" or "error" in case:
        model = model.repair()
    assert not errors(model)
    assert_shapes(model, case["shapes"] | case["outputs"])
    assert [value.name for value in model.snapshot.inputs] == list(case["inputs"])
    if folder.parent.name != "tfjs":
        assert [value.name for value in model.snapshot.main.outputs] == list(case["outputs"])
    if (folder / "io.npz").exists():
        assert_outputs(model, folder)
    else:
        feed = {name: np.ones(shape, np.float32) for name, shape in case["inputs"].items()}
        assert all(np.isfinite(output).all() for output in run(model.to_proto(), feed).values())


def test_inception_bn_fails_at_the_concat_because_of_the_first_pool(tmp_path):
    case, model = opened(named("mxnet/inception_bn_original"), tmp_path)
    (error,) = errors(model)
    assert (error.node, error.culprits[0]) == (case["error"]["node"], "max_pool_1")
    assert "fix-gamma" in {finding.code for finding in model.findings}


def test_the_padded_workaround_differs_from_the_repaired_inception_bn(tmp_path):
    original, padded = (opened(named(f"mxnet/inception_bn_{kind}"), tmp_path)[1] for kind in ("original", "padded"))
    report = nbmodel.compare(
        original.repair(), padded.repair(), {"data": np.load(named("mxnet/inception_bn_padded") / "io.npz")["in:data"]}
    )
    assert report.verdict == "different"


def test_deeplabcut_folds_into_dilated_convolutions(tmp_path):
    folder = named("tfjs/deeplabcut_resnet101")
    folded = opened(folder, tmp_path)[1].repair().apply("fold-dilations")
    assert sum(node.attrs.get("dilations") == (2, 2) for node in folded.snapshot.main.nodes) == 3
    assert not any(node.is_a("Mod") or BLOCK in node.metadata for node in folded.snapshot.main.nodes)
    assert_outputs(folded, folder)


def test_deeplabcut_served_as_its_own_shards_gets_the_browsers_numbers(tmp_path):
    folder = named("tfjs/deeplabcut_resnet101")
    for name in ("model.json", *(f"group1-shard{number}of41.bin" for number in range(1, 42))):
        shutil.copy(folder / "model.json", tmp_path / name)
    (message,) = [finding.message for finding in nbmodel.load(tmp_path).findings if finding.code == "shard-fault"]
    assert "All 41 weight shards are text in place of weights, a copy of `model.json`" in message
    assert (
        "block4/unit_3/bottleneck_v1/conv2/weights`: the tensor should have 2359296 values but has 2300067" in message
    )
