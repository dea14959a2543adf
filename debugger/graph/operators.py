"""What the specification says of operators, as far as the engine needs it. Others get the general rule."""

import numpy as np

from .graph import Graph
from .node import Node


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_EXACT = names("""
    Abs ArgMax ArgMin Ceil CenterCropPad Clip Compress Concat ConcatFromSequence ConstantOfShape DepthToSpace Equal
    Expand EyeLike Flatten Floor Gather GatherElements GatherND GlobalMaxPool Greater GreaterOrEqual Hardmax Identity
    IsInf IsNaN Less LessOrEqual Max MaxPool MaxUnpool Min Neg NonZero OneHot Pad ReduceMax ReduceMin Relu Reshape
    ReverseSequence Round SequenceAt SequenceConstruct SequenceErase SequenceInsert Shape Sign Size Slice SpaceToDepth
    Split SplitToSequence Squeeze Tile TopK Transpose Trilu Unique Unsqueeze Where
""")
# These round, but no cancellation can amplify it: nudging their inputs would only excuse a wrong tie or border.
_STEADY = names("Cast CastLike Mod QuantizeLinear ThresholdedRelu Shrink")
NEAR_ONE = names("Acos Asin Atan Celu Cos Elu Erf HardSigmoid Log LogSoftmax Selu Sigmoid Sin Softplus Tanh")
_JUMPS = names("""
    ArgMax ArgMin Cast CastLike Ceil Equal Floor Greater GreaterOrEqual Hardmax Less LessOrEqual Mod NonMaxSuppression
    NonZero Round Sign ThresholdedRelu TopK
""")
_RANDOM = names("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
PASS_VALUES_ON = names("Cast Concat Expand Flatten Identity Reshape Slice Squeeze Transpose Unsqueeze")
BUILD_SHAPES = names("Add Cast Concat Div Gather Mul Reshape Slice Squeeze Sub Unsqueeze")
READ_NO_VALUES = names("Shape Size")


def is_exact(node: Node) -> bool:
    """Whether the node only moves or picks values, so that every backend must give the same ones."""
    if node.domain:
        return False
    if node.op_type in ("Resize", "Upsample"):
        return bool(node.attribute("mode", "nearest") == "nearest")
    if node.op_type.startswith("Scatter"):
        return node.attribute("reduction", "none") in ("none", "max", "min")
    return node.op_type in _EXACT


def amplifies_rounding(node: Node) -> bool:
    return not is_exact(node) and node.op_type not in _STEADY


def rounds_to_integers(node: Node) -> bool:
    """Whether an integer output of the node is a rounded float."""
    interpolates = node.op_type in ("Resize", "Upsample") and not is_exact(node)
    return interpolates or is_quantiser(node) or node.op_type.startswith("QLinear") or node.op_type == "QGemm"


def is_quantiser(node: Node) -> bool:
    return node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear")


def jumps(node: Node) -> bool:
    """Whether the least change in a float input can move the output a long way."""
    return node.op_type in _JUMPS or "Quantize" in node.op_type or rounds_to_integers(node) or node.has_body


def is_random(graph: Graph, node: Node) -> bool:
    if node.op_type == "Dropout" and (training := node.input_at(2)):
        switch = graph.weight(training)
        return switch is None or bool(np.any(switch))
    return any(each.op_type in _RANDOM for each in node.walk())
