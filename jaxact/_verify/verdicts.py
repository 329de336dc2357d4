"""The properties that `describe` reports and `jaxact.testing` asserts.

Each function returns the witness against the property, or None if it holds.
"""

import math

from jaxact import meanfield

CENTERED = 0.01  # The largest mean that counts as 0, in standard deviations.
SIDES = {"left": "-inf", "right": "+inf"}


def off_center(moments: meanfield.Moments, tolerance: float = CENTERED) -> str | None:
    """Whether the mean under N(0, 1) is more than `tolerance` deviations from 0."""
    std = math.sqrt(moments.var)
    if abs(moments.mean) <= tolerance * std:
        return None
    return f"the mean under N(0, 1) is {moments.mean:.6g}, with deviation {std:.3g}"


def saturation(slopes: tuple[float, float], sides: tuple[str, ...]) -> str | None:
    """Whether the slope tends to 0 on each of `sides`."""
    if any(
        slope != 0 for side, slope in zip(SIDES, slopes, strict=True) if side in sides
    ):
        return None
    return f"the slope tends to 0 at {' and '.join(SIDES[side] for side in sides)}"


def drift(point: meanfield.FixedPoint) -> str | None:
    """Whether a deep network leaves the domain of Klambauer et al.'s Theorem 1."""
    if point.verdict == "marginal":
        return "nothing pulls a disturbed variance back"
    if point.verdict != "attracted":
        return f"the variance {point.verdict} with depth"
    if abs(point.mean) <= 0.1 and 0.8 <= point.var <= 1.5:
        return None
    return f"depth leads to mean {point.mean:.3g} and variance {point.var:.3g}"
