"""A box for each size that a model's inputs leave open.

In the URL, `dim.NAME` is a named dimension, `axis.N.INPUT` an axis with no name, and `shape.INPUT` the whole shape
of an input that declares none.
"""

import re
from collections.abc import Mapping

import streamlit as st

from ...errors import DebuggerError
from ...options import InputOptions
from ...store.inspection import Inspection
from .. import fields, markup


def _captions(inspection: Inspection) -> dict[str, str]:
    """Return the caption of each box, by its parameter."""
    captions = {f"dim.{name}": name for name in inspection.dims}
    for tensor in inspection.inputs:
        if tensor.shape is None and tensor.dtype:
            captions[f"shape.{tensor.name}"] = tensor.name
        nameless = (axis for axis, size in enumerate(tensor.shape or ()) if size is None)
        captions |= {f"axis.{axis}.{tensor.name}": f"{tensor.name}[{axis}]" for axis in nameless}
    return captions


def _strays(inspection: Inspection, parameters: Mapping[str, str]) -> list[str]:
    """A link may be older than the model's latest export."""
    captions = _captions(inspection)
    sizes = (name for name in parameters if name.startswith(("dim.", "axis.", "shape.")) and parameters[name])
    return [name for name in sizes if name not in captions]


def offer(inspection: Inspection) -> None:
    captions = _captions(inspection) | {name: name for name in _strays(inspection, st.query_params)}
    for number, (parameter, caption) in enumerate(captions.items(), start=1):
        placeholder = "such as 2x3" if parameter.startswith("shape.") else "dynamic"
        fields.text(parameter, f"Size of dimension {number}", placeholder, markup.name(caption))


def read(inspection: Inspection, parameters: Mapping[str, str]) -> InputOptions:
    """Return the sizes in a URL's parameters. Raises DebuggerError for one that cannot be used."""
    if strays := _strays(inspection, parameters):
        raise DebuggerError(f"The model leaves no size '{strays[0]}' open. Clear its box.")

    def size(text: str | None, name: str) -> int | None:
        return fields.whole_number(text, f"The size of '{name}'")

    dims = {name: size(parameters.get(f"dim.{name}"), name) for name in inspection.dims}
    shapes = {}
    for tensor in inspection.inputs:
        if whole := parameters.get(f"shape.{tensor.name}"):
            texts: list[str | None] = [*re.split(r"\s*[x,]\s*", whole)]
        else:
            texts = [parameters.get(f"axis.{axis}.{tensor.name}") for axis in range(len(tensor.shape or ()))]
        if any(texts):
            shapes[tensor.name] = tuple(size(text, f"{tensor.name}[{axis}]") for axis, text in enumerate(texts))
    return InputOptions(dims={name: size for name, size in dims.items() if size is not None}, shapes=shapes)
