"""The experiment for a quantised copy whose integer kernel, and not its conversion, is far off."""

from dataclasses import replace

from ..comparison.judge import judge
from ..runtimes.registry import parse_spec
from .causes import SaturatingKernel
from .mismatch import Mismatch

# Without VNNI, x86 CPUs add pairs of uint8 times int8 in 16 bits. This entry makes ONNX Runtime avoid that.
_EXACT = "ort-cpu:opt=extended,config.session.x64quantprecision=1"


def saturating_kernel(mismatch: Mismatch) -> SaturatingKernel | None:
    """The copy's nodes are right with kernels that cannot saturate."""
    comparator, trial = mismatch.comparator, mismatch.judgement.trial
    if not any(block.is_quantised for block in trial.region.blocks):
        return None
    exact = replace(comparator.model_side("candidate"), spec=parse_spec(_EXACT), lowers_ir_version=True)
    again = judge(comparator.between(comparator.sides["baseline"], exact), trial)
    return None if again.symptom or again.failures else SaturatingKernel()
