"""What a function tends to at -inf and +inf.

An enclosure of its formula far out settles that if it is narrow. Otherwise it is
extrapolated from samples.
"""

import math
from typing import NamedTuple

import numpy as np
from flint import arb

from jaxact._exact import functions
from jaxact._exact.box import Box, Undefined
from jaxact._exact.calculus import derivative, factored
from jaxact._exact.intervals import Interval, negate, overlap
from jaxact._exact.nodes import Node, X
from jaxact._exact.search import PRECISION
from jaxact._probe.budget import Budget
from jaxact._probe.curve import Curve
from jaxact._probe.reference import floor
from jaxact._probe.rounding import precision, roundest, scale, tidy
from jaxact._probe.run import Floats
from jaxact._probe.secants import wrong_slopes

# 64 points in each doubling. It stops at 2³², where a formula that cancels terms of
# size x still has six digits in float64. Exact values are taken up to 2²⁵⁶.
LADDER = 2 ** np.linspace(0, 32, 32 * 64 + 1)
_EXACT_LADDER = LADDER[::2] ** 8
_SPANS = 16  # The ladder is read in this many spans.
_NEGLIGIBLE = 1e-8  # A limit under this share of the function's size reads as 0.
_SIX_DIGITS = 1e-5  # Samples that agree this closely differ only by rounding.
_SECONDS = 1.0  # for the exact values on each side
# So far out that even the logarithm is past every float.
_BEYOND = Interval(arb((1, 2**1100)), arb.pos_inf())


class Tail(NamedTuple):
    """The lowest and the highest that a function keeps returning to, far out."""

    low: float
    high: float
    is_exact: bool = False

    @property
    def limit(self) -> float:
        """The limit, or NaN if it oscillates."""
        if self.low == self.high:
            return self.low
        close = math.isclose(self.low, self.high, rel_tol=_SIX_DIGITS, abs_tol=1e-6)
        return roundest(*sorted(self[:2])) if close else math.nan


def tails(f: Curve, root: Node | None) -> list[tuple[Tail, Tail]]:
    """The left and the right tail, of the value and then of the slope."""
    formulas: list[Node] = []
    if root is not None:
        has_own_slope = wrong_slopes(f, f, np.linspace(-25, 25, 400))[0].any()
        formulas = [root] if has_own_slope else [root, derivative(root)]

    def side(sign: int) -> list[Tail]:
        box = Box({X: _BEYOND if sign > 0 else negate(_BEYOND)})
        if root is not None and not _may_be_defined(root, box):
            return [Tail(math.nan, math.nan, is_exact=True)] * 2
        found = [_tail(f, order, y) for order, y in enumerate(f(sign * LADDER))]
        if root is not None:
            at = {X: sign * _EXACT_LADDER}
            exact = Budget(_SECONDS).evaluate(root, at, floor(np.float32))
        for order, formula in enumerate(formulas):
            guess = _tail(f, order, (exact.value, exact.slopes[0])[order])
            found[order] = _within(f, order, guess, *_enclosure(formula, box, sign))
        return found

    return list(zip(side(-1), side(1), strict=True))


def _may_be_defined(root: Node, box: Box) -> bool:
    with functions.precision(PRECISION):
        try:
            box[root]
        except Undefined:
            return False
    return True


def _enclosure(formula: Node, box: Box, sign: int) -> tuple[float, float]:
    forms = formula, factored(formula, sign)
    with functions.precision(PRECISION):
        low, high = overlap(*map(box.or_everything, forms))
    return float(low), float(high)


def _within(f: Curve, order: int, guess: Tail, low: float, high: float) -> Tail:
    """What is left of a guess, given bounds on the function far out."""
    slack = precision(f.epsilon) * scale(f)[order]
    if math.isclose(low, high, rel_tol=_NEGLIGIBLE, abs_tol=slack):
        limit = tidy(f, low / 2 + high / 2, order)
        return Tail(limit, limit, is_exact=True)
    # It was still on its way, too slowly for the samples to show.
    if guess.high < low - slack or guess.low > high + slack:
        limit = high if guess.high < low else low
        return Tail(limit, limit)
    return guess


def _tail(f: Curve, order: int, y: Floats) -> Tail:
    size, finite = scale(f)[order], np.flatnonzero(np.isfinite(y))
    if finite.size and finite[-1] < y.size - 1:  # Stop short of an overflow.
        finite = finite[: finite.size * (_SPANS - 1) // _SPANS]
    if np.isinf(y[-1]) and finite.size < 2 * _SPANS:
        return Tail(float(y[-1]), float(y[-1]))
    ends = -_upper_limit(-y[finite], size), _upper_limit(y[finite], size)
    low, high = (0.0 if abs(end) < _NEGLIGIBLE * size else end for end in ends)
    return Tail(tidy(f, low, order), tidy(f, high, order))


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
