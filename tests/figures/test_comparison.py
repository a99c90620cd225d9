import base64
import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from nbmodel.figures.comparison import drift, error_along_depth, error_by_node, feature_maps, histograms
from nbmodel.figures.comparison.samples import samples_table
from nbmodel.figures.comparison.summary import first_divergence, verdict
from nbmodel.figures.report_page import report_page
from nbmodel.runtime.difference import Tolerance, measure
from nbmodel.runtime.report import Example, Failure, Layer, Report, Score, Skipped, Verdict, View

MARKUP = '</script><img src=x onerror="alert(1)">'
tensors = arrays.arrays(
    st.sampled_from([np.float32, np.float16, np.float64, np.uint8, np.int64, np.bool_]),
    st.lists(st.sampled_from([1, 3, 8]), max_size=5).map(tuple),
)


class Elements(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found, self.text = [], ""
        self.feed(str(html))

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    @property
    def pictures(self):
        sources = [attrs["src"] for tag, attrs in self.found if tag == "img"]
        return [np.asarray(Image.open(io.BytesIO(base64.b64decode(src.split(",")[1])))) for src in sources]


def report_of(a, b, view, name="y", **fields):
    example = Example(Score(name, 0.0, {}), np.zeros((8, 8, 3), np.uint8), {name: (a, b)}, ({}, {}))
    return Report(Verdict.DIFFERENT, "", scores=(example.score,), examples=(example,), views={name: view}, **fields)


def layer(name, b, added=None):
    found = measure(np.ones(4, np.float32), np.float32(b), Tolerance())
    about = {"op": "Add", "node": name, "node_ids": (f"a:{name}", f"b:{name}"), "paired_by": "name"}
    return Layer(**vars(found), name=name, other=name, added=added, diverges=bool(added), **about)


LAYERS = (layer("same", [1] * 4), layer("first", [1.5] * 4, 0.5), layer("later", [3] * 4), layer("short", [1] * 3))


def test_top_classes_have_their_names_and_say_that_the_answer_changed():
    report = report_of(np.float32([[0.7, 0.3]]), np.float32([[0.4, 0.6]]), View.CLASSES, labels=("cat", "dog"))
    assert "cat 70.0%dog 30.0%dog 60.0%cat 40.0%Answer changed" in Elements(samples_table(report, "y")).text


def test_images_share_one_scale_and_the_difference_is_bright_only_where_they_differ():
    a = np.full((1, 1, 8, 8), 0.2, np.float32)
    b = a.copy()
    b[0, 0, 2, 5] = 0.6
    _, before, after, change = Elements(samples_table(report_of(a, b, View.IMAGE), "y")).pictures
    assert (before[2, 5, 0], after[2, 5, 0], after[0, 0, 0]) == (51, 153, 51)
    assert np.argwhere(change[..., 0] > 128).tolist() == [[2, 5]]


def test_one_changed_pixel_of_a_large_image_is_not_thinned_away():
    a, b = np.zeros((2, 1, 1, 1080, 1920), np.float32)
    b[0, 0, 501, 1001] = 0.25
    assert "brightest is 0.25" in str(samples_table(report_of(a, b, View.IMAGE), "y"))


def test_a_mask_lies_over_the_photo_and_changed_pixels_are_red():
    a, b = np.zeros((2, 1, 1, 8, 8), np.float32)
    a[..., :4] = b[..., :5] = 1
    _, before, _, change = Elements(samples_table(report_of(a, b, View.MASK), "y")).pictures
    assert before.any(axis=(0, 2)).tolist() == [True] * 4 + [False] * 4
    assert np.flatnonzero(change[0, :, 0]).tolist() == [4]


def test_a_side_that_stops_says_where():
    report = report_of(None, np.float32([1, 2]), View.TABLE, failures=(Failure("no", "join", "join"), None))
    assert "Stops at join" in Elements(samples_table(report, "y")).text


@pytest.mark.filterwarnings("error")
@given(tensors, tensors, st.booleans(), st.sampled_from(View))
def test_every_view_shows_any_output(a, b, same_shape, view):
    b = np.resize(b, a.shape) if same_shape else b
    elements = Elements(samples_table(report_of(a, b, view), "y"))
    assert [tag for tag, _ in elements.found].count("td") == 4
    assert ("The shapes differ" in elements.text) == (a.shape != b.shape)


def test_a_partial_verdict_says_so():
    assert "Identical so far" in str(verdict(Report(Verdict.IDENTICAL, "", complete=False)))
    assert "No node adds" not in str(first_divergence(Report(Verdict.DIFFERENT, "", layers=LAYERS, complete=False)))
    assert "could not be shown" in str(first_divergence(Report(Verdict.DIFFERENT, "", layers=LAYERS)))


def test_the_depth_plot_tells_added_from_inherited_error_and_loses_no_layer():
    figure = error_along_depth(Report(Verdict.DIFFERENT, "", layers=LAYERS, first_divergence="first"))
    so_far, added, agreeing, unmeasured = figure.data
    assert so_far.y.tolist() == [0.5, 2]
    assert dict(zip(figure.layout.yaxis.tickvals, figure.layout.yaxis.ticktext, strict=True))[agreeing.y[0]] == "0"
    assert (added.customdata.tolist(), added.y.tolist()) == ([1], [0.5])
    assert unmeasured.customdata.tolist() == [3]
    assert figure.layout.shapes[0].x0 == 2


def test_the_overlay_is_finite_and_goes_by_the_ids_of_either_side():
    report = Report(Verdict.DIFFERENT, "", layers=LAYERS)
    assert error_by_node(report) == {"b:same": 0, "b:first": 0.5, "b:later": 2, "b:short": 2}
    assert error_by_node(report, side=0)["a:first"] == 0.5


def test_drift_follows_the_frames():
    scores = tuple(Score(f"frame {n}", n / 10, {"y": {"relative": n / 10}}) for n in range(3))
    figure = drift(Report(Verdict.DIFFERENT, "", outputs={"y": None}, scores=scores, recurrent={"r1i": "r1o"}))
    assert (figure.layout.title.text, figure.data[0].y.tolist()) == ("Drift over time", [0, 0.1, 0.2])


def test_feature_maps_show_first_the_channel_that_differs_most():
    before = np.random.default_rng(0).normal(size=(1, 16, 9, 9)).astype(np.float32)
    after = before.copy()
    after[0, 11] += 1
    figure = feature_maps({"Before": before, "After": after})
    assert figure.layout.xaxis.title.text == "channel 11"
    np.testing.assert_allclose(
        [figure.data[row * 6].z for row in range(3)], [before[0, 11], after[0, 11], np.ones((9, 9))], 1e-5
    )


@pytest.mark.filterwarnings("error")
@given(tensors, tensors)
def test_any_activations_can_be_drawn_and_the_histogram_counts_each_finite_value(a, b):
    assert feature_maps({"Before": a, "After": b}).data
    counts = [trace.y.sum() for trace in histograms({"Before": a, "After": b}).data]
    assert counts == [np.isfinite(a).sum(), np.isfinite(b).sum()]


def test_the_page_fetches_nothing_and_keeps_text_as_text():
    report = replace(
        report_of(np.float32([[1, 2]]), np.float32([[2, 1]]), View.CLASSES, MARKUP, labels=(MARKUP, MARKUP)),
        reason=MARKUP,
        names=(MARKUP, MARKUP),
        layers=(layer(MARKUP, [2] * 4, 1.0),),
        first_divergence=MARKUP,
        nodes_to_exclude=(MARKUP,),
        unpaired=((MARKUP,), ()),
        skipped=(Skipped(MARKUP, MARKUP),),
    )
    page = Elements(report_page(report))
    assert MARKUP in page.text
    assert not any("onerror" in attrs or "href" in attrs for _, attrs in page.found)
    assert all(attrs.get("src", "data:").startswith("data:") for _, attrs in page.found)
    assert [tag for tag, _ in page.found].count("script") == 2
