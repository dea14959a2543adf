"""ONNX's reference evaluator, and the float64 arbiter that is built on it."""

from .outcome import Traits
from .spec import Spec

_SCRIPT = """\
    import onnx.reference
{% if reports %}
    yield "onnx.reference %s" % onnx.__version__
{% endif %}
    evaluator = onnx.reference.ReferenceEvaluator(onnx.load({{ names.model }}))
{% if reports %}
    yield None
{% endif %}
    {{ gives }} evaluator.run({{ names.outputs }}, feeds)
"""


class ReferenceSpec(Spec):
    adapter = "reference"
    script = _SCRIPT

    def requirements(self, traits: Traits) -> list[str]:
        return [f"onnx=={traits.release}"]


class _ArbiterSpec(Spec):
    adapter = "arbiter"


ARBITER = _ArbiterSpec("arbiter")
"""It is no backend that a user can name."""
