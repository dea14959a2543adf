"""A strict stand-in for a GPU: the same CUDA sources, compiled for the CPU."""

import ctypes
import itertools
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .device import Device
from .emulated_arrays import EmulatedArray, emulated_function
from .host_compiler import HostCompiler
from .kernel import Kernel, read_source

_CUDA_MAX_BLOCKS = 2**31 - 1
_CUDA_MAX_THREADS = 1024
_CUDA_MAX_ARGUMENT_BYTES = 4096


class _Parameter(ctypes.Structure):
    """`Parameter` of emulation.h."""

    _fields_ = (("is_pointer", ctypes.c_int), ("kind", ctypes.c_int), ("bytes", ctypes.c_int))


class Emulated(Device):
    def __init__(self, *, backwards: bool = False) -> None:
        """`backwards` runs the last thread first. Raises RuntimeError if no C++ compiler works."""
        self._backwards = backwards
        self._compiler = HostCompiler()
        self._libraries: dict[Kernel, ctypes.CDLL] = {}
        self._compiler.load(read_source("emulation.h"))  # a compiler that cannot build must fail here, not at a node
        self.description = f"emulated on the CPU with {self._compiler.name}"

    def __getattr__(self, name: str) -> Any:
        return emulated_function(name)

    def activate(self) -> AbstractContextManager[Any]:
        return np.errstate(all="ignore")  # a GPU overflows in silence

    def start_grid(self, kernel: Kernel, instance: str, blocks: int, threads: int, arguments: tuple[Any, ...]) -> None:
        if not (1 <= blocks <= _CUDA_MAX_BLOCKS and 1 <= threads <= _CUDA_MAX_THREADS):
            raise RuntimeError(f"cudaErrorInvalidConfiguration: {instance} with {blocks} blocks of {threads} threads")
        library, number = self._library(kernel), kernel.instances.index(instance)
        list_parameters = library[f"parameters_{number}"]
        list_parameters.restype = ctypes.POINTER(_Parameter)
        parameters = list(itertools.takewhile(lambda parameter: parameter.bytes, list_parameters()))
        if len(parameters) != len(arguments):
            raise TypeError(f"{instance} takes {len(parameters)} arguments, not {len(arguments)}")
        values = [
            _argument_bytes(argument, parameter, f"argument {position} of {instance}")
            for position, (argument, parameter) in enumerate(zip(arguments, parameters, strict=True))
        ]
        if sum(value.nbytes for value in values) > _CUDA_MAX_ARGUMENT_BYTES:
            raise RuntimeError(f"the arguments of {instance} exceed CUDA's {_CUDA_MAX_ARGUMENT_BYTES} bytes")
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        library[f"launch_{number}"](blocks, threads, self._backwards, pointers)

    def _library(self, kernel: Kernel) -> ctypes.CDLL:
        if kernel not in self._libraries:
            entries = [f"ENTRY_POINTS({number}, {instance})" for number, instance in enumerate(kernel.instances)]
            source = "\n".join([read_source("emulation.h"), read_source(kernel.file), *entries])
            self._libraries[kernel] = self._compiler.load(source)
        return self._libraries[kernel]


def _argument_bytes(argument: Any, parameter: _Parameter, label: str) -> np.ndarray:
    """What CUDA would copy for an argument. Raises TypeError where a GPU would read garbage."""
    kind = chr(parameter.kind)
    expected = np.dtype(f"{kind}{parameter.bytes}")
    if not parameter.is_pointer:
        is_value = isinstance(argument, np.ndarray | np.generic) and argument.size == 1
        if not is_value or (argument.dtype.kind, argument.itemsize) != (kind, parameter.bytes):
            raise TypeError(f"{label} must be one host value of type {expected}")
        return np.array(argument)
    if not isinstance(argument, EmulatedArray) or not argument.memory.flags.c_contiguous:
        raise TypeError(f"{label} must be a contiguous device array")
    memory = argument.memory
    # A struct is either one element of any type or one row of a table.
    row_bytes = memory.itemsize * (memory.shape[-1] if memory.ndim else 1)
    if not (parameter.bytes in (memory.itemsize, row_bytes) if kind == "V" else memory.dtype == expected):
        raise TypeError(f"{label} must point to {expected}, not {memory.dtype}")
    return np.array(memory.ctypes.data, np.uintp)
