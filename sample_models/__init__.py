"""Small models that show real and simulated bugs, built on demand."""

from .catalog import SAMPLES, Sample

__all__ = ["SAMPLES", "Sample"]
