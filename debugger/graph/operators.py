"""What the specification says of operators, as far as the engine needs it. Others get the general rule."""

import numpy as np

from .bodies import bodies
from .graph import Graph
from .node import Node


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MOVE = names("""
    CenterCropPad Compress Concat ConcatFromSequence ConstantOfShape DepthToSpace Expand EyeLike Flatten Gather
    GatherElements GatherND Identity MaxUnpool OneHot Pad Reshape ReverseSequence SequenceAt SequenceConstruct
    SequenceErase SequenceInsert Shape Size Slice SpaceToDepth Split SplitToSequence Squeeze Tile Transpose Trilu
    Unsqueeze Where
""")
_PICK = names("Abs Clip GlobalMaxPool Max MaxPool Min Neg ReduceMax ReduceMin Relu")
_DECIDE = names("""
    ArgMax ArgMin Ceil Equal Floor Greater GreaterOrEqual Hardmax IsInf IsNaN Less LessOrEqual NonMaxSuppression NonZero
    Round Sign TopK Unique
""")
_EXACT = _MOVE | _PICK | _DECIDE
# These round once, and a backend has no choice in how.
_CONVERT = names("Cast CastLike QuantizeLinear ThresholdedRelu Shrink")
# Kernels for these are right to a few units of 1.0, and not of a tiny result.
_NEAR_ONE = names("""
    Acos Acosh Asin Asinh Atan Atanh Celu Cos Elu Erf HardSigmoid Log Selu Sigmoid Sin Sinh Softplus Tanh
    LogSoftmax ReduceLogSum ReduceLogSumExp
""")
_ONE_STEP = (_NEAR_ONE - names("LogSoftmax ReduceLogSum ReduceLogSumExp")) | names("""
    Add Cosh Div Exp LeakyRelu Mul Pow PRelu Reciprocal Softsign Sqrt Sub Tan
""")
# These look their result up, or decide on their inputs as they are, before any arithmetic.
_LOOK_UP = names("""
    ArrayFeatureExtractor Binarizer CastMap CategoryMapper DequantizeLinear DictVectorizer DynamicQuantizeLinear
    FeatureVectorizer Imputer LabelEncoder Mod OneHotEncoder Range TreeEnsemble TreeEnsembleClassifier
    TreeEnsembleRegressor ZipMap
""")
_RANDOM = names("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
_SAME_AS = {"QGemm": "Gemm", "MatMulNBits": "MatMul", "Upsample": "Resize"}
BUILD_SHAPES = names("Add Cast Concat Div Gather Mul Reshape Slice Squeeze Sub Unsqueeze")
KEEP_WHOLE = names("Add CumSum MatMul Mul Range ReduceProd ReduceSum Sub Sum")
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


def only_moves(node: Node) -> bool:
    return node.op_type in _MOVE


def computes(node: Node) -> bool:
    """Whether the node does arithmetic, which backends round differently."""
    return not is_exact(node) and node.op_type not in _CONVERT


def is_one_step(node: Node) -> bool:
    """Whether each result is one operation on its own elements, and so right to a few units of itself."""
    return node.op_type in _ONE_STEP or node.op_type in _CONVERT


def is_near_one(node: Node) -> bool:
    return node.op_type in _NEAR_ONE


def sums(node: Node) -> bool:
    """Whether the node may add terms that cancel. That is assumed of every operator that is not known here."""
    return computes(node) and not is_one_step(node) and node.op_type not in _LOOK_UP


def normalises(node: Node) -> bool:
    return node.op_type.endswith("Normalization")


def rounds_as_its_body(graph: Graph, node: Node) -> bool:
    """Whether the function body in its schema shows how the node rounds.

    The bodies of normalisations and reductions lose the variance or overflow, which a good kernel does not.
    """
    schema = graph.schema(node)
    has_body = schema is not None and (schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]
    return has_body and sums(node) and not (node.has_body or normalises(node) or node.op_type.startswith("Reduce"))


def rounds_to_integers(node: Node) -> bool:
    """Whether an integer output of the node is a rounded float."""
    interpolates = node.op_type in ("Resize", "Upsample") and not is_exact(node)
    return interpolates or is_quantiser(node) or node.op_type.startswith("QLinear") or node.op_type == "QGemm"


def is_quantiser(node: Node) -> bool:
    return node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear")


def plain_operator(node: Node) -> str:
    """Return the operator that a quantised or an outdated one stands for."""
    return _SAME_AS.get(node.op_type, node.op_type.removeprefix("QLinear"))


def makes_steps(node: Node) -> bool:
    """Whether the node rounds floats to a few steps, for its result or for itself."""
    is_integer_kernel = node.op_type.startswith("QLinear") or node.op_type == "QGemm"
    return is_integer_kernel or is_quantiser(node) or node.op_type.startswith("DynamicQuantize")


def is_quantised(node: Node) -> bool:
    """Whether the node makes, reads or computes with numbers that stand for floats in a few bits."""
    return any(part in node.op_type for part in ("uantize", "QLinear", "QGemm", "Integer", "NBits"))


def jumps(node: Node) -> bool:
    """Whether the least change in a float input can move the output a long way."""
    is_step = node.op_type in _DECIDE or node.op_type in _CONVERT or node.op_type == "Mod"
    return is_step or "Quantize" in node.op_type or rounds_to_integers(node) or node.has_body


def is_random(graph: Graph, node: Node) -> bool:
    if node.has_body:
        return any(is_random(body, inner) for body in bodies(graph, node).values() for inner in body.operators)
    if node.op_type == "Dropout" and (training := node.input_at(2)):
        switch = graph.weight(training)
        return switch is None or bool(np.any(switch))
    return node.op_type in _RANDOM
