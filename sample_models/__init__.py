"""Small models that show real and simulated bugs, built on demand."""

from .catalog import SAMPLES, SampleModel

__all__ = ["SAMPLES", "SampleModel"]
