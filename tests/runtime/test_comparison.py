import csv
import io
import json
import threading

import numpy as np
import onnx
import pytest

from nbmodel.formats import read
from nbmodel.graph import STAND_INS, NbmodelError
from nbmodel.runtime import Settings, compare
from tests.samples import hub_model, parse, run, snapshot

X = {"x": np.float32([[1, 2, 3, 4]])}


def unary(body, output="y", **weights):
    return snapshot(f"g (float[1,4] x) => ({output}) {{ {body} }}", **weights)


def scaled(factor):
    return unary("y = Mul(x, k)", k=np.float32(factor))


@pytest.mark.parametrize(("factor", "verdict"), [(1, "identical"), (1 + 2e-7, "close"), (1.001, "different")])
def test_the_verdict_follows_the_size_of_the_change(factor, verdict):
    assert compare(scaled(1), scaled(factor)).verdict == verdict


def test_the_numbers_are_those_of_the_arithmetic():
    output = compare(scaled(1), scaled(1.5), X).outputs["y"]
    assert (output.max_abs, output.relative, output.cosine) == pytest.approx((2, 0.5, 1))
    assert output.snr == pytest.approx(20 * np.log10(2))


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({"atol": 0.05}, "close"),
        ({"atol": 0.03}, "different"),
        ({"rtol": 0.011}, "close"),
        ({"rtol": 0.009}, "different"),
    ],
)
def test_a_given_tolerance_is_the_gate(options, verdict):
    report = compare(scaled(1), scaled(1.01), X, **options)
    assert (report.verdict, report.passed) == (verdict, verdict == "close")


@pytest.mark.parametrize(
    "options", [{"rtol": -1}, {"atol": float("nan")}, {"views": {"y": "pie"}}, {"preprocess": [1]}]
)
def test_an_unusable_option_is_refused(options):
    with pytest.raises(NbmodelError):
        compare(scaled(1), scaled(1), **options)


def test_nan_is_never_equal_to_a_number_and_stays_out_of_the_json():
    report = compare(unary("y = Identity(x)"), unary("n = Neg(x) y = Sqrt(n)"), X, atol=1e30)
    assert (report.verdict, report.outputs["y"].nans) == ("different", (0, 4))
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["outputs"]["y"]["max_abs"] is None


@pytest.mark.parametrize("body", ["n = Neg(x) y = Sqrt(n)", "z = Sub(x, x) y = NonZero(z)"])
def test_nothing_compared_is_never_identical(body):
    assert compare(unary(body), unary(body), X).verdict == "not comparable"


def test_renamed_inputs_and_outputs_pair_by_place():
    other = snapshot("g (float[1,4] data) => (out) { out = Relu(data) }")
    report = compare(unary("y = Relu(x)"), other)
    assert (report.verdict, report.outputs["y"].other) == ("identical", "out")


def test_a_lost_output_is_a_difference_and_an_extra_one_is_not():
    one, two = unary("y = Relu(x)"), unary("y = Relu(x) z = Neg(x)", "y, z")
    assert compare(one, two).verdict == "identical"
    report = compare(two, one)
    assert (report.verdict, report.unpaired) == ("different", (("z",), ()))


def test_inputs_that_no_values_suit_are_not_comparable():
    report = compare(unary("y = Relu(x)"), snapshot("g (float[1,5] x) => (y) { y = Relu(x) }"))
    assert report.verdict == "not comparable"
    assert "float32 1×4 in A and float32 1×5 in B" in report.reason


def test_sequences_and_text_compare():
    text = snapshot("g (string[3] s) => (y) { y = Identity(s) }")
    assert compare(text, text).verdict == "identical"
    columns, rows = (unary(f"y = SplitToSequence<axis={axis}>(x)") for axis in (1, 0))
    assert compare(columns, columns, layers=True).verdict == "identical"
    assert compare(columns, rows).verdict == "different"


POOLS = """g (float[1,1,9,9] x) => (y) {{
    [first] r = Relu(x)
    [pool] p = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode={}>(r)
    [other] q = MaxPool<kernel_shape=[1,1], strides=[2,2]>(r)
    [join] y = Concat<axis=1>(p, q)
}}"""


def test_a_broken_model_runs_as_far_as_it_can():
    report = compare(snapshot(POOLS.format(0)), snapshot(POOLS.format(1)))
    assert (report.verdict, report.failures[0].node, report.first_divergence) == ("restored", "join", "p")
    assert {layer.name: layer.identical for layer in report.layers} == {"r": True, "p": False, "q": True}
    before, after = report.examples[0].outputs["y"]
    assert (before, after.shape) == (None, (1, 2, 5, 5))


@pytest.mark.parametrize("first", [0, 1])
def test_a_second_model_that_cannot_finish_does_not_pass(first):
    report = compare(snapshot(POOLS.format(first)), snapshot(POOLS.format(0)))
    assert (report.verdict, report.passed, report.failures[1].node) == ("not comparable", False, "join")


def test_a_fault_that_shows_only_at_another_batch_is_found():
    frozen, free = (
        snapshot("g (float[n,2,2] x) => (y) { [flat] y = Reshape(x, to) }", to=np.int64([first, 4]))
        for first in (1, -1)
    )
    report = compare(frozen, free)
    assert (report.verdict, report.failures[0].node) == ("restored", "flat")
    assert compare(free, frozen).verdict == "different"
    assert compare(frozen, frozen).verdict == "identical"


def test_a_difference_that_shows_only_at_another_size_is_found():
    whole = snapshot("g (float[1,n] x) => (y) { y = ReduceMax(x) }")
    start = snapshot("g (float[1,n] x) => (y) { s = Slice(x, a, b, c) y = ReduceSum(s) }", a=[0], b=[16], c=[1])
    total = snapshot("g (float[1,n] x) => (y) { y = ReduceSum(x) }")
    assert compare(total, start).verdict == "different"
    assert compare(total.with_sizes({"x": (1, 16)}), start).verdict == "identical"
    assert [sizes["x"] for sizes in compare(whole, whole).sizes] == [(1, 16), (1, 32), (1, 21)]


def test_sizes_that_the_model_needs_are_worked_out():
    model = snapshot("g (float[1,n] x) => (y) { y = MatMul(x, w) }", w=(7, 3))
    report = compare(model, model)
    assert (report.verdict, report.sizes) == ("identical", ({"x": (1, 7)},))


def test_given_sizes_overrule_the_declared_ones():
    model = snapshot("g (float[1,4] x) => (float[1,4] y) { y = Relu(x) }", sizes={"x": (2, 6)})
    assert compare(model, model).outputs["y"].shapes == ((2, 6), (2, 6))


NOISE = "[{}] u = RandomNormalLike(x) [{}] v = RandomNormalLike(x) d = Sub(u, v) y = Mul(d, k)"


def test_random_operators_are_seeded_alike_and_hide_no_change():
    a, renamed = (unary(NOISE.format(*names), k=np.float32(1)) for names in ("ab", "cd"))
    compare(a, a)
    report = compare(a, renamed, layers=True)
    assert (report.verdict, report.first_divergence) == ("identical", None)
    assert "seeded" in report.notes[0]
    assert compare(a, unary(NOISE.format("a", "b"), k=np.float32(2)), layers=True).first_divergence == "y"


RECURRENT = """g (float[1,3,16,16] src, float[n,c,h,w] r1i) => (pha, r1o) {
    k = Mul(r1i, keep) r1o = Add(src, k) pha = Relu(r1o)
}"""


def test_state_is_carried_from_frame_to_frame():
    a, b = (snapshot(RECURRENT, keep=np.float32(keep)) for keep in (0, 1))
    report = compare(a, b, [{"src": np.ones((1, 3, 16, 16))}] * 4, layers=True)
    assert report.recurrent == {"r1i": "r1o"}
    assert [score.metrics["pha"]["max_abs"] for score in report.scores] == [0, 1, 2, 3]
    assert report.first_divergence == "k"
    assert compare(a, b).recurrent == {"r1i": "r1o"}


def test_one_model_under_two_optimization_levels():
    model = snapshot(
        "g (float[1,3,16,16] x) => (y) { c = Conv(x, w) n = BatchNormalization(c, s, b, m, v) y = Relu(n) }",
        w=(8, 3, 3, 3),
        s=(8,),
        b=(8,),
        m=(8,),
        v=np.full(8, 0.7, np.float32),
    )
    report = compare(model, model, layers=True, settings=(Settings(optimization="none"), Settings(optimization="all")))
    assert (report.verdict, report.first_divergence) == ("close", None)


@pytest.mark.parametrize("settings", [Settings(providers=("NoSuchProvider",)), Settings(custom_ops=("absent.so",))])
def test_a_provider_or_library_that_is_not_there_is_refused(settings):
    with pytest.raises(NbmodelError, match=r"NoSuchProvider|absent\.so"):
        compare(scaled(1), scaled(1), settings=(Settings(), settings))


def test_progress_shows_partial_results_and_stop_keeps_them():
    stop, seen = threading.Event(), []
    report = compare(scaled(1), scaled(2), [X] * 50, stop=stop, progress=lambda part: (seen.append(part), stop.set()))
    assert [(part.done, part.total, part.complete) for part in seen] == [(1, 50, False)]
    assert (report.done, report.verdict, report.complete) == (1, "different", False)


def test_stand_in_weights_are_said():
    proto = parse("g (float[1,4] x) => (y) { y = Relu(x) }")
    onnx.helper.set_model_props(proto, {STAND_INS: "The weights are made up."})
    assert compare(read(proto), read(proto)).notes == ("The weights are made up.",)


def test_a_report_saves_as_json_and_as_csv_without_formulas(tmp_path):
    a, b = (unary('"=1+1" = Mul(x, k)', '"=1+1"', k=np.float32(k)) for k in (1, 2))
    report = compare(a, b, X, layers=True)
    report.save(tmp_path / "r.json")
    report.save(tmp_path / "r.CSV")
    assert json.loads((tmp_path / "r.json").read_text())["layers"][0]["max_abs"] == 4
    rows = list(csv.DictReader(io.StringIO((tmp_path / "r.CSV").read_text())))
    assert [(row["kind"], row["name"], row["max_abs"]) for row in rows] == [
        (kind, "'=1+1", "4.0") for kind in ("output", "layer", "sample")
    ]
    with pytest.raises(NbmodelError, match=r"\.html, \.json or \.csv"):
        report.save(tmp_path / "r.txt")


@pytest.mark.hub
def test_piper_is_identical_to_itself_and_makes_sound():
    a, b = (read(hub_model("piper")) for _ in range(2))
    ids = {"input": np.int64([[1, 20, 59, 24, 27, 2]])}
    report = compare(a, b, ids)
    feed = report.examples[0].feeds[0]
    assert report.verdict == "identical"
    assert feed["input_lengths"].tolist() == [6]
    assert np.abs(run(hub_model("piper"), feed)["output"]).max() > 0


def test_an_absolute_tolerance_alone_is_the_whole_gate():
    assert compare(scaled(1000), scaled(1000.05), X, atol=1e-3).verdict == "different"


def test_an_output_of_only_nan_is_not_vouched_for_by_the_others():
    model = unary("z = Sub(x, x) y = Div(z, z) w = Relu(x)", "y, w")
    report = compare(model, model)
    assert (report.verdict, "only NaN in `y`" in report.reason) == ("not comparable", True)


def test_outputs_that_ignore_the_inputs_are_said_to():
    assert "same for every sample" in compare(scaled(0), scaled(0)).notes[0]
    assert not compare(scaled(1), scaled(1)).notes


@pytest.mark.parametrize(("score", "verdict"), [(0.11, "different"), (0.1000001, "close")])
def test_scores_beside_boxes_in_pixels_are_judged_on_their_own_scale(score, verdict):
    text = "g (float[1,20,5] x) => (y) { y = Mul(x, k) }"
    a, b = (snapshot(text, k=np.float32([640] * 4 + [last])) for last in (0.1, score))
    assert compare(a, b).verdict == verdict


def test_renamed_outputs_in_another_order_pair_by_their_shapes():
    a = unary("y = Relu(x) w = Transpose(x)", "float[1,4] y, float[4,1] w")
    b = unary("p = Relu(x) q = Transpose(x)", "float[4,1] q, float[1,4] p")
    assert compare(a, b).verdict == "identical"


def test_outputs_that_swap_names_are_their_own_first_divergence():
    a, b = unary("y = Relu(x) w = Neg(x)", "y, w"), unary("w = Relu(x) y = Neg(x)", "y, w")
    assert compare(a, b, layers=True).first_divergence == "y"


def test_rounding_up_shows_at_an_odd_size():
    text = "g (float[1,3,h,w] x) => (y) {{ y = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode={}>(x) }}"
    assert compare(snapshot(text.format(0)), snapshot(text.format(1))).verdict == "different"


def test_a_mask_that_is_ignored_shows():
    a, b = (
        snapshot(f"g (float[1,8] x, float[1,8] mask) => (y) {{ y = {y} }}") for y in ("Mul(x, mask)", "Identity(x)")
    )
    assert compare(a, b).verdict == "different"


@pytest.mark.parametrize("input", ["float[2,8]", "float[1,3,8,8]"])
def test_a_branch_that_only_high_values_enter_is_compared(input):
    text = f"""g ({input} x) => (y) {{
        mean = ReduceMean<keepdims=0>(x)
        high = Greater(mean, limit)
        y = If(high)<then_branch = a () => (p) {{ p = Mul(x, k) }}, else_branch = b () => (q) {{ q = Neg(x) }}>
    }}"""
    a, b = (snapshot(text, k=np.float32(k), limit=np.float32(1.2)) for k in (2, 3))
    assert compare(a, b).verdict == "different"
    assert "only the branches that these samples enter" in compare(a, a).notes[0]


def lookup(factor, index="Identity(i)"):
    text = f"g (float[4] x, int64[1] i) => (y) {{ j = {index} g = Gather(x, j) y = Mul(g, k) }}"
    return snapshot(text, k=np.float32(factor), last=np.int64(3))


LOOKUPS = [{"x": np.float32([1, 2, 3, 4]), "i": np.array([index])} for index in (9, 1, 2)]


def test_a_first_sample_that_neither_side_takes_is_skipped():
    report = compare(lookup(2), lookup(2), LOOKUPS)
    assert (report.verdict, [skip.name for skip in report.skipped]) == ("identical", ["sample 1"])


def test_a_side_that_fails_on_the_first_sample_is_compared_on_the_others():
    report = compare(lookup(2), lookup(3, "Min(i, last)"), LOOKUPS, layers=True)
    assert (report.verdict, report.first_divergence, report.outputs["y"].max_abs) == ("different", "y", 3)
    assert compare(lookup(2), lookup(2, "Min(i, last)"), LOOKUPS).verdict == "restored"
    assert compare(lookup(2, "Min(i, last)"), lookup(2), LOOKUPS).verdict == "different"


def test_a_folder_of_arrays_with_labels_beside_them_gives_a_sample_each(tmp_path):
    for at in range(2):
        np.savez(tmp_path / f"{at}.npz", x=X["x"] + at, label=at)
    assert compare(scaled(1), scaled(2), tmp_path).outputs["y"].max_abs == 5


@pytest.mark.parametrize(("gap", "verdict"), [(5e-4, "close"), (5e-3, "different")])
def test_one_element_of_many_may_be_a_little_past_the_bound(gap, verdict):
    text, offsets = "g (float[4000] x) => (y) { y = Add(x, k) }", np.zeros(4000, np.float32)
    nudged = np.where(np.arange(4000) == 7, np.float32(gap), offsets)
    assert compare(snapshot(text, k=offsets), snapshot(text, k=nudged), np.ones(4000)).verdict == verdict


@pytest.mark.parametrize("inputs", ["float[1,4] u, float[1,4] v", "int64[1,4] u"])
def test_models_that_take_other_things_are_not_comparable(inputs):
    other = snapshot(f"g ({inputs}) => (y) {{ y = Cast<to=1>(u) }}")
    assert compare(scaled(1), other).verdict == "not comparable"
