"""The groups of a quantised model that a runtime replaces by one integer kernel."""

from collections.abc import Iterator, Sequence

from ...comparison.alignment import Alignment, Block


def quantised_groups(alignment: Alignment, blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """Yield each operator with the DequantizeLinear nodes before it, and the QuantizeLinear after it."""
    for block in blocks:
        group = [block]
        if _is_a(block, "QuantizeLinear"):
            group += _source(alignment, block)
            group += _source(alignment, group[-1]) if _is_a(group[-1], "Relu", "Clip") else []
        elif not _is_product(block) or any(_is_a(each, "QuantizeLinear") for each in _readers(alignment, block)):
            continue
        if len(whole := with_dequantisers(alignment, group)) > len(group):
            yield whole


def with_dequantisers(alignment: Alignment, blocks: Sequence[Block]) -> list[Block]:
    feeders = (each for block in blocks for each in _dequantisers(alignment, block))
    return sorted({*blocks, *feeders}, key=lambda block: block.index)


def parts_a_product(alignment: Alignment, blocks: Sequence[Block]) -> bool:
    """Whether a product keeps only some of its DequantizeLinear nodes, and so gets a kernel that it never had."""
    inside = set(blocks)
    return any(
        len({each in inside for each in _dequantisers(alignment, block)}) > 1 for block in filter(_is_product, blocks)
    )


def _is_a(block: Block, *op_types: str) -> bool:
    return block.nodes[-1].op_type in op_types


def _is_product(block: Block) -> bool:
    return _is_a(block, "MatMul", "Gemm")


def _source(alignment: Alignment, block: Block) -> list[Block]:
    first = block.nodes[0].input_at(0)
    return [alignment.producer[first]] if first in alignment.producer else []


def _readers(alignment: Alignment, block: Block) -> list[Block]:
    return [reader for name in block.outputs for reader in alignment.consumers.get(name, [])]


def _dequantisers(alignment: Alignment, block: Block) -> list[Block]:
    feeders = (alignment.producer[name] for name in block.inputs if name in alignment.producer)
    return [each for each in feeders if _is_a(each, "DequantizeLinear")]
