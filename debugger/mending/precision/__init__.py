"""The `precision` remedy: keep the fewest nodes or tensors of a narrower model in float32."""

from .meter import Meter, Reading
from .widener import Widened, Widener

__all__ = ["Meter", "Reading", "Widened", "Widener"]
