"""Mend the defects of a model: a frozen size becomes dynamic, and a false declared shape is dropped."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import onnx
import onnx.version_converter

from ..graph.dataflow import descendants, outputs_of
from ..graph.graph import Graph
from ..graph.load import name_nodes
from ..graph.node import Node
from ..graph.shapes import TensorType
from ..store.results import Defect
from . import frozen_reshape, frozen_resize
from .rule import Rewrite
from .site import Site

_MOST_READINGS = 3


def mends_of(graph: Graph, defects: Sequence[Defect]) -> Iterator[Rewrite]:
    """Yield the ways to mend each defect, the likeliest first. Each starts from `graph`; a NaN has none.

    What an exporter froze is a guess, so run the result: at the size that worked, it must give what it gave.
    """
    for defect in defects:
        if (site := Site.at(_with_dynamic_sizes(graph, defect), defect.scope)) is None:
            continue
        for node in (node for node in site.graph.operators if node.name == defect.node):
            if defect.kind in ("frozen size", ""):
                yield from (_redeclared(each, site) for each in _unfrozen(site, node) if each)
            if defect.kind in ("false shape", "") and not site.graph.declared.keys().isdisjoint(node.outputs):
                mend = Rewrite(f"Drop the false declared shape of the result of {node.label}", (node.name,), graph)
                yield _redeclared(mend, site)


def _with_dynamic_sizes(graph: Graph, defect: Defect) -> Graph:
    """Before opset 9 there are no nodes that could write a dynamic Upsample, so such a model is raised to it."""
    if graph.opsets.get("", 9) >= 9 or all(
        node.op_type != "Upsample" or node.name != defect.node for node in graph.nodes
    ):
        return graph
    try:
        proto = onnx.version_converter.convert_version(graph.proto, 9)
    except Exception:  # ONNX raises several kinds.
        return graph
    name_nodes(proto.graph, {node.name for node in graph.walk()})
    return Graph(graph.path, proto, graph.all_weights, needs_repair=True, defaults=graph.defaults)


def _unfrozen(site: Site, node: Node) -> Iterator[Rewrite | None]:
    """Only the first frozen node makes a model fail, so those that the same export froze are mended with it."""
    if alone := frozen_resize.resize_to_partner.applied(site, [node]):
        alike = [each for each in site.graph.operators if each is node or frozen_resize.is_harmless_to_mend(site, each)]
        together = frozen_resize.resize_to_partner.applied(site, alike) or alone
        yield from [together, alone] if together.nodes != alone.nodes else [alone]
    yield frozen_resize.expand_to_partner.applied(site, [node])
    for reading in frozen_reshape.readings(site, node)[:_MOST_READINGS]:
        if alone := frozen_reshape.following(reading).applied(site, [node]):
            alone = replace(alone, description=f"{alone.description} as {frozen_reshape.in_words(site, node, reading)}")
            batch = frozen_reshape.frozen_target(site, node)[0] if 0 in reading else None
            together = _with_other_reshapes(alone, site, batch)
            yield from [together, alone] if together.nodes != alone.nodes else [alone]
    yield frozen_reshape.with_the_models_batch.applied(site, [node])


def _with_other_reshapes(mend: Rewrite, start: Site, batch: float | None) -> Rewrite:
    """Go on in rounds, since a Reshape's input is dynamic only once those before it are mended."""
    names, graph = list(mend.nodes), mend.graph
    while True:
        site, written, changed = Site(graph, start.scope), {}, set[str]()
        for node in site.graph.operators:
            if not changed.isdisjoint(node.inputs):
                changed.update(node.outputs)
            elif node.name not in names and (nodes := frozen_reshape.if_surely_frozen(site, node, batch)):
                written[node.name] = nodes
                changed.update(node.outputs)
        if not written:
            more = f", and those of {len(names) - 1} more Reshapes" * (len(names) > 1)
            return Rewrite(mend.description + more, tuple(names), graph)
        names, graph = [*names, *written], site.graph_of(site.replaced(written))


def _redeclared(mend: Rewrite, start: Site) -> Rewrite:
    """Drop what is declared of the mended nodes' results, and of all that follows from them."""
    site, proto = Site(mend.graph, start.scope), onnx.ModelProto()
    proto.CopyFrom(mend.graph.proto)
    results = outputs_of(node for node in start.graph.nodes if node.name in mend.nodes)
    doubtful = {*results, *outputs_of(descendants(site.graph.nodes, results))}
    body = site.body_in(proto)
    for value in _among(body.value_info, doubtful):
        value.type.tensor_type.ClearField("shape")
    for value in _among(body.output, doubtful):
        _redeclare_output(value, site.inferred(value.name), keeps_names=mend.graph is not start.model)
    return replace(mend, graph=site.graph_of(proto))


def _among(values: Iterable[onnx.ValueInfoProto], names: set[str]) -> list[onnx.ValueInfoProto]:
    return [value for value in values if value.name in names and value.type.HasField("tensor_type")]


def _redeclare_output(value: onnx.ValueInfoProto, inferred: TensorType, *, keeps_names: bool) -> None:
    """ONNX's checker wants an output to have a rank, so it keeps that, and each size that inference confirms."""
    if (declared := TensorType.of(value).shape) is None:
        return
    real = (None,) * len(declared) if inferred.shape is None else inferred.shape
    pairs = zip(declared if len(declared) == len(real) else real, real, strict=True)
    shape = [dim if dim == size or (keeps_names and isinstance(dim, str)) else None for dim, size in pairs]
    value.type.CopyFrom(onnx.helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape))
