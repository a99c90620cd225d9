import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from nbmodel.runtime import View, compare
from nbmodel.runtime.difference import Tolerance, measure
from nbmodel.runtime.views import choose_view, top_classes, view_metrics
from tests.samples import snapshot


@pytest.mark.parametrize(
    ("name", "shape", "aspect", "view"),
    [
        ("y", (1, 1000), 1, "classes"),
        ("y", (1, 10, 1, 1), 1, "classes"),
        ("logits", (1, 16, 500), None, "classes"),
        ("image_embeds", (1, 512), 1, "embedding"),
        ("y", (2, 16, 384), None, "embedding"),
        ("y", (1, 1, 32, 32), 1, "mask"),
        ("logits", (1, 21, 32, 48), 1.5, "mask"),
        ("y", (1, 64, 64, 3), 1, "image"),
        ("y", (1, 17, 64, 48), 0.75, "heatmap"),
        ("y", (1, 84, 8400), 1, "table"),
        ("y", (1, 24000), None, "table"),
    ],
)
def test_the_view_fits_the_output(name, shape, aspect, view):
    assert choose_view(name, np.full(shape, 0.5, np.float32), aspect) == view


def test_top_classes_are_probabilities():
    assert top_classes(np.log([[1.0, 6.0, 3.0]]), 2) == [(1, pytest.approx(0.6)), (2, pytest.approx(0.3))]


def test_each_view_has_its_metrics():
    left, more = np.zeros((2, 1, 1, 8, 8), np.float32)
    left[..., :2], more[..., :4] = 1, 1
    assert view_metrics(View.MASK, left, more) == {"iou": 0.5, "changed": 0.25}
    assert view_metrics(View.IMAGE, left, left + 0.1)["psnr"] == pytest.approx(20)
    assert view_metrics(View.HEATMAP, left, np.roll(left, 3, -1)) == {"peak_shift": 3}
    assert view_metrics(View.EMBEDDING, np.eye(2), np.float64([[1, 0], [1, 0]])) == {"cosine": 0.5, "min_cosine": 0}


def test_folders_named_for_classes_give_accuracy_and_the_worst_photo_comes_first(tmp_path):
    for name, colour in {"red/1": "red", "red/2": (255, 0, 200), "deep_blue/1": "blue", "green/1": "lime"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), colour).save(tmp_path / f"{name}.png")
    a, b = (
        snapshot("g (float[1,3,8,8] x) => (y) { m = GlobalAveragePool(x) f = Flatten(m) y = Mul(f, k) }", k=k)
        for k in np.float32([[1, 1, 1], [1, 1, 2]])
    )
    report = compare(a, b, tmp_path, preprocess="0..1", labels=["Red", "green, lime", "deep blue"])
    assert report.outputs["y"].metrics == {"changed": 0.25, "top5_overlap": 1, "accuracy_a": 1, "accuracy_b": 0.75}
    assert report.examples[0].score.name == "red/2.png"
    assert report.examples[0].thumbnail[0, 0].tolist() == [255, 0, 200]
    assert compare(a, b, tmp_path, views={"y": "embedding"}).outputs["y"].metrics.keys() == {"cosine", "min_cosine"}


@given(arrays(np.float32, (2, 9), elements=st.floats(width=32)), st.booleans())
def test_a_difference_agrees_with_numpy_on_any_floats(both, mostly_equal):
    a, b = both
    b = np.concatenate([a[:-1], b[-1:]]) if mostly_equal else b
    found = measure(a, b, Tolerance(rtol=0.25, atol=0.5))
    assert found.identical == np.array_equal(a, b, equal_nan=True)
    assert found.differs != np.allclose(b.astype(float), a.astype(float), 0.25, 0.5, equal_nan=True)
    assert found.nans == (np.isnan(a).sum(), np.isnan(b).sum())


def test_integers_must_match_exactly_however_large():
    assert measure(np.int64([2**62]), np.int64([2**62 + 1]), Tolerance()).differs


def test_a_mask_value_does_not_widen_the_tolerance():
    a = np.float32([-3e38, 1] * 50)
    assert measure(a, a + np.float32(0.01), Tolerance()).differs
