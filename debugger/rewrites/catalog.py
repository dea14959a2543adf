"""Every rewrite of a finding's nodes, from the cheapest to the dearest."""

from collections.abc import Iterator, Sequence

from ..graph.graph import Graph
from ..graph.node import Node
from ..inspection.body_types import Types
from . import (
    attention,
    barriers,
    convolutions,
    decisions,
    elementwise,
    function_bodies,
    indexing,
    integers,
    layout,
    normalisations,
    pools,
    products,
    quantisation,
    recurrence,
    reductions,
    resize,
    widening,
)
from .rule import Rewrite, Rule
from .site import Site

RULES = (
    # The node stays, and is spared what backends get wrong.
    pools.padded_max_pool,
    pools.padded_average_pool,
    convolutions.padded_conv,
    indexing.positive_axes,
    indexing.positive_indices,
    integers.guarded_division,
    integers.wrapping_arithmetic,
    integers.wrapping_cast,
    integers.truncating_cast,
    integers.cast_to_bool,
    decisions.strict_overlap,
    layout.merged_transpose,
    reductions.axis_by_axis,
    reductions.keeping_nan,
    reductions.never_empty,
    reductions.plain_cumsum,
    products.never_empty_matmul,
    products.broadcast_matmul,
    # Plainer operators take its place.
    resize.as_gathers,
    resize.as_gathers_in_float32,
    pools.global_pool,
    pools.pool_as_gathers,
    elementwise.relu,
    elementwise.leaky_relu,
    elementwise.clip,
    elementwise.extreme,
    elementwise.magnitude_or_sign,
    elementwise.is_infinite,
    elementwise.round_half_to_even,
    elementwise.chain_of_adds,
    elementwise.power,
    elementwise.reciprocal,
    elementwise.sigmoid,
    elementwise.softplus,
    elementwise.gelu,
    integers.modulo,
    integers.exact_division,
    reductions.with_reduce_sum,
    reductions.softmax,
    reductions.position_of_extreme,
    normalisations.layer_norm,
    normalisations.skip_layer_norm,
    normalisations.instance_norm,
    normalisations.group_norm,
    normalisations.batch_norm,
    normalisations.mean_variance_norm,
    normalisations.lp_norm,
    normalisations.local_response_norm,
    products.gemm,
    products.integer_matmul,
    quantisation.dequantise,
    quantisation.quantise,
    quantisation.on_floats,
    layout.split,
    layout.split_to_sequence,
    layout.slice_as_gathers,
    layout.pad_as_gathers,
    layout.tile,
    layout.depth_to_space,
    layout.space_to_depth,
    layout.triangle,
    indexing.gather_elements,
    indexing.one_hot,
    decisions.binary_forest,
    attention.multi_head,
    attention.grouped_query,
    function_bodies.function_body,
    # Any node: another kernel, or no fusion.
    widening.wider_floats,
    widening.wider_integers,
    widening.integers_as_floats,
    barriers.barriers_around,
    barriers.opaque_inputs,
    # These cost much time or memory.
    recurrence.as_loop,
    quantisation.unpacked_matmul,
    convolutions.transposed_as_conv,
    convolutions.conv_as_matmul,
    layout.transpose_as_gather,
    products.matmul_as_sum,
    products.einsum,
    indexing.scatter_as_matmul,
)
_MOST_SINGLE_BARRIERS = 8


def rewrites_of(
    graph: Graph, nodes: Sequence[str], scope: Sequence[str] = (), seen: Types | None = None
) -> Iterator[Rewrite]:
    """Yield models that mean the same as `graph`, with these nodes of the body at `scope` written differently.

    `seen` has the types that a run gave that body's tensors. Their dtypes and ranks serve where inference finds none,
    as after a runtime's own operator. A node that an earlier rewrite has replaced is passed over.
    """
    if (site := Site.at(graph, scope, seen)) is None:
        return
    group = [node for node in site.graph.operators if node.name in nodes]
    for rule, chosen in _attempts(group):
        if rewrite := rule.applied(site, chosen):
            yield rewrite


def _attempts(group: Sequence[Node]) -> Iterator[tuple[Rule, Sequence[Node]]]:
    made = {name for node in group for name in node.outputs}
    readers = [node for node in group if not made.isdisjoint(node.inputs)]
    barrier = barriers.barrier_after({node.name for node in group})
    yield from ((barrier, [node]) for node in readers[:_MOST_SINGLE_BARRIERS])
    if len(readers) > 1:
        yield barrier, readers
    yield from ((rule, group) for rule in RULES)
