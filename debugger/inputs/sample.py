"""Settle what a model is fed: the user's values where given, and seeded ones elsewhere."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper

from ..errors import DebuggerError, suggest
from ..graph.graph import Graph
from ..graph.shapes import TensorType, plain_types, symbols_in
from ..options import InputOptions, Tensors
from ..store.results import InputInfo
from ..tensors.dtypes import dtype_name, is_float
from ..text import format_shape
from .files import opened, read_only_sample, read_sample
from .folders import sample_folder
from .formats import Wanted
from .generate import Generator, Plan, Variation
from .images import IMAGE_SUFFIXES


@dataclass(frozen=True)
class Sample:
    """A value for every input of the model."""

    name: str
    values: dict[str, Any]
    origins: dict[str, str]
    symbols: dict[str, int]
    """The size of each named dimension."""
    notes: list[str]
    generated: frozenset[str] = frozenset()
    """The inputs whose values are ours, and not the user's."""
    tried: str = ""
    """What sets a varied or hunted sample apart, as words that can follow "with"."""

    @property
    def is_made_up(self) -> bool:
        return bool(self.generated)

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self.values.items() if name not in self.generated}

    def renamed(self, name: str, tried: str) -> "Sample":
        return replace(self, name=name, tried=tried, notes=[])

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: value.shape for name, value in self.values.items() if hasattr(value, "shape")}

    def describe(self) -> tuple[InputInfo, ...]:
        return tuple(
            InputInfo(name=name, dtype=dtype_name(value.dtype), shape=value.shape, origin=self.origins[name])
            if isinstance(value, np.ndarray)
            else InputInfo(name=name, dtype="sequence", shape=(len(value or ()),), origin=self.origins[name])
            for name, value in self.values.items()
        )


def input_types(graph: Graph) -> dict[str, TensorType]:
    return {name: TensorType.of(value) for name, value in graph.inputs.items()}


def symbols_of(graph: Graph) -> list[str]:
    shapes = (slot.shape or () for slot in input_types(graph).values())
    return list(dict.fromkeys(dim for shape in shapes for dim in shape if isinstance(dim, str)))


def wanted_inputs(graph: Graph, options: InputOptions) -> Wanted:
    """Raises DebuggerError if the shapes and dimensions that the user chose do not fit the model."""
    slots = input_types(graph)
    _check_options(graph, options, slots)
    narrowed = {name: _narrowed(slot, options.shapes.get(name), options.dims) for name, slot in slots.items()}
    return Wanted("input", narrowed, graph.overridable)


def wanted_outputs(graph: Graph) -> Wanted:
    slots = {name: TensorType.of(graph.declared[name]) for name in graph.outputs}
    return Wanted("output", slots, {*graph.producer, *graph.inputs, *graph.initializers})


def make_sample(graph: Graph, options: InputOptions) -> Sample:
    """Return the sample for values in memory, or for none. `given.py` reads files."""
    given = {} if options.inputs is None else options.inputs
    assert isinstance(given, Mapping)
    return sample_of(graph, options, "given" if given else "generated", given, dict.fromkeys(given, "given"), [])


def sample_of(
    graph: Graph,
    options: InputOptions,
    name: str,
    given: Mapping[str, Any],
    origins: Mapping[str, str],
    notes: list[str],
) -> Sample:
    """Check and convert the given values, and generate the rest."""
    slots = wanted_inputs(graph, options).slots
    _check_names(graph, origins, notes)
    defaults = {each: value for each, value in graph.defaults.items() if each not in given and value is not None}
    given, origins = {**given, **defaults}, {**origins, **dict.fromkeys(defaults, "the model's default")}
    values = {each: _converted(graph, each, given[each], slots[each], notes) for each in slots if each in given}
    symbols = {**options.dims, **symbols_in(graph, values)}
    sample = Sample(name, values, {each: origins[each] for each in values}, symbols, notes)
    if len(values) == len(slots):
        return sample
    generator = Generator(graph, values, options.shapes, options.dims)
    return filled(sample, generator, generator.plan(Variation()), options.seed)


def filled(sample: Sample, generator: Generator, plan: Plan, seed: int) -> Sample:
    """Return the sample with new values for all that the generator was not given."""
    rng, values, origins = np.random.default_rng(seed), dict(sample.values), dict(sample.origins)
    for name in generator.missing:
        values[name], how = generator.draw(plan, name, rng)
        origins[name] = f"generated with seed {seed}: {how}"
    ordered = {name: values[name] for name in generator.slots}
    return replace(
        sample, values=ordered, origins=origins, symbols=plan.symbols, generated=frozenset(generator.missing)
    )


def with_overrides(graph: Graph, options: InputOptions) -> Graph:
    """Return the graph that takes a value for each input with an initializer that any sample gives."""
    if options.inputs is None or not graph.overridable:
        return graph
    wanted = Wanted("input", input_types(graph), graph.overridable, is_lazy=True)
    return graph.overriding(graph.overridable.keys() & _names_in(options.inputs, wanted))


def _names_in(inputs: Tensors, wanted: Wanted) -> set[str]:
    if isinstance(inputs, Mapping):
        return set(inputs)
    with opened(Path(inputs)) as place:
        if not (folder := place.is_dir() and sample_folder(place, wanted)):
            return set(read_only_sample(place, wanted, Path(inputs))[0])
        names: set[str] = set()
        for index, path in enumerate(folder.samples.values()):
            if not index or path.suffix.lower() not in IMAGE_SUFFIXES:  # Pictures all give the same input.
                with contextlib.suppress(DebuggerError):  # A damaged sample is reported when its turn comes.
                    names.update(read_sample(folder, path, wanted)[0])
        return names


def read_expected(graph: Graph, expected: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
    """Return the trusted values of the computed tensors among these, which go by the model's names."""
    if expected is None:
        return {}
    arrays = {}
    for name, value in expected.items():
        if name in graph.inputs or graph.is_weight(name):
            continue
        try:
            arrays[name] = _with_its_dtype(np.asarray(value), plain_types(graph).get(name, TensorType()).dtype)
        except ValueError as error:
            raise DebuggerError(f"The expected '{name}' is no rectangular array. Save it as one.") from error
        if arrays[name].dtype.name.startswith("void"):
            raise DebuggerError(f"The expected '{name}' has bytes of no known dtype. Save it as float32.")
    if not arrays:
        raise DebuggerError(f"The expected values name no computed tensor. {suggest('', graph.outputs)}")
    return arrays


def _check_options(graph: Graph, options: InputOptions, slots: dict[str, TensorType]) -> None:
    for symbol, size in options.dims.items():
        if symbol not in symbols_of(graph):
            raise DebuggerError(f"No input has a dynamic dimension '{symbol}'. {suggest(symbol, symbols_of(graph))}")
        if size < 0:
            raise DebuggerError(f"The dimension '{symbol}' cannot be {size}. Give 0 or more.")
    for name, shape in options.shapes.items():
        if name not in slots:
            raise DebuggerError(f"The model has no input '{name}'. {suggest(name, slots)}")
        _check_shape(name, _narrowed(slots[name], None, options.dims), shape)


def _check_names(graph: Graph, origins: Mapping[str, str], notes: list[str]) -> None:
    spare = [name for name in origins if name not in graph.inputs]
    if spare and (missing := [name for name in graph.inputs if name not in origins]):
        raise DebuggerError(f"The model has no input '{spare[0]}'. {suggest(spare[0], missing)}")
    if spare:
        sources = ", ".join(dict.fromkeys(origins[name] for name in spare))
        notes.append(f"Not fed, as the model has no such input: {', '.join(spare)} ({sources}).")


def check_fits(other: Graph, declared: Mapping[str, ValueInfoProto], sample: Sample) -> None:
    """Raises DebuggerError unless a second model takes the sample that was made for the first."""
    for name, twin in declared.items():
        value, slot = sample.values[name], TensorType.of(twin)
        if isinstance(value, np.ndarray) and not slot.admits(value.shape):
            raise DebuggerError(
                f"'{other.path}' takes the input '{twin.name}' as {format_shape(slot.shape)}, and not as "
                f"{format_shape(value.shape)}. Choose a shape that both models take (--shape or --inputs)."
            )


def _check_shape(name: str, slot: TensorType, shape: Sequence[int | None]) -> None:
    if not slot.admits(shape) or any(size is not None and size < 0 for size in shape):
        raise DebuggerError(
            f"The input '{name}' must have the shape {format_shape(slot.shape)}, but was given {format_shape(shape)}."
        )


def _narrowed(slot: TensorType, shape: Sequence[int | None] | None, dims: Mapping[str, int]) -> TensorType:
    if slot.shape is None:
        return slot if shape is None else TensorType(slot.dtype, tuple(shape))
    sizes = [dims.get(dim, dim) if isinstance(dim, str) else dim for dim in slot.shape]
    if shape is not None:
        sizes = [dim if size is None else size for dim, size in zip(sizes, shape, strict=True)]
    return TensorType(slot.dtype, tuple(sizes))


def _converted(graph: Graph, name: str, value: Any, slot: TensorType, notes: list[str]) -> Any:
    declared = graph.inputs[name].type
    if declared.HasField("sequence_type") and declared.sequence_type.elem_type.tensor_type.elem_type:
        item = TensorType(helper.tensor_dtype_to_np_dtype(declared.sequence_type.elem_type.tensor_type.elem_type))
        return [_as_array(name, element, item, notes) for element in value]
    return value if slot.dtype is None else _as_array(name, value, slot, notes)


def _with_its_dtype(array: np.ndarray, dtype: np.dtype | None) -> np.ndarray:
    """.npy keeps the bytes of bfloat16 and of the 8-bit floats, but not their names."""
    is_nameless = array.dtype.name.startswith("void")
    return array.view(dtype) if is_nameless and dtype is not None and array.itemsize == dtype.itemsize else array


def _as_array(name: str, value: Any, slot: TensorType, notes: list[str]) -> np.ndarray:
    assert slot.dtype is not None
    wanted = dtype_name(slot.dtype)
    try:
        array = _with_its_dtype(np.asarray(value), slot.dtype)
        if (array.dtype.kind in "OSU") != (wanted == "string"):
            raise ValueError("text, numbers and nulls do not mix")
        drops_imaginary = array.dtype.kind == "c" and slot.dtype.kind != "c"
        with np.errstate(all="ignore"):
            converted = (array.real if drops_imaginary else array).astype(slot.dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise DebuggerError(f"The input '{name}' must be a rectangular array of {wanted}: {error}.") from error
    _check_shape(name, slot, array.shape)
    if wanted != "string" and array.dtype.name != wanted:
        lost = np.isfinite(array) & ~np.isfinite(converted) if is_float(slot.dtype) else converted != array
        if drops_imaginary:
            lost |= array.imag != 0
        if lost.any():
            raise DebuggerError(
                f"The input '{name}' must be {wanted}, and its value {array[lost].flat[0]} does not fit. "
                f"Save it as {wanted}."
            )
        if isinstance(value, np.ndarray):
            notes.append(f"The input '{name}' was converted from {array.dtype.name} to {wanted}.")
    return converted
