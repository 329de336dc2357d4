"""Arithmetic on intervals, which rounds outward.

An interval is a set of real numbers between two exact ends, which may be infinite.
Arb's balls would not do here: a ball around sigmoid's values reaches past 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from flint import arb

from jaxact._exact.functions import Function

_ZERO, _INF, _MINUS_INF = arb(0), arb.pos_inf(), arb.neg_inf()
_FAR = arb(2**64)  # Every function gives a number for an argument of this size.


class Interval(NamedTuple):
    low: arb
    high: arb

    @property
    def is_zero(self) -> bool:
        return self.low.is_zero() and self.high.is_zero()

    @property
    def is_finite(self) -> bool:
        return self.low.is_finite() and self.high.is_finite()

    @property
    def has_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def floats(self) -> tuple[float, float]:
        """The nearest floats that hold it."""
        low, high = float(self.low), float(self.high)
        return (
            math.nextafter(low, -math.inf) if low > self.low else low + 0.0,
            math.nextafter(high, math.inf) if high < self.high else high + 0.0,
        )


NOTHING = Interval(_ZERO, _ZERO)
EVERYTHING = Interval(_MINUS_INF, _INF)
NOT_NEGATIVE = Interval(_ZERO, _INF)


def between(low: float, high: float) -> Interval:
    return Interval(arb(low), arb(high))


def around(ball: arb) -> Interval:
    return EVERYTHING if ball.is_nan() else Interval(ball.lower(), ball.upper())


def hull(a: Interval, b: Interval) -> Interval:
    return Interval(min(a.low, b.low), max(a.high, b.high))


def overlap(a: Interval, b: Interval) -> Interval:
    return Interval(max(a.low, b.low), min(a.high, b.high))


def has_one_floor(a: Interval) -> bool:
    return a.is_finite and a.low.floor() == a.high.floor()


def negate(a: Interval) -> Interval:
    return Interval(a.high.neg(exact=True), a.low.neg(exact=True))


def add(a: Interval, b: Interval) -> Interval:
    low, high = (a.low + b.low).lower(), (a.high + b.high).upper()
    # Rounding must not take 1 plus a tiny positive number below 1.
    for u, v in (a, b), (b, a):
        if v.low >= 0 and low < u.low:
            low = u.low
        if v.high <= 0 and high > u.high:
            high = u.high
    return Interval(low, high)


def subtract(a: Interval, b: Interval) -> Interval:
    return add(a, negate(b))


def _spanning(balls: list[arb]) -> Interval:
    return Interval(min(map(arb.lower, balls)), max(map(arb.upper, balls)))


def multiply(a: Interval, b: Interval) -> Interval:
    """An infinite end stands for finite numbers, so its product with 0 is 0."""
    return _spanning(
        [_ZERO if u.is_zero() or v.is_zero() else u * v for u in a for v in b]
    )


def divide(a: Interval, b: Interval) -> Interval:
    """The quotient, wherever `b` is not 0."""
    if b.low < 0 < b.high or b.is_zero:
        return NOTHING if a.is_zero else EVERYTHING
    if b.high <= 0:
        a, b = negate(a), negate(b)

    def quotient(u: arb, v: arb) -> arb:
        if u.is_zero() or not u.is_finite():
            return u
        return u * _INF if v.is_zero() else u / v

    return _spanning([quotient(u, v) for u in a for v in b])


def apply(f: Function, u: Interval) -> Interval:
    """`f` on an interval within its domain."""
    if f.shape == "wave":
        y = _wave(f.exact, u)
    else:
        if f.shape in ("valley", "peak"):
            sizes = u if u.low >= 0 else negate(u)
            u = Interval(max(sizes.low, _ZERO), max(sizes.high, u.high))
        rises = f.shape in ("rising", "valley")
        at_low, at_high = _at_end(f.exact, u.low, 1), _at_end(f.exact, u.high, -1)
        least, most = (at_low, at_high) if rises else (at_high, at_low)
        y = Interval(least.low, most.high)
    return overlap(y, between(*f.range))


def _at_end(exact: Callable[[arb], arb], end: arb, inward: int) -> Interval:
    """A monotonic function at an interval's end, or if need be at a point outside."""
    y = exact(end)
    if not y.is_finite() and end * inward > _FAR:
        y = exact(_FAR * inward)
    return around(y) if y.is_finite() else EVERYTHING


def _wave(exact: Callable[[arb], arb], u: Interval) -> Interval:
    """The sine or the cosine, which is monotonic where the other has no zero."""
    ball = u.low.union(u.high)
    other = arb.cos if exact is arb.sin else arb.sin
    if abs(other(ball)) > 0:
        return _spanning([exact(u.low), exact(u.high)])
    return around(exact(ball))
