"""Experiments on a wrong value. Each returns a clause about the suspect side if it confirms its cause, else None.

To add one, write a function of a `Scene` and list it in `EXPERIMENTS`.
"""

import itertools
from collections.abc import Callable

import numpy as np

from ..backends.worker import exact_resize
from ..model.dtypes import is_float, is_integer
from ..packs import same_bits
from ..wording import counted
from .attributes import another_attribute
from .difference import ordinary, widened
from .scene import Scene

_MOST_PERMUTED_AXES = 5
_PICKERS = ("ArgMax", "ArgMin", "Hardmax", "MaxPool", "NonMaxSuppression", "TopK")


def constant_output(scene: Scene) -> str | None:
    right, wrong = scene.on_other_data
    if right is None or not scene.wrong.size or not same_bits(wrong, scene.wrong) or same_bits(right, scene.right):
        return None
    first = scene.wrong.ravel()[:1]
    if same_bits(np.broadcast_to(first, scene.wrong.size), scene.wrong.ravel()) and first.dtype != object:
        return f"its output is a constant {float(widened(first)[0].real):g} whatever the input"
    return "its output is constant: the same values whatever the input"


def frozen_dimension(scene: Scene) -> str | None:
    if scene.right.ndim != scene.wrong.ndim:
        return None
    for axis in np.flatnonzero(np.not_equal(scene.right.shape, scene.wrong.shape)).tolist():
        data = {name: value for name, value in scene.data().items() if value.ndim > max(axis, 1)}
        # Three times the length moves the output whatever the stride or the rounding.
        right, wrong = scene.rerun({name: np.concatenate([value] * 3, axis) for name, value in data.items()})
        if right is None or wrong is None or right.ndim != wrong.ndim:
            continue
        if right.shape[axis] != scene.right.shape[axis] and wrong.shape[axis] == scene.wrong.shape[axis]:
            return f"its dynamic dimension {axis} is frozen at {wrong.shape[axis]}, and no longer follows the input"
    return None


def broken_tie(scene: Scene) -> str | None:
    if scene.mistakes is None or not (_only_at_tied_coordinates(scene) or _cured_without_ties(scene)):
        return None
    attribute = another_attribute(scene)
    return "it breaks a tie the other way" + (f" ({attribute})" if attribute else "")


def permuted_axes(scene: Scene) -> str | None:
    right, wrong = scene.right, scene.wrong
    if not 1 < right.ndim <= _MOST_PERMUTED_AXES or right.size != wrong.size or right.size < 4:
        return None
    for order in itertools.islice(itertools.permutations(range(right.ndim)), 1, None):
        moved = right.transpose(order)
        if moved.shape != wrong.shape and right.shape != wrong.shape:
            continue
        # A look at a few elements spares copying a large tensor for every order.
        few = scene.mistakes_in(np.asarray(moved.flat[:64]), np.asarray(wrong.flat[:64]))
        if few is not None and not few.any() and scene.is_reproduced_by(moved.reshape(wrong.shape)):
            return f"its output has the right values with the axes permuted as {list(order)}"
    return None


def wrapped_integer(scene: Scene) -> str | None:
    if scene.mistakes is None or not is_integer(scene.right.dtype) or scene.right.dtype.kind not in "iu":
        return None
    right, wrong = scene.right[scene.mistakes], scene.wrong[scene.mistakes]
    for narrow in map(np.dtype, ("int8", "uint8", "int16", "uint16", "int32", "uint32")):
        limits = np.iinfo(narrow)
        if narrow.itemsize < right.itemsize and np.array_equal(right.astype(narrow).astype(right.dtype), wrong):
            return f"an integer wrapped around, as in {narrow.name}"
        fits = narrow == right.dtype or (narrow.itemsize < right.itemsize and narrow.kind == right.dtype.kind)
        if fits and np.isin(wrong, (limits.min, limits.max)).all() and wrong.any():
            if narrow != right.dtype and np.array_equal(right.clip(limits.min, limits.max), wrong):
                return f"an integer saturated at the limits of {narrow.name}"
            if narrow == right.dtype and _overflows(scene):
                return f"an integer saturated at the limits of {narrow.name}, where the other side's wrapped around"
    return None


def lost_nan(scene: Scene) -> str | None:
    if scene.mistakes is None or not is_float(scene.right.dtype) or not np.isnan(scene.right[scene.mistakes]).all():
        return None
    replacements = np.unique(widened(scene.wrong[scene.mistakes]))
    return f"it gives {replacements[0]:g} where the other side gives NaN" if len(replacements) == 1 else None


def scaled_output(scene: Scene) -> str | None:
    if scene.mistakes is None or scene.right.dtype.kind != "f" or scene.mistakes.sum() < 2:
        return None
    usable = ordinary(widened(scene.right))
    right, wrong = (value.ravel()[usable].astype(np.float64) for value in (scene.right, scene.wrong))
    with np.errstate(all="ignore"):
        factor = right @ wrong / (right @ right)
        pairs = [(scene.right, scene.wrong), scene.on_other_data]
        for right, wrong in pairs:
            if right is None or not factor or not np.isfinite(factor):
                return None
            mistakes = scene.mistakes_in((right * factor).astype(right.dtype), wrong, rounded=True)
            if mistakes is None or mistakes.any():
                return None
    return f"its output is the other side's times {factor:.6g}"


def one_region(scene: Scene) -> str | None:
    """The mistakes keep to one part of the tensor, for other data too."""
    again = scene.mistakes_in(*scene.on_other_data)
    if scene.mistakes is None or again is None or not again.any() or again.shape != scene.mistakes.shape:
        return None
    mistakes = scene.mistakes | again
    if 4 * np.count_nonzero(mistakes) > 3 * mistakes.size:
        return None
    places, shape = np.nonzero(np.atleast_1d(mistakes)), mistakes.shape
    count, first = len(places[0]), int(np.argmax(mistakes))
    if count == 0:
        return None
    if count == 1 and first < mistakes.size - 1:
        return f"only the element {[int(place[0]) for place in places]} is wrong"
    if len(shape) > 2 and shape[1] > 1 and np.ptp(places[1]) == 0 and 2 * count > mistakes.size / shape[1]:
        return f"only channel {places[1][0]} is wrong"
    tail = mistakes.size - first
    if 2 * tail <= mistakes.size and 2 * count > tail:
        row = len(shape) > 3 and tail == shape[-1]
        return f"only the tail is wrong: the last {tail} of {mistakes.size} elements" + (", a border row" * row)
    # A few stray elements lie on some border or in some channel by chance, so the part must be well filled.
    if 4 * count < mistakes.size / max(shape):
        return None
    spatial = [axis for axis in range(2 if len(shape) > 3 else max(len(shape) - 2, 0), len(shape)) if shape[axis] > 2]
    depths = [np.minimum(places[axis], shape[axis] - 1 - places[axis]) for axis in spatial]
    width = int(np.min(depths, axis=0).max()) + 1 if depths else 0
    if width and all(4 * width <= shape[axis] or width == 1 for axis in spatial):
        last = shape[-1] - int(places[-1].min())
        ends = f", at the tail of each row (its last {last})" if last <= width else ""
        return f"only a border {counted(width, 'element')} wide is wrong{ends}"
    for axis, place in enumerate(places):
        if shape[axis] > 1 and np.ptp(place) == 0:
            return f"only {'channel' if axis in (1, len(shape) - 1) else 'index'} {place[0]} of axis {axis} is wrong"
        if 2 * place.min() > shape[axis] and place.max() == shape[axis] - 1:
            return f"only the tail of axis {axis} is wrong, from index {place.min()} on"
    return None


EXPERIMENTS: tuple[Callable[[Scene], str | None], ...] = (
    frozen_dimension,
    constant_output,
    broken_tie,
    another_attribute,
    permuted_axes,
    wrapped_integer,
    lost_nan,
    scaled_output,
    one_region,
)


def _only_at_tied_coordinates(scene: Scene) -> bool:
    node = scene.nodes[-1]
    if node.op_type != "Resize" or node.attribute("mode", "nearest") != "nearest" or len(node.proto.input) < 3:
        return False
    source, scales, sizes = (scene.bench.value(name) if name else None for name in map(node.input_at, (0, 2, 3)))
    if source is None:
        return False
    attributes = {attribute.name: node.attribute(attribute.name) for attribute in node.proto.attribute}
    try:
        coordinates = exact_resize.source_coordinates(source.shape, scales, sizes, attributes)
    except NotImplementedError:
        return False
    if tuple(map(len, coordinates)) != scene.right.shape:
        return False
    mode = attributes.get("nearest_mode", "round_prefer_floor")
    tied = np.zeros(scene.right.shape, bool)
    for axis, places in enumerate(coordinates):
        if places != list(range(source.shape[axis])):
            np.moveaxis(tied, axis, 0)[[exact_resize.is_tie(place, mode) for place in places]] = True
    if (scene.mistakes & ~tied).any() or tied.all():
        return False
    # With each pixel's index as its value, a tie broken the other way picks a direct neighbour.
    if len(scene.nodes) > 1 or source.dtype != np.float32 or source.size > 2**24:
        return False
    picked = scene.rerun({node.inputs[0]: np.arange(source.size, dtype=source.dtype).reshape(source.shape)})
    if any(
        each is None or each.shape != tied.shape or not np.isin(each, np.arange(source.size)).all() for each in picked
    ):
        return False
    right, wrong = (np.array(np.unravel_index(each.astype(np.int64), source.shape)) for each in picked)
    return bool(np.abs(right - wrong).max() == 1)


def _cured_without_ties(scene: Scene) -> bool:
    """The sides agree once equal values, or exact halves, are moved a little apart."""
    if not any(node.op_type in (*_PICKERS, "Round", "QuantizeLinear") for node in scene.nodes):
        return False
    rng = np.random.default_rng(0)
    floats = {name: value for name, value in scene.data().items() if value.dtype.kind == "f"}
    apart = {
        name: (value + rng.uniform(-0.004, 0.004, value.shape) * np.maximum(abs(value), 0.01)).astype(value.dtype)
        for name, value in floats.items()
    }
    mistakes = scene.mistakes_in(*scene.rerun(apart)) if apart else None
    return mistakes is not None and not mistakes.any()


def _overflows(scene: Scene) -> bool:
    """The sides agree once the integers are small."""
    small = {name: value // 16 for name, value in scene.data().items() if value.dtype == scene.right.dtype}
    mistakes = scene.mistakes_in(*scene.rerun(small)) if small else None
    return mistakes is not None and scene.mistakes is not None and mistakes.sum() < scene.mistakes.sum()
