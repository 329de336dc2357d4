"""How much of a measured number may be rounding, and how to drop those digits."""

import functools

import numpy as np

from jaxact._probe import panels
from jaxact._probe.curve import Curve
from jaxact._probe.run import Floats


@functools.lru_cache(maxsize=16)
def scale(f: Curve) -> Floats:
    """The size of the terms that may cancel in the value and in each derivative.

    It is the peak near 0, or for a function that is shifted the peak anywhere. The caps
    keep a pole or fast growth from passing off everything else as rounding.
    """
    x = panels.SURVEY.ravel()
    size = np.nan_to_num(abs(f(x)), posinf=0)
    near = size[:, abs(x) < 1].max(axis=1).clip(max=1e3)
    return np.asarray(np.max([f.size, near, size.max(axis=1).clip(max=1)], axis=0))


def precision(epsilon: float) -> float:
    """The relative error to expect of a formula with a few dozen roundings."""
    return min(64 * epsilon, 0.01)


def noise(f: Curve, x: Floats, y: Floats, order: int = 0) -> Floats:
    """How far rounding may move `y`, in a formula that cancels terms of size x."""
    return np.asarray(precision(f.epsilon) * (abs(y) + scale(f)[order] * (1 + abs(x))))


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to `high`."""
    middle = float(low + high) / 2
    digits = len(f"{abs(middle):.0f}")  # before the point
    tries = (round(middle, decimals) + 0.0 for decimals in range(1 - digits, 17))
    return next((x for x in tries if low <= x <= high), middle)


def tidy(f: Curve, y: float, order: int = 0) -> float:
    """`y` without the digits that are rounding, so that a bound of 1 reads 1."""
    slack = precision(f.epsilon) * (abs(y) + scale(f)[order])
    return roundest(y - slack, y + slack) if np.isfinite(y) else y
