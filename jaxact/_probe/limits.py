"""What a function tends to at -inf and +inf, extrapolated from far-out samples."""

import math
from typing import NamedTuple

import numpy as np

from jaxact._probe.curve import Curve
from jaxact._probe.rounding import roundest, scale, tidy
from jaxact._probe.run import Floats

# 64 points in each doubling. It stops at 2³², where a formula that cancels terms of
# size x still has six digits.
LADDER = 2 ** np.linspace(0, 32, 32 * 64 + 1)
_SPANS = 16  # The ladder is read in this many spans, of two doublings each.
_NEGLIGIBLE = 1e-8  # A limit under this share of the function's size reads as 0.
_SIX_DIGITS = 1e-5  # Samples that agree this closely differ only by rounding.


class Tail(NamedTuple):
    """The lowest and the highest that a function keeps returning to, far out."""

    low: float
    high: float

    @property
    def limit(self) -> float:
        """The limit, or NaN if it oscillates."""
        if self.low == self.high:
            return self.low
        close = math.isclose(self.low, self.high, rel_tol=_SIX_DIGITS, abs_tol=1e-6)
        return roundest(*sorted(self)) if close else math.nan


def tails(f: Curve, order: int) -> tuple[Tail, Tail]:
    """The left and the right tail of the value or of the slope."""
    size = scale(f)[order]

    def tail(x: Floats) -> Tail:
        y = f(x)[order]
        if not (finite := np.isfinite(y)).all():
            y = y[: finite.argmin() * (_SPANS - 1) // _SPANS]  # Short of the overflow.
        ends = -_upper_limit(-y, size), _upper_limit(y, size)
        low, high = (0.0 if abs(end) < _NEGLIGIBLE * size else end for end in ends)
        return Tail(tidy(f, low, order), tidy(f, high, order))

    return tail(-LADDER), tail(LADDER)


def _upper_limit(y: Floats, size: float) -> float:
    """Extrapolate the maxima of the last span and of two evenly spaced earlier ones."""
    if (span := len(y) // _SPANS) == 0:
        return math.nan
    spans = y[-5 * span :].reshape(5, span)[::2]
    first, second, last = map(float, spans.max(axis=1))
    earlier_move, last_move = second - first, last - second
    # It is level, or it oscillates: it moves far less between spans than within one.
    if abs(last_move) <= 0.2 * np.ptp(spans, axis=1).min():
        return last
    # Moves that shrink by a tenth or more add up as a geometric series (Aitken's rule).
    if abs(last_move) < 0.9 * abs(earlier_move):
        return last + last_move * (last_move / (earlier_move - last_move))
    if abs(last_move) > _SIX_DIGITS * (abs(last) + size):
        return math.copysign(math.inf, last_move)
    return first  # Only its rounding grows, and the first span has the least of that.
