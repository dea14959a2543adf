"""The names of ONNX Runtime's optimizer passes, across releases. A release ignores those that it does not know."""

from __future__ import annotations

import contextlib
import difflib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from .adapter import UnavailableError

_NAMES = """
    AttentionFusion Avx2WeightS8ToU8Transformer BiasDropoutFusion BiasGeluFusion BiasSkipLayerNormFusion
    BiasSoftmaxFusion CastChainElimination CastElimination ClipQuantRewrite CommonSubexpressionElimination
    ConstantFolding ConstantFoldingDQ ConstantSharing ConvActivationFusion ConvAddActivationFusion ConvAddFusion
    ConvBNFusion ConvMulFusion DQMatMulNBitsFusion DivMulFusion DoubleQDQPairsRemover DynamicQuantizeMatMulFusion
    EliminateDropout EliminateIdentity EliminateSlice EmbedLayerNormFusion ExpandElimination FastGeluFusion
    FuseFp16InitializerToFp32NodeTransformer FuseReluClip GatherSliceToSplitFusion GatherToSliceFusion
    GatherToSplitFusion GeluApproximation GeluFusion GeluFusionL1 GeluFusionL2 GemmActivationFusion GemmSumFusion
    GemmTransposeFusion GqaValueLayoutTransformer GroupQueryAttentionFusion GroupQueryAttentionPreNormFusion
    LabelEncoderFusion LayerNormFusion LayerNormFusionL1 LayerNormFusionL2 MatMulActivationFusion MatMulAddFusion
    MatMulIntegerToFloatFusion MatMulNBitsFusion MatMulNBitsMlpFusion MatMulNBitsQLoRAFusion MatMulNBitsQkvFusion
    MatMulScaleFusion MatMul_BatchNormalization_Fusion MatmulTransposeFusion NchwcTransformer NhwcTransformer
    NoopElimination NotWhereFusion Pad_Fusion PreShapeNodeElimination QDQFinalCleanupTransformer
    QDQPropagationTransformer QDQS8ToU8Transformer QDQSelectorActionTransformer QuickGeluFusion ReluQuantRewrite
    ReshapeFusion SimplifiedLayerNormFusion SkipLayerNormFusion SliceConcatToSpaceToDepthFusion SwiGluFusion
    TransposeOptimizer TransposeOptimizer_CPUExecutionProvider UnsqueezeElimination WeightBiasQuantization
    WhereDummyDq
"""
OPTIMIZERS = tuple(_NAMES.split())
# These are rules inside one pass, and no release lists them.
_RULES = """
    CastChainElimination CastElimination ClipQuantRewrite ConvAddFusion ConvBNFusion ConvMulFusion DivMulFusion
    EliminateDropout EliminateIdentity EliminateSlice ExpandElimination FuseReluClip GemmSumFusion GemmTransposeFusion
    LabelEncoderFusion MatMul_BatchNormalization_Fusion NoopElimination NotWhereFusion Pad_Fusion
    PreShapeNodeElimination ReluQuantRewrite UnsqueezeElimination
"""


def check_names(ort: Any, options: Any, probe: Path, names: Sequence[str]) -> list[str]:
    """Raise UnavailableError for a name that is no pass. Return notes on those that only other releases may have."""
    listed = _listed_passes(ort, options, probe)
    for name in names:
        if name not in listed and name not in OPTIMIZERS:
            nearest = difflib.get_close_matches(name, [*listed, *OPTIMIZERS], n=1)
            fix = (
                f"Did you mean '{nearest[0]}'?" if nearest else "Copy the name from a finding, such as ConstantFolding."
            )
            raise UnavailableError(f"ONNX Runtime {ort.__version__} has no known optimizer pass '{name}'. {fix}")
    if not listed:
        return [f"ONNX Runtime {ort.__version__} does not list its passes, and ignores any in `disable` that it lacks."]
    return [
        f"ONNX Runtime {ort.__version__} lists no pass {name} with these settings, so disabling it may change nothing."
        + "".join(f" The nearest is {each}." for each in difflib.get_close_matches(name, listed, n=1, cutoff=0.85))
        for name in names
        if name not in listed and name not in _RULES.split()
    ]


def _listed_passes(ort: Any, options: Any, probe: Path) -> list[str]:
    """Return the passes that a session with these options logs. An old release logs none."""
    options.log_severity_level = 1
    with tempfile.TemporaryFile(dir=probe.parent) as log:
        with _errors_going_to(log):
            ort.InferenceSession(str(probe), options, providers=["CPUExecutionProvider"])
        log.seek(0)
        text = log.read().replace(b"\0", b"").decode(errors="replace")  # On Windows the log has wide characters.
    return sorted(set(re.findall(r"GraphTransformer (\S+) modified", text)))


@contextlib.contextmanager
def _errors_going_to(file: IO[bytes]) -> Iterator[None]:
    errors = os.dup(2)
    os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(errors, 2)
        os.close(errors)
