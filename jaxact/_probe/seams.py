"""The jumps, kinks and poles of a formula, however far out or close together.

Interval arithmetic shows the formula smooth everywhere but at its seams. Exact values
just beside each seam then tell what kind of break it is, if it is any.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from jaxact._exact.calculus import derivative
from jaxact._exact.nodes import Node, X
from jaxact._exact.search import is_smooth, middle
from jaxact._probe.breaks import LEAST_JUMP, LEAST_KINK, Breaks, persists
from jaxact._probe.budget import Budget
from jaxact._probe.reference import floor
from jaxact._probe.rounding import precision, roundest
from jaxact._probe.run import Floats, Mask

LARGEST = sys.float_info.max
_STEPS = 128  # to close in on one seam: two for each bit of a float
_SECONDS = 2.0  # for a search, and as many for the values
_NEAR_ZERO = 2.0**-150  # Nearer to 0 than float32 gets, distances stop shrinking.
_ONE_SEAM = 2.0**-36  # Seams this close, relative to x, differ by a rounded constant.
_LOOKS = 2.0 ** np.array([-48, -44, -40])  # from a seam, relative to x


class Seams(NamedTuple):
    """The ends of each narrow interval where a formula may not be smooth."""

    ends: list[tuple[float, float]]
    is_complete: bool

    @property
    def places(self) -> list[float]:
        return [roundest(*sorted(ends)) for ends in self.ends]


def seams(
    root: Node, start: float = -LARGEST, stop: float = LARGEST, most: int = 64
) -> Seams:
    """Those from `start` to `stop`, in that order, with the work for `most` of them."""
    found: list[tuple[float, float]] = []
    waiting, budget, parts = [(start, stop)], Budget(_SECONDS), (root, derivative(root))
    for _ in range(_STEPS * most):
        if not waiting or not budget.allows_more():
            break
        near, far = waiting.pop()
        low, high = sorted((near, far))
        # The slope has a pole of its own at a vertical tangent.
        if all(budget.spend(is_smooth, part, low, high) for part in parts):
            continue
        cut = None if max(-low, high) <= _NEAR_ZERO else middle(low, high)
        if cut is not None:
            waiting += (cut, far), (near, cut)
        elif found and abs(near - found[-1][1]) <= _ONE_SEAM * abs(near):
            found[-1] = found[-1][0], far
        else:
            found.append((near, far))
    return Seams(found, not waiting)


def breaks(root: Node, found: Seams, size: Floats) -> Breaks | None:
    """What each seam is, or None unless all are known.

    Args:
        size: That of the function's value and slope. A break far smaller than that
            comes from the rounding of a constant, and is left out.
    """
    if not found.is_complete:
        return None
    places, (low, high) = np.array(found.places), np.reshape(found.ends, (-1, 2)).T
    distances = np.outer(_LOOKS, abs(places)) + np.outer(_LOOKS / _LOOKS[0], high - low)
    # An axis for the side (left, right, on it), one for the look and one for the seam.
    x = np.array([low - distances, high + distances, places + 0 * distances])
    budget = Budget(_SECONDS)
    exact = budget.evaluate(
        root, {X: x.ravel().clip(-LARGEST, LARGEST)}, floor("float64")
    )
    y, slope = exact.value.reshape(x.shape), exact.slopes[0].reshape(x.shape)[:2]
    if budget.has_run_out or np.isnan(y).all(axis=(0, 1)).any():
        return None

    def rounding(terms: Floats) -> Floats:
        nearest = np.nan_to_num(np.fmin.reduce(abs(terms[:2, 0])), posinf=0)
        return np.asarray(precision(math.ulp(1)) * nearest)

    least_jump = LEAST_JUMP * size[0] + rounding(y)
    least_kink = LEAST_KINK * size[1] + rounding(slope)
    poles = _diverges(y[:2], least_jump)
    is_jump = poles.any(axis=0) | _has_gap(y, least_jump + rounding(x[:2] * slope))
    is_kink = _diverges(slope, least_kink).any(axis=0) | _has_gap(slope, least_kink)
    return Breaks(
        tuple(places[is_jump].tolist()),
        tuple(places[is_kink & ~is_jump].tolist()),
        np.copysign(np.inf, y[:2, 0])[poles],
    )


def _has_gap(y: Floats, least: Floats) -> Mask:
    """Whether two sides differ, and no less so from nearer by."""
    gaps = y - np.roll(y, 1, axis=0)
    return np.asarray(persists(gaps[:, 0], gaps[:, 1], least).any(axis=0))


def _diverges(y: Floats, least: Floats) -> Mask:
    """For each side, whether it grows as much in the last step as in the one before."""
    growth = np.diff(y, axis=1)
    return np.asarray(persists(growth[:, 0], growth[:, 1], least) | np.isinf(y[:, 0]))
