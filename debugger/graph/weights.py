"""Keep large weights out of the graph, so that every cut can share one file of them."""

import io
import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from ..errors import DebuggerError
from .node import bodies_of, graphs_of, initializers_of

# Shape inference must be able to read the small ones, such as a Reshape's target.
LARGE_ELEMENTS = 1024
PAGE = 4096
_COPY_BYTES = 2**20

Place = tuple[str, int]
"""A file of weights, and an offset in it."""

_copying = threading.Lock()


@dataclass(frozen=True, eq=False)
class Weight:
    """Where the bytes of one initializer lie, and their place in the shared file."""

    source: Path | bytes
    start: int
    length: int
    file: str = ""
    offset: int = 0
    _folders: set[Path] = field(default_factory=set, init=False, repr=False)

    @property
    def data(self) -> bytes | np.ndarray:
        if isinstance(self.source, bytes):
            return self.source
        return np.memmap(self.source, mode="r", offset=self.start, shape=(self.length,)) if self.length else b""

    def embed_in(self, tensor: TensorProto) -> None:
        """Make the tensor hold these bytes, in place of pointing to them."""
        tensor.raw_data = bytes(self.data)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")

    def copy_to(self, folder: Path) -> None:
        """Write the bytes, once, to their place in the shared file, which may hold other weights already."""
        with _copying:
            if folder not in self._folders:
                self._write(folder)
                self._folders.add(folder)

    def _write(self, folder: Path) -> None:
        (folder / self.file).touch()
        source = io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")
        with source, (folder / self.file).open("r+b") as file:
            source.seek(self.start)
            file.seek(self.offset)
            for copied in range(0, self.length, _COPY_BYTES):
                file.write(source.read(min(_COPY_BYTES, self.length - copied)))


def detach_weights(model: onnx.ModelProto, folder: Path, file: str) -> dict[Place, Weight]:
    """Point the large initializers, those of bodies too, at the shared file, and embed every other tensor."""
    graphs = list(graphs_of(model.graph))
    for graph in graphs:
        _densify(graph)
    weights, end = {}, 0
    for tensor in (tensor for graph in graphs for tensor in graph.initializer):
        if math.prod(tensor.dims) > LARGE_ELEMENTS and tensor.data_type != TensorProto.STRING:
            weight = weights[file, end] = replace(_locate(tensor, folder), file=file, offset=end)
            tensor.CopyFrom(external_tensor(tensor, file, end, weight.length))
            end += -(-max(weight.length, 1) // PAGE) * PAGE
        else:
            _embed(tensor, folder)
    for tensor in (tensor for graph in graphs for node in graph.node for tensor in _attribute_tensors(node)):
        _embed(tensor, folder)
    for tensor in (tensor for each in model.functions for node in each.node for tensor in _tensors_within(node)):
        _embed(tensor, folder)
    return weights


def place_of(tensor: TensorProto) -> Place:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    return entries.get("location", ""), int(entries.get("offset", 0))


def has_linked_data(model: onnx.ModelProto, folder: Path) -> bool:
    """Whether a file of weights is a link, as in Hugging Face's cache. ONNX's own loader refuses those."""
    entries = (entry for tensor in initializers_of(model.graph) for entry in tensor.external_data)
    files = (folder.resolve() / name for name in {entry.value for entry in entries if entry.key == "location"})
    return any(file.is_file() and (file.resolve() != file or file.stat().st_nlink > 1) for file in files)


def external_tensor(like: TensorProto, file: str, offset: int, length: int) -> TensorProto:
    tensor = TensorProto(name=like.name, data_type=like.data_type, dims=like.dims, data_location=TensorProto.EXTERNAL)
    for key, value in (("location", file), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def _attribute_tensors(node: onnx.NodeProto) -> Iterator[TensorProto]:
    return (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def _tensors_within(node: onnx.NodeProto) -> Iterator[TensorProto]:
    yield from _attribute_tensors(node)
    for _, graph in bodies_of(node):
        yield from graph.initializer
        for inner in graph.node:
            yield from _tensors_within(inner)


def _embed(tensor: TensorProto, folder: Path) -> None:
    if tensor.data_location == TensorProto.EXTERNAL:
        _locate(tensor, folder).embed_in(tensor)


def _locate(tensor: TensorProto, folder: Path) -> Weight:
    if tensor.data_location != TensorProto.EXTERNAL:
        data = tensor.raw_data or numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
        return Weight(data, 0, len(data))
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = Path(entries.get("location", ""))
    if location.is_absolute() or ".." in location.parts:
        raise DebuggerError(
            f"The weight '{tensor.name}' lies in '{location}', outside the model's folder. "
            "Save the model again with its weights beside it."
        )
    path = folder / location
    if not path.is_file():
        raise DebuggerError(f"The model's weights are in '{path}', which is missing. Put it beside the model.")
    offset, size = int(entries.get("offset", 0)), path.stat().st_size
    length = int(entries.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise DebuggerError(f"The weights file '{location}' is cut short. Copy or download it again.")
    return Weight(path, offset, length)


def as_dense(sparse: onnx.SparseTensorProto) -> np.ndarray:
    if math.prod(sparse.dims) > 2**31:
        raise DebuggerError(f"The sparse weight '{sparse.values.name}' is too large to expand. Save it dense.")
    values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
    return dense


def _densify(graph: onnx.GraphProto) -> None:
    graph.initializer.extend(
        numpy_helper.from_array(as_dense(each), each.values.name) for each in graph.sparse_initializer
    )
    graph.ClearField("sparse_initializer")
