import numpy as np
import pytest

from nbmodel.figures.sizes import sizes_figure
from nbmodel.formats import read
from nbmodel.shapes.patterns import describe
from nbmodel.shapes.sizes import working_sizes
from tests.samples import parse, snapshot
from tests.shapes.oracle import tapped, zeros

SKIP = """g (float[1,1,%s] x) => (y) {
    small = MaxPool<kernel_shape=[32,32], strides=[32,32]>(x)
    big = Resize(small, "", up)  y = Concat<axis=1>(x, big) }"""
UP = np.float32([1, 1, 32, 32])


@pytest.mark.parametrize(("declared", "sizes"), [("height,width", {"x": (1, 1, 250, 64)}), ("250,64", None)])
def test_the_rule_and_the_nearest_sizes_are_said_plainly(declared, sizes):
    working = working_sizes(snapshot(SKIP % declared, sizes, up=UP))
    assert str(working).splitlines() == [
        "height must be a multiple of 32; the nearest to 250 are 224 and 256.",
        "width must be a multiple of 32.",
    ]
    assert working.nearest() == {"x": (1, 1, 256, 64)}


def runs(proto, size):
    try:
        return bool(tapped(proto, zeros(x=(1, 1, size))))
    except Exception:
        return False


@pytest.mark.parametrize("join", ["Add", "Concat<axis=1>"])
@pytest.mark.parametrize("kernel", [2, 3])
def test_the_sizes_that_work_are_those_that_onnxruntime_runs(join, kernel):
    conv = f"Conv<strides=[2], pads=[{kernel - 2},{kernel - 2}]>"
    text = f'g (float[1,1,n] x) => (y) {{ a = {conv}(x, w) b = {conv}(a, w) c = Resize(b, "", up) y = {join}(a, c) }}'
    proto = parse(text, w=(1, 1, kernel), up=np.float32([1, 1, 2]))
    (rule,) = working_sizes(read(proto)).rules
    assert list(rule.works[1:30]) == [runs(proto, size) for size in range(1, 30)]


def test_sizes_that_limit_each_other():
    text = "g (float[1,1,h,w] x) => (y) { f = Flatten(x) y = Gemm(f, weights) }"
    working = working_sizes(snapshot(text, {"x": (1, 1, 30, 30)}, weights=(784, 2)))
    assert working.nearest() == {"x": (1, 1, 28, 28)}
    assert "with w = 28, h must be 28" in str(working)


def test_a_fault_that_no_size_mends():
    working = working_sizes(snapshot("g (float[1,3,h,w] x) => (y) { y = Conv(x, weights) }", weights=(2, 4, 1, 1)))
    assert (str(working).startswith("No input size helps: Conv"), working.nearest()) == (True, None)
    assert "No input size helps" in sizes_figure(working).layout.annotations[0].text


N = np.arange(1 << 12)


@pytest.mark.parametrize(
    ("works", "words"),
    [
        (N > 0, "can be any size"),
        (N >= 14, "must be at least 14"),
        ((N > 0) & (N <= 512), "must be at most 512"),
        ((N >= 218) & (N <= 225), "must be from 218 to 225"),
        (N % 2 == 1, "must be odd"),
        (N % 16 == 1, "must be 1 more than a multiple of 16"),
        ((N % 8 == 0) & (N > 20), "must be a multiple of 8, and at least 24"),
        (-N % 32 < 8, "must be a multiple of 32, or up to 7 less"),
        (N < 0, "has no size that works"),
    ],
)
def test_words_for_a_set_of_sizes(works, words):
    assert describe(works) == words


def test_the_figure_shows_the_working_sizes_around_the_current_one():
    bars, now, *_ = sizes_figure(working_sizes(snapshot(SKIP % "250,64", up=UP))).data
    assert {224, 256} <= set(bars.base + 0.5)
    assert (now.x, now.hovertext) == ((250,), "now 250: fails")
