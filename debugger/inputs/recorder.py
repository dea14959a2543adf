"""Write a recording of a PyTorch module. Nothing else imports PyTorch."""

import contextlib
import copy
import dataclasses
import hashlib
import inspect
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from ..errors import DebuggerError, system_errors
from ..text import format_shape, listed
from .recording import MANIFEST, TOP, Call, Manifest
from .resizing import Resize, other_sizes

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_VALUES_OF_A_MASK = 2
_BYTES_FOR_OTHER_SIZES = 2**27  # Past this, only their outputs are kept: those show a fault, but do not locate it.


def record_module(module: Any, args: Any, kwargs: Mapping[str, Any], path: Path) -> Path:
    if not isinstance(module, torch.nn.Module):
        raise DebuggerError(f"Only a torch.nn.Module can be recorded, and this is a {type(module).__name__}.")
    if isinstance(args, Mapping):
        args, kwargs = (), {**args, **kwargs}
    elif type(args) is tuple and args and _are_keywords(module, args[-1]):  # As the older exporter takes them.
        args, kwargs = args[:-1], {**args[-1], **kwargs}
    if not path.name:
        raise DebuggerError(f"'{path}' is a folder. Name a file for the recording, such as recording.npz.")
    arguments = (tuple(args) if type(args) in (tuple, list) else (args,), dict(kwargs))
    if training := [name or TOP for name, each in module.named_modules() if each.training]:
        warnings.warn(
            f"The module is in training mode ({listed(training, 3)}), where Dropout and BatchNorm act otherwise than "
            "in an export. Call module.eval() before you record it and export it.",
            stacklevel=3,
        )
    path = path if path.suffix.lower() == ".npz" else path.with_name(f"{path.name}.npz")
    draft = path.with_name(f".{path.name}.partial")
    with system_errors(), contextlib.ExitStack() as stack:
        path.parent.mkdir(parents=True, exist_ok=True)
        stack.callback(draft.unlink, missing_ok=True)
        with zipfile.ZipFile(draft, "w") as archive:
            first = _Take(archive, Call(), keeps_repeats=True)
            first.run(module, arguments)
            calls = [first.call, *_on_other_sizes(archive, module, arguments, first.bytes)]
            _write(archive, MANIFEST, np.array(msgspec.json.encode(Manifest(1, calls, training)).decode()))
        draft.replace(path)
        np.savez(path.with_suffix(".inputs.npz"), *map(_as_array, _inputs_in(module, arguments).values()))
    return path


def _are_keywords(module: Any, value: Any) -> bool:
    return type(value) is dict and bool(value) and value.keys() <= inspect.signature(module.forward).parameters.keys()


def _resized(tensor: Any, resize: Resize) -> Any:
    """What is added repeats the rest, but mixed: exact copies would make ties, and hide a mean over a frozen length."""
    is_data = tensor.unique().numel() > _VALUES_OF_A_MASK
    for axis, size in resize.get(tuple(tensor.shape), {}).items():
        other = tensor.flatten().roll(1).reshape(tensor.shape) if is_data else tensor
        added = torch.lerp(tensor, other, 0.3) if is_data and tensor.is_floating_point() else other
        tensor = torch.cat([tensor, added], axis).narrow(axis, 0, size).contiguous()
    return tensor


def _on_other_sizes(archive: zipfile.ZipFile, module: Any, arguments: Arguments, cost: int) -> Iterator[Call]:
    """Yield a call for each size that the module takes. `cost` is the bytes of the first."""
    inputs, room = list(_inputs_in(module, arguments).values()), _BYTES_FOR_OTHER_SIZES
    # On a GPU, an index past the end of a table of positions would spoil the user's whole process.
    may_grow = all(each.is_cpu for each in (*inputs, *module.parameters()))
    for resize in other_sizes([tuple(each.shape) for each in inputs], may_grow=may_grow):
        others = tree_map_only(torch.Tensor, partial(_resized, resize=resize), arguments)
        tensors = _inputs_in(module, others).values()
        need = cost * sum(each.numel() for each in tensors) // max(sum(each.numel() for each in inputs), 1)
        prefix = ", ".join(dict.fromkeys(format_shape(each.shape) for each in tensors)) + "/"
        # Warnings and errors on a size that we made up are no news to the user.
        with warnings.catch_warnings(action="ignore"):
            try:
                _called(module, _cloned(others))
            except Exception:
                continue
            take = _Take(archive, Call(prefix), keeps_repeats=False)
            take.run(module, others, with_submodules=need <= room)
        room -= take.bytes
        yield take.call


class _Take:
    """Writes one call's tensors as they are made, before an in-place operator can change them."""

    def __init__(self, archive: zipfile.ZipFile, call: Call, *, keeps_repeats: bool) -> None:
        self._archive, self.call, self._keeps_repeats = archive, call, keeps_repeats
        self._running, self._counts, self._seen = [TOP], Counter[str](), set[object]()
        self.bytes = 0
        """Of the distinct tensors."""

    def run(self, module: Any, arguments: Arguments, *, with_submodules: bool = True) -> None:
        arguments, uses = _cloned(arguments), _Uses()
        inputs = _inputs_in(module, arguments)
        numbers = {
            name: torch.tensor(each)
            for name, each in _named(module, arguments).items()
            if type(each) in (bool, int, float)
        }
        for name, tensor in (inputs | numbers).items():
            self.call.inputs[name] = self._save(f"(input) {name}", tensor, None, even_if_seen=True)
        with contextlib.ExitStack() as hooks:
            for name, each in module.named_modules() if with_submodules else ():
                if name and not isinstance(each, torch.jit.ScriptModule):  # That takes no hooks.
                    hooks.enter_context(each.register_forward_pre_hook(partial(self._enter, name), with_kwargs=True))
                    hooks.enter_context(each.register_forward_hook(partial(self._leave, name), always_call=True))
            with uses:
                result = _called(module, arguments)
        self.call.unused = [name for name, tensor in (inputs | numbers).items() if id(tensor) not in uses.seen]
        self.call.outputs = [self._save(*each, TOP, even_if_seen=True) for each in _tensors_in(result, TOP)]
        if not self.call.outputs:
            raise DebuggerError("The module returns no tensor. Wrap it in one that returns what the export does.")

    def _enter(self, name: str, module: Any, args: Any, kwargs: Any) -> None:
        """An argument that is new was made by the caller's own code, as the sum of a skip connection is."""
        for _, tensor in _tensors_in((args, kwargs), ""):
            self._save(f"{name} (input)", tensor, self._running[-1], even_if_seen=False)
        self._running.append(name)

    def _leave(self, name: str, module: Any, args: Any, result: Any) -> None:
        self._running.pop()
        for part, tensor in _tensors_in(result, name):
            self._save(part, tensor, name, even_if_seen=self._keeps_repeats)

    def _save(self, name: str, tensor: Any, maker: str | None, *, even_if_seen: bool) -> str:
        self._counts[name] += 1
        name += f" #{self._counts[name]}" * (self._counts[name] > 1)
        array = _as_array(tensor)
        digest = (array.shape, hashlib.sha256(array.data).digest())
        if (is_new := digest not in self._seen) or even_if_seen:
            _write(self._archive, self.call.prefix + name, array)
            self.call.makers |= {name: maker} if maker else {}
            self.call.bfloat16 += [name] * (tensor.dtype == torch.bfloat16)
        self._seen.add(digest)
        self.bytes += array.nbytes * is_new
        return name


class _Uses(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Notes which tensors the module computes with."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[int] = set()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if any(_tensors_in(result, "")) or function in (
            torch.Tensor.__float__,
            torch.Tensor.__int__,
            torch.Tensor.item,
        ):
            self.seen.update(id(each) for _, each in _tensors_in((args, kwargs), ""))
        return result


def _cloned(arguments: Arguments) -> Arguments:
    """A call may change its tensors in place, and add to any other argument, such as a cache."""
    args, kwargs = tree_map_only(torch.Tensor, lambda each: each.detach().clone(), arguments)
    return args, {name: copy.deepcopy(each) if hasattr(each, "update") else each for name, each in kwargs.items()}


def _called(module: Any, arguments: Arguments) -> Any:
    """Call the module, and leave its buffers and the random generator as they were."""
    args, kwargs = arguments
    devices = {each.device.index for each in module.parameters() if each.is_cuda}
    with torch.no_grad(), torch.random.fork_rng(devices), contextlib.ExitStack() as undo:
        for owner in module.modules():
            undo.callback(vars(owner).update, dict(vars(owner)))  # Such as the length of a cached table.
            for name, buffer in owner.named_buffers(recurse=False):
                undo.callback(setattr, owner, name, buffer)
                setattr(owner, name, buffer.clone())
        # The fast path of nn.Transformer skips submodules and zeroes padded positions, which no export does.
        undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        # Nor is the error of TF32, which cuDNN uses by default, any fault of the export's.
        for backend in (torch.backends.cudnn, torch.backends.cuda.matmul) if devices else ():
            undo.callback(setattr, backend, "allow_tf32", backend.allow_tf32)
            backend.allow_tf32 = False
        return module(*args, **kwargs)


def _inputs_in(module: Any, arguments: Arguments) -> dict[str, Any]:
    return {
        name: each
        for parameter, value in _named(module, arguments).items()
        for name, each in _tensors_in(value, parameter)
    }


def _named(module: Any, arguments: Arguments) -> dict[str, Any]:
    """Return the arguments under the names of `forward`'s parameters, and in their order."""
    args, kwargs = arguments
    try:
        named = dict(inspect.signature(module.forward).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):  # It has no signature, or the call itself will say what is wrong.
        named = {"args": args, **kwargs}
    return {name: each for name, each in named.items() if name in kwargs or not _holds_only(each, kwargs)} | kwargs


def _holds_only(value: Any, kwargs: Mapping[str, Any]) -> bool:
    """Whether it is what `**kwargs` gathered."""
    return isinstance(value, dict) and all(name in kwargs and kwargs[name] is each for name, each in value.items())


def _tensors_in(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield the dense tensors of a tuple, a dict or a dataclass, such as a ModelOutput, at any depth."""
    if isinstance(value, torch.Tensor):
        if value.layout == torch.strided and not (value.is_nested or value.is_meta):
            yield name, value
    else:
        for key, item in _items_of(value):
            yield from _tensors_in(item, f"{name}[{key}]")


def _items_of(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple | list):
        return list(enumerate(value))
    if dataclasses.is_dataclass(value):
        return [(each.name, getattr(value, each.name, None)) for each in dataclasses.fields(value)]
    return []


def _as_array(tensor: Any) -> np.ndarray:
    tensor = tensor.dequantize() if tensor.is_quantized else tensor
    is_foreign = tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64)
    return np.asarray((tensor.float() if is_foreign else tensor).numpy(force=True), order="C")


def _write(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)
