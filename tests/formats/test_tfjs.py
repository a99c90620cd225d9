import json

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbmodel
from nbmodel import NbmodelError
from tests.formats.foreign_models import graph_model, seeded, write
from tests.samples import run

WEIGHTS = {name: seeded(name, (1, 300)) for name in "abc"}
SUMS = [("xa", "AddV2", "x a", {}), ("y", "AddN", "xa:0 b c ^x", {})]
VALID = {"padding": "VALID", "strides": [1, 1, 1, 1]}


def faults(model):
    return {finding.code: finding for finding in model.findings if finding.severity != "note"}


def in_shards(folder, **changed):
    """Three shards of 1,200 bytes, each of which holds one weight."""
    document, files = graph_model({"x": (1, 300)}, WEIGHTS, *SUMS, shards=3)
    files |= {f"{name}.bin": change(files[f"{name}.bin"]) for name, change in changed.items()}
    return nbmodel.load(write(folder, "model.json", document, {k: v for k, v in files.items() if v is not None}))


@given(st.integers(1, 9))
def test_weights_span_shards_and_nodes_come_in_any_order(tmp_path_factory, shards):
    document, files = graph_model({"x": (-1, 300)}, WEIGHTS, *SUMS[::-1], shards=shards)
    model = nbmodel.load(write(tmp_path_factory.mktemp("model"), "model.json", document, files))
    np.testing.assert_allclose(run(model.to_proto(), {"x": WEIGHTS["a"] * 0})["y"], sum(WEIGHTS.values()), atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "quantization", "expected"),
    [
        ("float32", {"dtype": "uint8", "scale": 0.5, "min": -1}, [-1, 0.5]),
        ("int32", {"dtype": "uint16", "scale": 0.5, "min": -1}, [-1, 1]),
        ("float32", {"dtype": "float16"}, [0, 3]),
    ],
)
def test_quantized_weights_are_restored(dtype, quantization, expected, tmp_path):
    document, _ = graph_model({}, {"w": np.zeros(2, dtype)}, ("y", "Identity", "w", {}))
    document["weightsManifest"][0]["weights"][0]["quantization"] = quantization
    path = write(tmp_path, "model.json", document, {"shard1.bin": np.array([0, 3], quantization["dtype"]).tobytes()})
    assert nbmodel.load(path).weight("w").tolist() == expected


def test_weights_after_a_string_are_found(tmp_path):
    document, files = graph_model({"x": (1, 300)}, WEIGHTS, *SUMS)
    document["weightsManifest"][0]["weights"].insert(0, {"name": "label", "shape": [2], "dtype": "string"})
    path = write(tmp_path, "model.json", document, {"shard1.bin": b"\3\0\0\0cat\0\0\0\0" + files["shard1.bin"]})
    np.testing.assert_array_equal(nbmodel.load(path).weight("c"), WEIGHTS["c"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: None, "1 of 3 weight shards is missing: `shard2.bin`"),
        (lambda data: data[:1000], "is short: `shard2.bin` (1,000 bytes instead of 1,200)"),
        (lambda data: data + b"\r", "is too long: `shard2.bin` (1,201 bytes instead of 1,200)"),
        (lambda data: b"<!DOCTYPE html>".ljust(1200), "text in place of weights, a web page (HTML): `shard2.bin`"),
    ],
)
def test_a_bad_shard_is_named_with_the_tensors_that_it_hits(change, words, tmp_path):
    model = in_shards(tmp_path, shard2=change)
    fault = faults(model)["shard-fault"]
    assert words in fault.message and list(fault.culprits) == ["b"] and model.stand_ins
    np.testing.assert_array_equal(model.weight("c"), WEIGHTS["c"])


def test_a_tail_on_the_last_shard_is_only_a_warning(tmp_path):
    model = in_shards(tmp_path, shard3=lambda data: data + b"\0")
    assert faults(model)["shard-fault"].severity == "warning" and not model.stand_ins


def test_short_shards_get_the_numbers_of_the_browsers_error(tmp_path):
    message = faults(in_shards(tmp_path, shard1=lambda data: data[:400]))["shard-fault"].message
    assert "runs out at `c`: the tensor should have 300 values but has 100" in message


@pytest.mark.parametrize("way", ["../shard1.bin", "..\\shard1.bin", "{outside}", "link.bin"])
def test_a_shard_outside_the_folder_is_not_read(way, tmp_path):
    document, files = graph_model({"x": (1, 300)}, WEIGHTS, *SUMS)
    (outside := tmp_path / "shard1.bin").write_bytes(files["shard1.bin"])
    (folder := tmp_path / "model").mkdir()
    (folder / "link.bin").symlink_to(outside)
    document["weightsManifest"][0]["paths"] = [way.format(outside=outside)]
    model = nbmodel.load(write(folder, "model.json", document))
    assert "outside the model's folder" in faults(model)["shard-fault"].message
    assert not np.array_equal(model.weight("a"), WEIGHTS["a"])


def test_a_queue_becomes_an_input_whose_sizes_stay_free(tmp_path):
    document, files = graph_model(
        {},
        {"kernel": np.ones((1, 1, 3, 1), np.float32)},
        ("queue", "FIFOQueueV2", "", {"capacity": 20}),
        ("next", "QueueDequeueV2", "queue", {"component_types": ["DT_FLOAT", "DT_FLOAT"]}),
        ("y", "Conv2D", "next kernel", VALID),
    )
    model = nbmodel.load(write(tmp_path, "model.json", document, files), {"next": (1, 4, 5, 3)})
    assert list(faults(model)) == ["queue-input"] and model.shapes["y"].shape == (1, 4, 5, 1)
    fixed = model.repair()
    assert not fixed.findings and fixed.shapes["y"].shape == (1, 4, 5, 1)
    onnx.checker.check_model(fixed.to_proto(), full_check=True)
    assert run(fixed.to_proto(), {"next": np.ones((2, 1, 1, 3), np.float32)})["y"].ravel().tolist() == [3, 3]


def test_a_queue_that_states_its_shapes_passes_them_on(tmp_path):
    document, files = graph_model(
        {},
        {},
        ("queue", "FIFOQueueV2", "", {}),
        ("next", "QueueDequeueV2", "queue", {"component_types": ["DT_FLOAT"]}),
        ("y", "Relu", "next", {}),
    )
    document["modelTopology"]["node"][0]["attr"] = {"shapes": {"list": {"shape": [{"dim": [{"size": "7"}]}]}}}
    fixed = nbmodel.load(write(tmp_path, "model.json", document, files)).repair()
    assert not fixed.findings and fixed.shapes["y"].shape == (7,)


def dilated(folder, crops, **conv):
    amounts = {"block": [2, 3], "paddings": [[2, 3], [3, 4]], "crops": crops}
    document, files = graph_model(
        {"x": (2, 7, 5, 2)},
        {"kernel": seeded("k", (3, 3, 2, 2)), "bias": seeded("b", 2)} | {k: np.int32(v) for k, v in amounts.items()},
        ("cells", "SpaceToBatchND", "x block paddings", {}),
        ("conv", "_FusedConv2D", "cells kernel bias", VALID | {"fused_ops": ["BiasAdd", "Relu"]} | conv),
        ("y", "BatchToSpaceND", "conv block crops", {}),
    )
    return nbmodel.load(write(folder, "model.json", document, files))


def test_a_triple_folds_into_a_dilated_convolution(tmp_path):
    model = dilated(tmp_path, [[0, 1], [0, 1]])
    folded, feed = model.apply("fold-dilations"), {"x": seeded("x", (2, 7, 5, 2))}
    assert [node.op for node in folded.snapshot.main.nodes] == ["Transpose", "Transpose", "Conv", "Relu", "Transpose"]
    assert folded.snapshot.node("conv").attrs["pads"] == (2, 3, 2, 3)
    np.testing.assert_allclose(run(folded.to_proto(), feed)["y"], run(model.to_proto(), feed)["y"], atol=1e-5)


@pytest.mark.parametrize(("crops", "conv"), [([[3, 0], [0, 0]], {}), ([[0, 1], [0, 1]], {"padding": "SAME"})])
def test_a_triple_that_is_no_dilated_convolution_is_left(crops, conv, tmp_path):
    assert not dilated(tmp_path, crops, **conv).findings


def test_a_loop_is_one_finding_and_no_cycle():
    document, _ = graph_model(
        {"x": (1,)},
        {},
        ("again", "NextIteration", "both:1", {}),
        ("merge", "Merge", "x again", {}),
        ("both", "Switch", "merge x", {}),
        ("y", "Exit", "both", {}),
    )
    document["weightsManifest"] = []
    errors = [
        finding for finding in nbmodel.load(json.dumps(document).encode()).findings if finding.severity == "error"
    ]
    assert [("control flow" in finding.message, len(finding.culprits)) for finding in errors] == [(True, 4)]


def test_a_layers_model_is_told_how_to_convert():
    with pytest.raises(NbmodelError, match="tfjs_graph_model"):
        nbmodel.load(b'{"format": "layers-model", "modelTopology": {"model_config": {}}}')
