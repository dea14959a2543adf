"""Pairing, slicing and pooling: what a heatmap shows must be what the tensors hold."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from onnx_debugger.tensors.allowance import Allowance, measure
from onnx_debugger.ui.figures.heatmaps import heatmaps_figure
from onnx_debugger.ui.tensors import pairs
from onnx_debugger.ui.tensors.pairs import Pair
from onnx_debugger.ui.tensors.planes import Slice, default_axes, plane_of, span
from onnx_debugger.ui.tensors.statistics import histogram_of, largest_errors, statistics_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
shapes = arrays.array_shapes(min_dims=1, max_dims=4, max_side=7)
dtypes = st.sampled_from([np.float16, np.float32, np.float64, np.int8, np.int64, np.uint64, np.bool_, np.complex64])


def draw_slice(data, shape):
    axes = data.draw(st.permutations(range(len(shape))))
    at = tuple(data.draw(st.integers(0, size - 1)) for size in shape)
    return Slice(row_axis=axes[1] if len(axes) > 1 else None, column_axis=axes[0], at=at)


@quick
@given(st.data(), shapes, st.integers(1, 8))
def test_one_wrong_element_survives_any_axes_and_pooling(data, shape, limit):
    where = draw_slice(data, shape)
    left = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    right = left.copy()
    right[where.at] += 0.5
    pair = Pair.of(left, right)

    plane = plane_of(pair, where, limit=limit)

    assert pair.worst == where.at
    assert max(plane.error.shape) <= limit
    [cell] = zip(*np.nonzero(plane.error), strict=True)
    assert (plane.rows[cell], plane.columns[cell]) == where.cell(where.at)
    assert (plane.left[cell], plane.right[cell], plane.error[cell]) == (left[where.at], right[where.at], 0.5)


@quick
@given(st.data(), shapes, dtypes, st.booleans())
def test_an_error_is_zero_exactly_where_values_are_alike(data, shape, dtype, relative):
    left, right = (data.draw(arrays.arrays(dtype, shape)) for _ in range(2))

    error = Pair.of(left, right, relative=relative).error

    np.testing.assert_array_equal(error == 0, (left == right) | ((left != left) & (right != right)))
    assert not np.isnan(error).any()


@quick
@given(st.data(), arrays.array_shapes(min_dims=0, min_side=0, max_dims=3), shapes, dtypes)
def test_any_two_shapes_make_a_figure_that_masks_what_is_absent(data, first, second, dtype):
    pair = Pair.of(data.draw(arrays.arrays(dtype, first)), data.draw(arrays.arrays(dtype, second)))
    where = draw_slice(data, pair.shape)

    plane = plane_of(pair, where, limit=max(pair.shape))

    for values, tensor in ((plane.left, pair.left), (plane.right, pair.right), (plane.error, pair.error)):
        assert values.count() == tensor[where.key()].size
    assert heatmaps_figure(plane, where, ("left", "right", "error"), None).count('"type":"heatmap"') >= 3


@quick
@given(arrays.arrays(np.float32, shapes, elements=st.floats(min_value=0, width=32)), st.integers(1, 9))
def test_chunking_changes_no_answer(error, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pairs, "_CHUNK", chunk)
        largest, histogram = largest_errors(error, 4), histogram_of(error)

    assert [error[index] for index in largest] == sorted(error[error > 0], reverse=True)[:4]
    assert (histogram.zero, histogram.infinite) == ((error == 0).sum(), np.isinf(error).sum())
    assert sum(histogram.counts.values()) == ((error > 0) & np.isfinite(error)).sum()


@quick
@given(st.floats(-50, 50), st.floats(-50, 50), st.integers(1, 20))
def test_a_zoom_shows_something_inside_the_tensor(first, second, size):
    shown = span((first, second), size)

    assert 0 <= shown.start < shown.stop <= size
    assert span((shown.start - 0.5, shown.stop - 0.5), size) == shown


def test_large_integers_that_differ_by_one_differ():
    assert Pair.of(np.array([2**62, -(2**63)]), np.array([2**62 + 1, 2**63 - 1])).error.tolist() == [1, 2.0**64]


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4])
def test_narrow_types_are_paired(dtype):
    assert Pair.of(np.array([1, 2], dtype), np.array([1, 4], dtype), relative=True).error.tolist() == [0, 0.5]


def test_strings_are_equal_or_not():
    assert Pair.of(np.array(["a", "b"], object), np.array(["a", "c"], object)).worst == (1,)


def test_a_nan_on_both_sides_survives_pooling():
    tensor = np.zeros((9, 9))
    tensor[4, 5] = np.nan
    plane = plane_of(Pair.of(tensor, tensor), Slice(row_axis=0, column_axis=1, at=(0, 0)), limit=2)
    assert np.isnan(plane.left).sum() == 1


def test_a_mask_constant_stays_out_of_the_mean():
    numbers = statistics_of(np.array([1, 3, -3e38, np.nan, -np.inf]))
    assert (numbers.minimum, numbers.mean, numbers.nans, numbers.infinities) == (-3e38, 2, 1, 1)


def test_the_app_and_the_judge_see_one_scale_beside_a_mask():
    tensor = np.array([1, -1, 1, -10000], np.float32)
    difference = measure(tensor, tensor + np.float32([0.5, 0, 0, 0]), Allowance())
    assert statistics_of(tensor).rms == difference.absolute / difference.relative == 1


@pytest.mark.parametrize(
    ("shape", "axes"), [((1, 8, 4, 4), (2, 3)), ((1, 9, 9, 3), (1, 2)), ((2, 8, 1, 1), (0, 1)), ((1, 9, 1), (None, 1))]
)
def test_the_default_axes_skip_short_ones(shape, axes):
    assert default_axes(shape) == axes
