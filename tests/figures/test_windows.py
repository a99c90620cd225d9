import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from nbmodel.figures import theme
from nbmodel.figures.windows import Pool, window_picture
from nbmodel.widgets.windows import WindowExplorer
from tests.samples import parse, run

pools = st.builds(Pool, *(st.integers(*span) for span in ((6, 28), (1, 7), (1, 5), (0, 4), (1, 3))), st.booleans())


@given(pools)
def test_the_drawn_pool_is_the_one_that_onnxruntime_computes(pool):
    assert window_picture(pool).size == window_picture(Pool()).size
    assume(not pool.fault)
    model = parse(
        f"""pool (uint8[1, 3, N, N] x) => (uint8[1, 3, H, H] y) {{
            y = MaxPool <kernel_shape = {[pool.kernel] * 2}, strides = {[pool.stride] * 2}, pads = {[pool.pad] * 4},
                         dilations = {[pool.dilation] * 2}, ceil_mode = {int(pool.ceil)}> (x)
        }}"""
    )
    pixels = np.random.default_rng(0).integers(0, 256, (pool.size, pool.size, 3), np.uint8)
    expected = run(model, {"x": pixels.transpose(2, 0, 1)[None]})["y"][0].transpose(1, 2, 0)
    np.testing.assert_array_equal(pool.apply(pixels), expected)


def test_rounding_down_leaves_a_row_out_and_rounding_up_hangs_over():
    down, up = Pool(112, 3, 2), Pool(112, 3, 2, ceil=True)
    assert (down.arithmetic, down.left_out, down.overhang) == ("floor((112 - 3) / 2) + 1 = 55", 1, 0)
    assert (up.arithmetic, up.left_out, up.overhang) == ("ceil((112 - 3) / 2) + 1 = 56", 0, 1)


def test_a_control_redraws_the_picture_and_the_arithmetic():
    explorer = WindowExplorer(size=12)
    explorer.controls["ceil"].value = True
    controls, picture = explorer.children
    assert "ceil((12 - 3) / 2) + 1 = 6" in controls.children[-1].value
    assert picture.value == Pool(12, ceil=True)._repr_png_()
    colours = {colour for _, colour in window_picture(explorer.pool).getcolors(1 << 20)}
    assert tuple(bytes.fromhex(theme.AMBER[1:])) in colours
