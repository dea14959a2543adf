"""The samples that the user gave, each with its expected values. They are read one at a time."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DebuggerError, suggest
from ..graph.graph import Graph
from ..graph.shapes import TensorType, plain_types
from ..options import InputOptions, Tensors
from ..text import counted, listed, printable
from .files import opened, read_only_sample, read_sample
from .folders import SampleFolder, sample_folder
from .formats import Given, Wanted, read_file, reading
from .recorded_inputs import checked_against, inputs_of, paired
from .recording import Recording, split_expected
from .sample import Sample, read_expected, sample_of, wanted_inputs, wanted_outputs
from .stacks import ArrayFile, loaded, shape_of, stacked_inputs, unstacked


@dataclass(frozen=True)
class Example:
    """A sample, and the values that it should lead to."""

    sample: Sample
    expected: Mapping[str, np.ndarray]
    recording: Recording | None = None
    """Those of them whose names the model does not have."""


@dataclass(frozen=True)
class Unreadable:
    name: str
    reason: str


@dataclass(frozen=True)
class _Content:
    """What a file, a folder or a mapping holds: one sample's tensors, or a stack of them."""

    values: Mapping[str, Any]
    origins: Mapping[str, str]
    notes: Sequence[str] = ()


_Sources = Mapping[str, Callable[[], _Content]]


@contextlib.contextmanager
def given_samples(graph: Graph, options: InputOptions, expected: Tensors | None = None) -> Iterator["GivenSamples"]:
    """With no inputs given, there is one generated sample. Raises DebuggerError if the first is of no use."""
    notes: list[str] = []
    with contextlib.ExitStack() as stack:
        inputs = _sources(stack, options.inputs, wanted_inputs(graph, options), notes)
        answers = {} if expected is None else _sources(stack, expected, wanted_outputs(graph), notes, list(inputs))
        yield GivenSamples(graph, options, inputs, _paired(list(inputs), answers, notes), notes)


def first_sample(graph: Graph, options: InputOptions) -> Sample:
    with given_samples(graph, options) as given:
        sample = given.first.sample
        others = (
            f"There are {given.count:,} samples. The shapes and defects are those of '{sample.name}', and a comparison "
            "runs them all."
        )
        return replace(sample, notes=[*given.notes, *sample.notes, *[others] * (given.count > 1)])


class GivenSamples:
    def __init__(
        self, graph: Graph, options: InputOptions, inputs: _Sources, expected: _Sources, notes: list[str]
    ) -> None:
        self._graph, self._options, self._expected = graph, options, expected
        self._slots = wanted_inputs(graph, options).slots
        self.notes = notes
        """What concerns all of them. There may be more once they are read."""
        if (chosen := options.sample) is not None:
            source = chosen if chosen in inputs else chosen.rpartition("[")[0]
            if source not in inputs:
                raise _no_such_sample(chosen, list(inputs))
            inputs = {source: inputs[source]}
        self._inputs, self._stacks = inputs, set[str]()
        self.count = len(inputs)
        """How many are known of. It grows when a file turns out to be a stack."""
        self.others = self.read()
        first = next(self.others)
        if isinstance(first, Unreadable):
            raise DebuggerError(f"The sample '{first.name}' cannot be fed. " * (self.count > 1) + first.reason)
        self.first = first

    def read(self) -> Iterator[Example | Unreadable]:
        """Read them all from the start."""
        return itertools.chain.from_iterable(itertools.starmap(self._examples, self._inputs.items()))

    def _examples(self, name: str, read: Callable[[], _Content]) -> Iterator[Example | Unreadable]:
        try:
            inputs, expected = read(), self._expected[name]() if name in self._expected else None
            count, stacked = stacked_inputs(inputs.values, self._slots)
            names = [f"{name}[{index}]" for index in range(count)] if stacked else [name]
            chosen = None if self._options.sample == name else self._options.sample
            if chosen and chosen not in names:
                raise _no_such_sample(chosen, names)
            if expected and not stacked:
                self._check_not_stacked(expected)
            if stacked and not chosen and name not in self._stacks:
                self._stacks.add(name)
                self.count += count - 1
                self.notes.append(f"'{name}' was split along its first axis into {counted(count, 'sample')}.")
            answers = self._answers(expected, count) if expected else itertools.repeat(None)
            parts = _parts(inputs, {each: self._slots[each] for each in stacked}, count)
            for each, part, answer in zip(names, parts, answers, strict=False):
                if chosen in (None, each):
                    yield self._example(each, part, answer)
        except DebuggerError as error:
            yield Unreadable(name, str(error))

    def _answers(self, expected: _Content, count: int) -> Iterator[_Content]:
        """A recording may be larger than the memory, so it stays in its file unless it is a stack."""
        named, recording = split_expected(self._graph, expected.values)
        stacked = self._stacked_types(expected)
        if recording and (count == 1 or recording.manifest):
            return itertools.repeat(expected)
        shapes = {name: shape_of(expected.values[name]) for name in recording.call.makers} if recording else {}
        unnamed = (name for name, shape in shapes.items() if name not in named and shape and shape[0] % count == 0)
        return _parts(expected, {**stacked, **dict.fromkeys(unnamed, TensorType())}, count)

    def _check_not_stacked(self, expected: _Content) -> None:
        """Nothing tells which part of a stack goes with which file, and as a whole it would be a false finding."""
        if len(self._expected) == 1 < len(self._inputs):
            count, stacked = stacked_inputs(expected.values, self._stacked_types(expected))
            if count == len(self._inputs):
                raise DebuggerError(
                    f"The expected '{stacked[0]}' is a stack of {count:,} samples, but the inputs are not. "
                    "Save one file for each sample, under its name, or stack the inputs too."
                )

    def _stacked_types(self, expected: _Content) -> dict[str, TensorType]:
        graph = self._graph
        types = {**plain_types(graph), **wanted_outputs(graph).slots}
        computed = (name for name in expected.values if name in graph.producer and not graph.is_weight(name))
        return {name: types.get(name, TensorType()) for name in computed}

    def _example(self, name: str, inputs: _Content, expected: _Content | None) -> Example | Unreadable:
        graph = self._graph
        try:
            named, recording = split_expected(graph, expected.values) if expected else (None, None)
            if recording and ((pairs := paired(graph, recording)) or recording.manifest):
                name = "recorded" if self._options.inputs is None else name
                inputs = _with_recorded(inputs, recording, pairs)
            sample = sample_of(graph, self._options, name, inputs.values, inputs.origins, list(inputs.notes))
            sample.notes.extend(expected.notes if expected else ())
            if self.count > 1 and sample.is_made_up:
                sample.notes.append(f"Not given, and so generated: {listed(sorted(sample.generated))}.")
            if recording:
                named = {each: recording.load(each) for each in recording.places} or None
                recording = checked_against(graph, recording, sample) if recording.manifest else recording
            return Example(sample, read_expected(graph, named), recording)
        except DebuggerError as error:
            return Unreadable(name, str(error))

    def at_other_sizes(self, places: Mapping[str, str]) -> Iterator[Example | Unreadable]:
        """Yield the first sample's recording at each other size. `places` has what was matched at the first."""
        first, graph = self.first, self._graph
        for recording in first.recording.at_other_sizes if first.recording else ():
            name, pairs = f"recorded at {recording.call.prefix.removesuffix('/')}", recording.fed_as
            inputs = _with_recorded(_Content({}, {}), recording, pairs)
            try:
                values, origins = ({**first.sample.values, **inputs.values}, {**first.sample.origins, **inputs.origins})
                sample = sample_of(graph, InputOptions(), name, values, origins, [])
                known = {tensor: array for tensor, array in places.items() if array in recording.call.makers}
                outputs = {tensor: recording.load(array) for tensor, array in known.items() if tensor in graph.outputs}
                yield Example(replace(sample, notes=[]), outputs, replace(recording, places=known))
            except DebuggerError as error:
                yield Unreadable(name, str(error))


def _with_recorded(inputs: _Content, recording: Recording, pairs: Mapping[str, str]) -> _Content:
    """What the user did not give is taken from the recording."""
    origins = {name: f"the recording's '{array}'" for name, array in pairs.items()}
    return _Content({**inputs_of(recording, pairs), **inputs.values}, {**origins, **inputs.origins}, inputs.notes)


def _no_such_sample(chosen: str, names: Sequence[str]) -> DebuggerError:
    return DebuggerError(f"There is no sample '{chosen}' (--sample). {suggest(chosen, names)}")


def _sources(
    stack: contextlib.ExitStack, tensors: Tensors | None, wanted: Wanted, notes: list[str], samples: Sequence[str] = ()
) -> _Sources:
    """Return a way to read each sample. A zip stays unpacked until the stack is closed.

    For expected values, `samples` has the names of those that are fed.
    """
    if tensors is None:
        return {"generated": lambda: _Content({}, {})}
    if isinstance(tensors, Mapping):
        return {"given": lambda: _Content(tensors, dict.fromkeys(tensors, "given"))}
    path, wanted = Path(tensors), replace(wanted, is_lazy=True)
    place = stack.enter_context(opened(path))

    def content(read: Callable[[], tuple[dict[str, Given], list[str]]], source: Path) -> _Content:
        given, unused = read()
        # An input's origin has a place of its own in the result.
        changed = {name: each for name, each in given.items() if wanted.role == "output" and each.is_changed}
        told = [f"The expected '{name}' is from {each.origin}." for name, each in changed.items()]
        values, origins = ({name: getattr(each, key) for name, each in given.items()} for key in ("value", "origin"))
        return _Content(values, origins, [*told, *_not_used(unused, wanted, source)])

    if not (folder := place.is_dir() and sample_folder(place, wanted)):
        return {printable(path.absolute().stem): partial(content, partial(read_only_sample, place, wanted, path), path)}
    notes += _not_used(folder.unused, wanted, path)
    if _are_layers(folder, wanted, samples):
        layers = {name: each for file in folder.files for name, each in read_file(file, wanted, file.stem).items()}
        return {samples[0]: partial(content, lambda: (layers, []), path)}
    return {
        name: partial(content, partial(read_sample, folder, each, wanted), each)
        for name, each in folder.samples.items()
    }


def _are_layers(folder: SampleFolder, wanted: Wanted, samples: Sequence[str]) -> bool:
    """Whether a folder's arrays are the tensors of the only sample, and not the outputs of many."""
    are_arrays = all(each.suffix.lower() == ".npy" and wanted.position_of(each) < 0 for each in folder.files)
    return are_arrays and len(samples) == 1 and samples[0] not in folder.samples


def _not_used(files: Sequence[str], wanted: Wanted, source: Path) -> list[str]:
    return [f"Not used as {wanted.role}s, from {source.absolute().name}: {listed(files)}."] * bool(files)


def _paired(names: Sequence[str], expected: _Sources, notes: list[str]) -> _Sources:
    """Give each sample the expected values of its name. If no name matches, they go in order."""
    pairs = {name: name for name in names if name in expected}
    if expected and not pairs:
        if 1 < len(names) != len(expected) > 1:
            raise DebuggerError(
                f"There are {len(names):,} samples, but {len(expected):,} sets of expected values, with other names. "
                "Name each set after its sample."
            )
        pairs = dict(zip(names, expected, strict=False))
        if len(names) > 1:
            first = f"'{pairs[names[0]]}' with the sample '{names[0]}'"
            notes.append(
                f"No name matches, so the expected values go in order: {first}{', and so on' * (len(pairs) > 1)}."
            )
    if expected and (lacking := [name for name in names if name not in pairs]):
        notes.append(f"There are no expected values for {counted(len(lacking), 'sample')}: {listed(lacking, 5)}.")
    if spare := sorted(expected.keys() - pairs.values()):
        notes.append(f"Not used as expected values, as there is no such sample: {listed(spare, 5)}.")
    return {name: expected[other] for name, other in pairs.items()}


def _parts(content: _Content, stacked: Mapping[str, TensorType], count: int) -> Iterator[_Content]:
    """Yield each sample's own tensors, loaded."""
    stacked = stacked if count > 1 else {}
    parts = {name: unstacked(name, content.values[name], slot, count) for name, slot in stacked.items()}
    for index in range(count):
        values = {}
        for name, value in content.values.items():
            with reading(value.path) if isinstance(value, ArrayFile) else contextlib.nullcontext():
                values[name] = next(parts[name]) if name in parts else loaded(value)
        origins = {name: origin + f", sample {index}" * (name in parts) for name, origin in content.origins.items()}
        yield _Content(values, origins, content.notes)
