import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbmodel
from nbmodel import NbmodelError
from nbmodel.formats.foreign import origin_attributes
from nbmodel.formats.literals import literal
from tests.formats.foreign_models import params, seeded, symbol, write
from tests.samples import run

SIZES = {"data": (1, 3, 6, 6)}
X = seeded("x", SIZES["data"])
CONV = ("conv", "Convolution", "data conv_weight", {"kernel": (1, 1), "num_filter": 2, "no_bias": True})
POOL = {"kernel": (3, 3), "stride": (2, 2), "pad": (0, 0), "pool_type": "max"}
KERNEL = seeded("kernel", (2, 3, 1, 1))


def load(*operators, sizes=SIZES, **options):
    return nbmodel.load(json.dumps(symbol(*operators, **options)).encode(), sizes)


def output(model):
    return next(iter(run(model.to_proto(), {"data": X}).values()))


def faults(model):
    return {finding.code: finding for finding in model.findings if finding.severity != "note"}


def saved(folder, files):
    return write(folder, "net-symbol.json", symbol(CONV), files)


@pytest.mark.parametrize("version", range(4))
def test_params_of_every_version_are_read(version, tmp_path):
    saved(tmp_path, {"net-0000.params": params({"arg:conv_weight": KERNEL}, version)})
    model = nbmodel.load(tmp_path, SIZES)
    assert not model.findings and not model.stand_ins
    np.testing.assert_allclose(output(model), np.einsum("oi,nihw->nohw", KERNEL[..., 0, 0], X), atol=1e-5)


def test_the_latest_checkpoint_is_taken_and_named(tmp_path):
    files = {f"net-{epoch}.params": params({"arg:conv_weight": KERNEL * epoch}) for epoch in (9, 10)}
    model = nbmodel.load(saved(tmp_path, files), SIZES)
    np.testing.assert_array_equal(model.weight("conv_weight"), KERNEL * 10)
    assert "net-10.params" in model.findings[0].message


def test_a_params_file_opens_with_its_own_weights(tmp_path):
    saved(tmp_path, {f"net-{epoch}.params": params({"arg:conv_weight": KERNEL * epoch}) for epoch in (9, 10)})
    np.testing.assert_array_equal(nbmodel.load(tmp_path / "net-9.params", SIZES).weight("conv_weight"), KERNEL * 9)


def test_the_weights_of_another_symbol_are_left_alone(tmp_path):
    path = saved(tmp_path, {"other-0000.params": params({"arg:conv_weight": KERNEL}), "other-symbol.json": b"{}"})
    assert nbmodel.load(path, SIZES).stand_ins


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (params({"arg:conv_weight": KERNEL})[:70], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (params({"arg:other": KERNEL}), "lacks 1 parameter of this graph: `conv_weight`"),
    ],
)
def test_a_bad_params_file_is_a_finding(data, words, tmp_path):
    model = nbmodel.load(saved(tmp_path, {"net-0000.params": data}), SIZES)
    assert words in faults(model)["params-file"].message and model.stand_ins


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_params_linked_from_outside_the_folder_are_not_read(link, tmp_path):
    (tmp_path / "secret").write_bytes(params({"arg:conv_weight": KERNEL}))
    (folder := tmp_path / "model").mkdir()
    link(tmp_path / "secret", folder / "net-0000.params")
    model = nbmodel.load(saved(folder, {}), SIZES)
    assert "is a link" in faults(model)["params-file"].message
    assert not np.array_equal(model.weight("conv_weight"), KERNEL)


def test_weights_tell_the_input_apart_from_its_free_sizes(tmp_path):
    model = nbmodel.load(saved(tmp_path, {"net.params": params({"conv_weight": KERNEL})}))
    assert str(model.shapes["conv"]) == "float32 batch×2×height×width" and not faults(model)


def test_without_sizes_or_weights_it_says_what_is_needed_and_takes_them_later():
    model = load(CONV, sizes={})
    assert "--shape data=" in faults(model)["input-size-needed"].message
    assert model.shapes["conv"].shape[1] == 2
    sized = model.with_shapes(SIZES)
    assert not faults(sized) and sized.weight("conv_weight").shape == (2, 3, 1, 1)


def test_stand_ins_are_declared_in_the_saved_file_too(tmp_path):
    load(CONV).save(tmp_path / "net.onnx")
    assert "stand-ins" in nbmodel.load(tmp_path / "net.onnx").stand_ins


def test_a_node_remembers_its_operator_and_attributes():
    node = load(CONV).snapshot.node("conv")
    assert (node.op, node.metadata["nbmodel.origin.op"]) == ("Conv", "Convolution")
    assert origin_attributes(node) == {"kernel": "(1, 1)", "num_filter": "2", "no_bias": "True"}


@pytest.mark.parametrize(
    ("op", "attrs", "words"),
    [("Custom", {}, "does not know the operator Custom"), ("relu", {"cap": 6}, "`cap`"), ("clip", {}, "`a_min`")],
)
def test_what_is_not_understood_is_opaque_and_the_rest_opens(op, attrs, words):
    model = load(CONV, ("odd", op, "conv", attrs), ("out", "relu", "odd", {}))
    assert words in faults(model)["opaque-operator"].message
    assert model.shapes["conv"].shape == (1, 2, 6, 6) and model.snapshot.node("out").is_a("Relu")


def test_operators_that_share_a_name_stay_apart():
    document = symbol(("a", "negative", "data", {}), ("b", "relu", "a", {}))
    document["nodes"][1]["name"] = document["nodes"][2]["name"] = "fwd"
    np.testing.assert_array_equal(output(nbmodel.load(json.dumps(document).encode(), SIZES)), np.maximum(-X, 0))


def test_an_old_batch_norm_ignores_gamma_until_it_is_repaired_even_after_conversion(tmp_path):
    model = load(("bn", "BatchNorm", "data bn_gamma bn_beta", {"eps": 0.001}), block="param")
    gamma, beta, mean, var = (
        model.weight(f"bn_{p}")[:, None, None] for p in ("gamma", "beta", "moving_mean", "moving_var")
    )
    normal = (X - mean) / np.sqrt(var + 0.001)
    np.testing.assert_allclose(output(model), normal + beta, atol=1e-5)
    model.save(tmp_path / "old.onnx")
    fixed = nbmodel.load(tmp_path / "old.onnx").repair()
    assert "fix-gamma" in faults(model) and not faults(fixed)
    np.testing.assert_allclose(output(fixed), normal * gamma + beta, atol=1e-5)


def test_a_clean_up_keeps_the_learned_scale_for_its_repair():
    conv = "conv", "Convolution", "data conv_weight conv_bias", {"kernel": (1, 1), "num_filter": 2}
    model = load(conv, ("bn", "BatchNorm", "conv bn_gamma bn_beta", {}), block="param")
    cleaned = model.apply("clean-up")
    assert "fix-gamma" in faults(cleaned)
    folded = cleaned.repair().apply("clean-up")
    assert [node.op for node in folded.snapshot.main.nodes] == ["Conv"]
    np.testing.assert_allclose(output(folded), output(model.repair()), atol=1e-5)


def test_a_model_without_weights_or_sizes_says_why_it_cannot_be_compared():
    model = load(("fc", "FullyConnected", "data fc_weight fc_bias", {"num_hidden": 2}), sizes=None)
    assert "It is opaque, as the shape of a stand-in is unknown" in nbmodel.compare(model, model).reason


def test_a_new_batch_norm_that_leaves_the_default_is_no_fault():
    assert not faults(load(("bn", "BatchNorm", "data g b m v", {})))


def test_an_old_pool_that_silently_loses_a_row_is_repaired():
    model = load(("pool", "Pooling", "data", POOL), block="param")
    assert faults(model)["legacy-rounding"].culprits[0] == "pool"
    assert (output(model).shape, output(model.repair()).shape) == ((1, 3, 2, 2), (1, 3, 3, 3))
    assert not faults(model.repair()) and not faults(load(("pool", "Pooling", "data", POOL)))


def test_stand_ins_past_a_shape_fault_fit_once_it_is_repaired():
    strided = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "num_filter": 2, "no_bias": True}
    model = load(
        ("pool", "Pooling", "data", POOL),
        ("conv", "Convolution", "data conv_weight", strided),
        ("both", "Concat", "pool conv", {}),
        ("fc", "FullyConnected", "both fc_weight fc_bias", {"num_hidden": 4}),
        block="param",
    )
    assert [finding.node for finding in faults(model).values()] == ["both"]
    assert model.shapes["fc_weight"].shape == (4, 45) and output(model.repair()).shape == (1, 4)


def test_a_reference_to_no_node_is_refused():
    with pytest.raises(NbmodelError, match=r"node 3 reads \[7, 0\], which no earlier node makes"):
        nbmodel.load(json.dumps(symbol(CONV) | {"heads": [[7, 0]]}).encode())


@given(st.lists(st.integers(-9, 2**40), min_size=2, max_size=5), st.sampled_from([",", ", ", "L, "]), st.booleans())
def test_a_tuple_reads_the_same_in_every_spelling(numbers, comma, square):
    assert literal(("[{}]" if square else "({})").format(comma.join(map(str, numbers)))) == tuple(numbers)
