"""Measure what some of a narrower copy's mistakes cost the outputs, by adding them to the baseline's own tensors."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..comparison.alignment import Region
from ..comparison.comparator import Comparator
from ..comparison.noise import neutral
from ..comparison.side import ModelSide
from ..parallel import at_once
from ..store.results import ROLES
from ..tensors.channels import Channels
from ..tensors.elements import error_between, loss_between
from ..tensors.workspace import Stored, Values

_EXACT, _RIGHT, _GIVEN = "{}__exact", "{}__right", "{}__given"


class Mistake(NamedTuple):
    """Two values of one tensor, for the same inputs of its block."""

    right: Stored
    given: Stored


Mistakes = Mapping[str, Mistake]


class Injection:
    """One session of the baseline's model, in which each of some tensors becomes `tensor - right + given`."""

    def __init__(self, comparator: Comparator, tensors: Iterable[str], ruined: Mapping[str, Channels]) -> None:
        """The error of the `ruined` channels of an output counts like that of an output."""
        alignment, reference = comparator.alignment, comparator.reference
        self._workspace, self._ruined = comparator.workspace, ruined
        dtypes = {name: dtype for name in tensors if (dtype := reference.dtype(name)) is not None}
        idle = {form.format(name): np.zeros((), dtype) for name, dtype in dtypes.items() for form in (_RIGHT, _GIVEN)}
        self._trial = reference.trial(Region.of(alignment.steady, alignment.outputs), "screening")
        # Each side lends a worker, so that two experiments run at once.
        own = comparator.model_side("baseline")
        plain = [neutral(replace(own, runners=comparator.model_side(role).runners)) for role in ROLES]
        model = _with_injections(plain[0].model_of(self._trial), dtypes)
        # As defaults, the thousand zeros need not be fed in every run. Not each backend lets a feed replace a default.
        self._model, self._sides = _with_defaults(model, idle), plain
        self.still = self.outputs({})
        """The outputs with no mistake. Empty if the model does not run in this form."""
        if not self.still:  # It may have operators that only the baseline's own backend knows.
            self._model, self._sides, self._trial = model, [own], self._trial.fed(self._workspace.put(idle))
            self.still = self.outputs({})

    def outputs(self, mistakes: Mistakes) -> Values:
        return self._run(self._sides[0], mistakes)

    def costs(self, experiments: Sequence[Mistakes]) -> list[float]:
        """Return the largest error of an output for each. A run that fails costs everything."""
        count = len(self._sides)

        def share_of(worker: int) -> list[float]:
            return [self._cost(self._run(self._sides[worker], each)) for each in experiments[worker::count]]

        shares = at_once(share_of, range(count))
        return [shares[index % count][index // count] for index in range(len(experiments))]

    def _run(self, side: ModelSide, mistakes: Mistakes) -> Values:
        feeds = {}
        for name, mistake in mistakes.items():
            feeds[_RIGHT.format(name)], feeds[_GIVEN.format(name)] = mistake
        return side.run(self._trial.fed(feeds), model=self._model).values

    def _cost(self, outputs: Values) -> float:
        errors = [0.0 if outputs else 1.0]
        for name, stored in outputs.items():
            right, given = self.still[name].load(), stored.load()
            errors.append(loss_between(right, given))
            if (channels := self._ruined.get(name)) and right.shape == given.shape:
                errors.append(error_between(*(each.take(channels.indices, channels.axis) for each in (right, given))))
        return max(errors)


def mistake_between(comparator: Comparator, right: Stored, given: Stored | np.ndarray) -> Mistake:
    """An infinity that is right, such as a mask's, would become NaN, so nothing is injected there."""
    before = right.load()
    if isinstance(given, Stored) and given.dtype == right.dtype and np.isfinite(before).all():
        return Mistake(right, given)
    after = (given.load() if isinstance(given, Stored) else given).astype(before.dtype)
    finite = {name: np.where(np.isfinite(before), each, 0) for name, each in (("right", before), ("given", after))}
    return Mistake(**comparator.workspace.put(finite))


def _with_defaults(model: onnx.ModelProto, defaults: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    result = copy.deepcopy(model)
    result.ir_version = max(result.ir_version, 4)  # Before that, an initializer was a constant.
    result.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in defaults.items())
    return result


def _with_injections(model: onnx.ModelProto, dtypes: Mapping[str, np.dtype]) -> onnx.ModelProto:
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        for position, name in (each for each in enumerate(list(node.output)) if each[1] in dtypes):
            node.output[position], right, given = (form.format(name) for form in (_EXACT, _RIGHT, _GIVEN))
            nodes.append(helper.make_node("Sub", [node.output[position], right], [f"{name}__rest"]))
            nodes.append(helper.make_node("Add", [f"{name}__rest", given], [name]))
            elem_type = helper.np_dtype_to_tensor_dtype(dtypes[name])
            model.graph.input.extend(helper.make_tensor_value_info(each, elem_type, None) for each in (right, given))
    rewritten = helper.make_graph(nodes, "injected", [], [])
    del model.graph.node[:]
    model.graph.node.extend(rewritten.node)
    if not any(each.domain in ("", "ai.onnx") for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 13))
    return model
