"""Choose other sizes for a module's inputs, before it is known which axes its export leaves dynamic."""

from collections.abc import Callable, Iterator, Sequence

Shape = tuple[int, ...]
Resize = dict[Shape, dict[int, int]]
"""For the inputs of each shape, the new size of some axes."""

_MOST_GROUPS = 5


def other_sizes(shapes: Sequence[Shape], *, may_grow: bool) -> Iterator[Resize]:
    """Yield each group of axes at half its size, and then at twice, since a frozen branch may lie on either side.

    Without `may_grow`, only the batch grows.
    """
    groups = _groups([shape for shape in shapes if shape and all(shape)])
    for factor in (0.5, 2):
        for group in groups if may_grow or factor < 1 else groups[:1]:
            resize = {shape: {axis: int(shape[axis] * factor) for axis in axes} for shape, axes in group.items()}
            if all(size for sizes in resize.values() for size in sizes.values()):
                yield resize


def _groups(shapes: Sequence[Shape]) -> list[dict[Shape, list[int]]]:
    """Return the axes that may have to change together: the batch, a picture's sides, and those of one size."""

    def group(is_in: Callable[[Shape, int], bool]) -> dict[Shape, list[int]]:
        return {shape: axes for shape in shapes if (axes := [axis for axis in range(len(shape)) if is_in(shape, axis)])}

    def of_size(size: int) -> dict[Shape, list[int]]:
        return group(lambda shape, axis: axis > 0 and shape[axis] == size)

    sizes = dict.fromkeys(size for shape in shapes for size in shape[1:] if size > 1)
    groups = [
        group(lambda shape, axis: axis == 0 and shape[0] == shapes[0][0]),
        group(lambda shape, axis: len(shape) > 3 and axis > 1),
        *map(of_size, sizes),
        group(lambda shape, axis: axis == 1),  # A length may be the width by chance, and a second axis the batch.
    ]
    return [each for at, each in enumerate(groups) if each and each not in groups[:at]][:_MOST_GROUPS]
