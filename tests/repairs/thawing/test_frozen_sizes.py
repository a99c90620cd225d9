import json

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import nbmodel
from tests.repairs.thawing.exports import BLOCKS, FORMS, WIDTH, assert_works, export
from tests.samples import parse, run, shared_cases


def faults(model):
    return [finding for finding in model.findings if finding.severity != "note"]


@given(
    BLOCKS,
    st.sampled_from([1, 1, 2, 4]),
    st.sampled_from([1, 3, 4, 8]),
    FORMS,
    st.sampled_from([0, 3, 8]),
    st.booleans(),
)
def test_a_frozen_batch_is_found_and_freed(blocks, batch, length, form, looked_at, annotated):
    # What the first trip of a loop asks of a free size is not known, since there may be no trip.
    assume(looked_at or "loop" not in blocks)
    blocks = [*blocks, "classify"]
    proto = export(blocks, batch, length, form, declared="N", annotated=annotated)
    model = nbmodel.load(proto, shapes={"x": (looked_at, WIDTH, length)} if looked_at else None)
    (finding,) = [finding for finding in faults(model) if finding.code not in ("stale-value-info", "wrong-output")]
    assert finding.repairs[0].name == "free-reshapes"
    assert finding.culprits[0].startswith(("Reshape", "Concat"))
    assert_works(model.repair().with_shapes({}), blocks, 3, length)


@given(BLOCKS, st.sampled_from([1, 2]), FORMS, st.booleans())
def test_a_batch_that_was_edited_by_hand_is_carried_through(blocks, batch, form, annotated):
    blocks = [*blocks, "classify"]
    assert_works(nbmodel.load(export(blocks, batch, 5, form, 6, annotated)).repair(), blocks, 6, 5)


@pytest.mark.parametrize("shapes", [None, {"x": (3, 4, 2)}])
def test_a_flatten_that_runs_and_joins_the_samples_is_found(shapes):
    proto = parse("g (float[N, 4, 2] x) => (float[N, 8] y) { f = Reshape (x, to) y = Softmax (f) }", to=[1, -1])
    model = nbmodel.load(proto, shapes=shapes)
    assert [finding.code for finding in faults(model)] == ["frozen-batch"]
    result = run(model.repair().to_proto(), {"x": np.ones((3, 4, 2), np.float32)})
    np.testing.assert_allclose(result["y"], np.full((3, 8), 1 / 8))


def test_a_frozen_length_is_freed_at_the_given_sizes():
    blocks = ["heads", "rows"]
    proto = export(blocks, 1, 5)
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[2].dim_param = "length"
    assert_works(nbmodel.load(proto, shapes={"x": (1, WIDTH, 9)}).repair().with_shapes({}), blocks, 1, 7)


@pytest.mark.parametrize("target", [[1, -1], [-1], [-1, 2], [0, -1], [1, -1, 2]])
def test_a_reshape_that_takes_any_batch_is_no_fault(target):
    dims = ", ".join(["?"] * len(target))
    assert not faults(
        nbmodel.load(parse(f"g (float[N, 4, 2] x) => (float[{dims}] y) {{ y = Reshape (x, to) }}", to=target))
    )


def test_a_wrong_target_is_not_taken_for_a_frozen_batch():
    text = "g (float[N, 16] x) => (float[N, 3] y) { f = Reshape (x, to) y = Gemm (f, w) }"
    model = nbmodel.load(parse(text, to=[1, 64], w=(64, 3)), shapes={"x": (1, 16)})
    assert "free-reshapes" not in [repair.name for finding in faults(model) for repair in finding.repairs]


@pytest.mark.parametrize("folder", shared_cases("faults/hardcoded-batch-*"))
@pytest.mark.parametrize("is_sized", [True, False])
def test_the_corpus_case_is_restored(folder, is_sized):
    case, arrays = json.loads((folder / "case.json").read_text()), np.load(folder / "io.npz")
    model = nbmodel.load(folder / "model.onnx", shapes=case["shapes"] if is_sized else None)
    (finding,) = faults(model)
    assert set(finding.culprits) <= set(case["culprits"])
    results = run(model.repair().to_proto(), {key[3:]: arrays[key] for key in arrays if key.startswith("in:")})
    for name, result in results.items():
        np.testing.assert_allclose(result, arrays[f"out:{name}"], case["rtol"], case["atol"])


def test_samples_that_meet_on_purpose_do_not_stop_the_repair():
    text = """g (float[N, 8] x) => (float[N, 2, 4] y) {
        r = Reshape (x, keep) m = ReduceMean (r, first) c = Sub (r, m) y = Reshape (c, frozen) }"""
    model = nbmodel.load(parse(text, keep=[0, 1, 8], first=[0], frozen=[1, 2, 4]), shapes={"x": (3, 8)})
    x = np.arange(24, dtype=np.float32).reshape(3, 8)
    np.testing.assert_allclose(run(model.repair().to_proto(), {"x": x})["y"], (x - x.mean(0)).reshape(3, 2, 4))


@pytest.mark.parametrize("shapes", [None, {"x": (3, 8)}])
def test_a_shuffle_that_runs_and_cuts_the_samples_up_is_found(shapes):
    text = """g (float[N, 8] x) => (float[N, 8] y) {
        r = Reshape (x, frozen) t = Transpose <perm = [0, 2, 1]> (r) y = Reshape (t, back) }"""
    model = nbmodel.load(parse(text, frozen=[1, 2, -1], back=[-1, 8]), shapes=shapes)
    x = np.arange(24, dtype=np.float32).reshape(3, 8)
    shuffled = x.reshape(3, 2, 4).transpose(0, 2, 1).reshape(3, 8)
    np.testing.assert_array_equal(run(model.repair().to_proto(), {"x": x})["y"], shuffled)


def test_a_reshape_is_not_freed_where_the_weights_after_it_fix_the_size():
    text = """g (float[1,3,h,15] x) => (float[1,10] y) {
        flat = Reshape(x, target)
        y = Gemm <transB = 1> (flat, w)
    }"""
    model = nbmodel.load(parse(text, target=np.array([0, 900]), w=(10, 900)), {"x": (1, 3, 15, 15)})
    (finding,) = model.findings
    assert [repair.name for repair in finding.repairs] == ["working-size"]
    assert model.repair() is model
