"""Which input pixels each output position of a Resize reads along one axis, and with what weights."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np

Mode = Literal["nearest", "linear", "cubic"]
NearestMode = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@dataclass(frozen=True)
class Sampling:
    """One axis of a Resize. Output position i lies at `origin + i * step` in the input, exactly."""

    input: int
    output: int
    origin: Fraction = Fraction(0)
    step: Fraction = Fraction(1)
    mode: Mode = "nearest"
    nearest_mode: NearestMode = "floor"
    cubic_coeff_a: float = -0.75
    exclude_outside: bool = False
    # How much antialiasing widens the filter.
    stretch: Fraction = Fraction(1)

    def outside(self) -> np.ndarray:
        """Which output positions lie beyond the first or the last input pixel."""
        left, remainder, _ = self._coordinates()
        return (left < 0) | (left + (remainder > 0).astype(bool) > self.input - 1)

    def taps(self) -> tuple[np.ndarray, np.ndarray]:
        """The pixels and their weights, each as [tap][output position]."""
        left, remainder, denominator = self._coordinates()
        if self.mode == "nearest":
            goes_right = {
                "round_prefer_floor": 2 * remainder > denominator,
                "round_prefer_ceil": 2 * remainder >= denominator,
                "floor": np.zeros(self.output),
                "ceil": remainder > 0,
            }[self.nearest_mode]
            pixels, weights = (left + goes_right.astype(bool))[np.newaxis], np.ones((1, self.output))
        else:
            reach = math.ceil(self.stretch * (2 if self.mode == "cubic" else 1))
            offsets = np.arange(1 - reach, reach + 1)[:, np.newaxis]
            distance = np.abs(offsets - (remainder / denominator).astype(np.float64)) / float(self.stretch)
            pixels = left + offsets
            weights = cubic_filter(np, distance, self.cubic_coeff_a) if self.mode == "cubic" else (1 - distance).clip(0)
            if self.exclude_outside:
                weights = weights * ((pixels >= 0) & (pixels < self.input))
            total = weights.sum(axis=0)
            weights = weights / np.where(total == 0, 1, total)  # zero only where the output is extrapolated
        return pixels.clip(0, self.input - 1), weights

    def _coordinates(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Each coordinate as a whole part and a remainder over a denominator, in Python's unbounded integers."""
        denominator = math.lcm(self.origin.denominator, self.step.denominator)
        positions = np.arange(self.output).astype(object)
        numerators = int(self.origin * denominator) + positions * int(self.step * denominator)
        return (numerators // denominator).astype(np.int64), numerators % denominator, denominator


def cubic_filter(xp: Any, distance: Any, a: float) -> Any:
    """Keys' cubic convolution kernel, on the host (`xp` is NumPy) or on a device."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (distance - 1) * (distance - 2) * (distance - 2)
    return xp.where(distance <= 1, near, far * (distance < 2))
