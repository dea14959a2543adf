"""Operators that decide by a threshold."""

from typing import Any

import numpy as np

from .builder import Builder
from .rule import rule
from .tensor import Tensor, require


@rule(
    "NonMaxSuppression", "Raise the overlap threshold of {} by one unit of rounding, so that an equal overlap is kept"
)
def strict_overlap(
    b: Builder, boxes: Tensor, scores: Tensor, most: Any, overlap: Tensor, *others: Any, **_: int
) -> Any:
    require((overlap.constant < 1).all())
    return b.again(boxes, scores, most, b.constant(np.nextafter(overlap.constant, np.float32(1))), *others)


@rule("TreeEnsembleClassifier", "Write {} as a regressor for the second class's probability")
def binary_forest(b: Builder, x: Tensor, *, class_ids: tuple[int, ...], **attributes: Any) -> list[Tensor]:
    """Converters give a two-class forest one weight for each leaf, and runtimes work out the other."""
    labels = attributes.get("classlabels_int64s") or np.array(attributes["classlabels_strings"], object)
    require(len(labels) == 2 and set(class_ids) == {0} and min(attributes["class_weights"]) >= 0)
    require(attributes["post_transform"] == "NONE" and not any(name.startswith("base") for name in attributes))
    leaves = {name: value for name, value in {**attributes, "class_ids": class_ids}.items() if name.startswith("class")}
    targets = {name.replace("class_", "target_"): value for name, value in leaves.items() if "labels" not in name}
    regressor = b.again(x, dtype=np.float32, **dict.fromkeys(leaves), **targets, n_targets=1)[0]
    b.nodes[-1].op_type = "TreeEnsembleRegressor"
    del b.nodes[-1].output[1:]
    chosen = b.Gather(labels, (b.Reshape(regressor, [-1]) > 0.5).cast(np.int64))
    return [chosen, b.Concat(1 - regressor, regressor, axis=1)]
