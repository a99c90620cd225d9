import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from nbmodel.figures import weights

DTYPES = st.sampled_from([np.float16, np.float32, np.int8, np.uint8, np.int32, np.int64, np.bool_])


@given(arrays(DTYPES, array_shapes(max_dims=5, max_side=4)))
def test_every_finite_value_is_in_the_histogram_and_any_weight_can_be_drawn(weight):
    assert sum(weights.histogram(weight).data[0].y) == np.isfinite(weight).sum()
    assert (weights.filters(weight) is None) == (weight.ndim < 2)


def test_statistics_over_several_chunks_are_those_of_numpy():
    weight = np.linspace(-1, 5, 2_500_000, dtype=np.float32) ** 2
    weight[:3] = np.nan, np.inf, 0
    found, finite = weights.statistics(weight), weight[2:].astype(np.float64)
    assert (found.not_finite, found.zeros, found.low, found.high) == (2, (finite == 0).sum(), 0, 25)
    assert (found.mean, found.deviation) == pytest.approx((finite.mean(), finite.std()))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.float8_e4m3fn])
def test_small_types_are_numbers_too(dtype):
    weight = np.array([[1, 2], [3, -2]]).astype(dtype)
    assert weights.is_numeric(weight)
    assert weights.statistics(weight).mean == 1


def test_filters_lie_side_by_side_in_reading_order():
    weight = np.arange(3.0).reshape(3, 1, 1, 1) * np.ones((3, 2, 2, 2))
    picture = np.array(weights.filters(weight).data[0].z)
    np.testing.assert_array_equal(picture[::3, ::3], [[0, 1], [2, np.nan]])
    assert np.isnan(picture[2]).all()


def test_filters_on_three_channels_are_in_colour():
    weight = np.zeros((1, 3, 2, 2))
    weight[0, 0], weight[0, 2] = 0.5, -0.5
    assert list(weights.filters(weight).data[0].z[0][0]) == [255, 128, 0]
