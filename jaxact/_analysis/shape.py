"""The range, tails, trend, symmetry and dead zones of a function."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from jaxact._analysis.breaks import Survey, noise, precision, roundest, scale
from jaxact.meanfield._target import Curve, Floats

Interval = tuple[float, float]
Symmetry = Literal["odd", "even"]

# It stops at 2³², where a formula that cancels terms of size x still has six digits.
_LADDER = 2 ** np.linspace(0, 32, 2049)
_PLAIN = np.r_[1.0, 2, 0.5, 3, 4, 5, 10, 100]  # Witnesses that are easy to check.


class Tail(NamedTuple):
    """The lowest and the highest that a function keeps returning to, far out."""

    low: float
    high: float

    @property
    def limit(self) -> float:
        """The limit, or NaN if it oscillates."""
        if self.low == self.high:
            return self.low
        close = math.isclose(self.low, self.high, rel_tol=1e-5, abs_tol=1e-6)
        return roundest(*sorted(self)) if close else math.nan


def tails(f: Curve, order: int) -> tuple[Tail, Tail]:
    """The left and the right tail of the value or of the slope."""

    def tail(x: Floats) -> Tail:
        y = f(x)[order]
        if not (finite := np.isfinite(y)).all():
            y = y[: finite.argmin() * 15 // 16]  # Well short of the overflow.
        limits = -_upper_limit(-y, scale(f)[order]), _upper_limit(y, scale(f)[order])
        low, high = (0.0 if abs(y) < 1e-8 * scale(f)[order] else y for y in limits)
        return Tail(_tidy(f, low, order), _tidy(f, high, order))

    return tail(-_LADDER), tail(_LADDER)


def _upper_limit(y: Floats, size: float) -> float:
    """Extrapolate the maxima of three evenly spaced windows, by Aitken's rule."""
    if (n := len(y) // 16) == 0:
        return math.nan
    windows = y[-5 * n :].reshape(5, n)[::2]
    a, b, c = map(float, windows.max(axis=1))
    if abs(c - b) <= 0.2 * np.ptp(windows, axis=1).min():
        return c  # It is level, or it oscillates.
    if abs(c - b) < 0.9 * abs(b - a):
        return c + (c - b) * ((c - b) / (2 * b - a - c))
    grows = abs(c - b) > 1e-5 * (abs(c) + size)  # by more than its rounding does
    return math.copysign(math.inf, c - b) if grows else a


def _tidy(f: Curve, y: float, order: int = 0) -> float:
    """Drop the digits that are rounding, so that a bound of 1 reads 1."""
    slack = precision(f) * (abs(y) + scale(f)[order])
    return roundest(y - slack, y + slack) if math.isfinite(y) else y


def peaks(
    f: Callable[[Floats], Floats], x: Floats, y: Floats, sign: int
) -> tuple[Floats, Floats]:
    """Close in on the highest local maxima of sign · f, from the samples `y` of f."""
    y = sign * y
    padded = np.r_[-np.inf, np.where(np.isfinite(y), y, -np.inf), -np.inf]
    local = np.flatnonzero((padded[1:-1] > padded[:-2]) & (padded[1:-1] >= padded[2:]))
    if not local.size:
        return x, y
    top = local[np.argsort(-y[local], kind="stable")[:32]]
    low, high = x[np.maximum(top - 1, 0)], x[np.minimum(top + 1, len(x) - 1)]
    found, rows = [(x[top], y[top])], np.arange(len(top))
    for _ in range(9):
        x = np.linspace(low, high, 64, axis=1)
        y = np.nan_to_num(sign * f(x), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        i = y.argmax(axis=1)
        found.append((x[rows, i], y[rows, i]))
        low, high = x[rows, np.maximum(i - 1, 0)], x[rows, np.minimum(i + 1, 63)]
    x, y = np.concatenate(found, axis=1)
    return x, y


def value_range(f: Curve, s: Survey, ends: tuple[Tail, Tail]) -> Interval:
    """The infimum and the supremum."""

    def extreme(sign: int) -> float:
        _, y = peaks(lambda x: f(x)[0], s.x, s.values[0], sign)
        far = sign * np.r_[ends[0], ends[1], s.poles]
        return _tidy(f, sign * float(np.fmax.reduce(np.r_[y[np.isfinite(y)], far])))

    return extreme(-1), extreme(1)


def _everywhere(f: Curve, s: Survey) -> tuple[Floats, Floats]:
    """Finite samples of the value, from one end of the ladder to the other."""
    far = _LADDER[s.x[-1] < _LADDER]
    x = np.r_[-far[::-1], s.x, far]
    y = np.r_[f(-far[::-1])[0], s.values[0], f(far)[0]]
    return x[np.isfinite(y)], y[np.isfinite(y)]


def drops(y: Floats, slack: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Which entries are clearly below an earlier one, and the index of that one."""
    lowered = y - slack
    highest = np.fmax.accumulate(lowered)
    earlier = np.maximum.accumulate(np.where(lowered == highest, np.arange(len(y)), 0))
    return y + slack < highest, earlier


def turn(f: Curve, s: Survey) -> str | None:
    """A fall and a rise of the function, or None if it is monotonic."""
    plain = np.union1d(np.r_[-_PLAIN, _PLAIN], 0)
    samples = (plain, f(plain)[0]), _everywhere(f, s)

    def move(sign: int) -> str | None:
        for x, y in samples:
            fell, earlier = drops(sign * y, noise(f, x, y))
            if fell.any():
                near = np.flatnonzero(fell & (abs(x) <= abs(x[fell]).min() + 1))
                j = near[abs(y[earlier[near]] - y[near]).argmax()]
                i = earlier[j]
                return f"from f({x[i]:.6g}) = {y[i]:.6g} to f({x[j]:.6g}) = {y[j]:.6g}"
        return None

    fall, rise = move(1), move(-1)
    return f"falls {fall}, and rises {rise}" if fall and rise else None


def _differ(f: Curve, s: Survey, other: Callable[[Floats], Floats]) -> float | None:
    """A simple input at which the function is not `other`, if there is one."""
    grid = _everywhere(f, s)[0]
    for x in np.r_[_PLAIN, -_PLAIN], grid[abs(grid).argsort()]:
        y = f(x)[0]
        # A value right at a jump belongs to one side or the other by convention.
        differs = (abs(y - other(x)) > 4 * noise(f, x, y)) & ~np.isin(x, s.jumps)
        if differs.any():
            return float(x[differs.argmax()])
    return None


def bend(f: Curve, s: Survey) -> str | None:
    """A point off the line through f(−1) and f(1), or None if there is none."""
    left, right = f(np.array([-1.0, 1.0]))[0]

    def line(x: Floats) -> Floats:
        return np.asarray((right + left) / 2 + (right - left) / 2 * x)

    if not math.isfinite(left + right):
        return f"f(-1) = {left:.6g} and f(1) = {right:.6g}"
    if (x := _differ(f, s, line)) is None:
        return None
    y = f(np.array(x))[0]
    return f"f({x:.6g}) = {y:.6g} is off the line through f(-1) and f(1)"


def symmetry(f: Curve, s: Survey) -> tuple[Symmetry | None, str | None]:
    """The kind of symmetry, or else the values that rule out both."""
    odd = _differ(f, s, lambda x: -f(-x)[0])
    even = _differ(f, s, lambda x: f(-x)[0])
    if (np.isnan(f(_PLAIN)[0]) != np.isnan(f(-_PLAIN)[0])).any():
        odd = even = 1.0
    if odd is None or even is None:
        return "odd" if odd is None else "even", None
    x = np.array(sorted({odd, -odd, even, -even}))
    return None, ", ".join(
        f"f({a:.6g}) = {b:.6g}" for a, b in zip(x, f(x)[0], strict=True)
    )


def dead_zones(f: Curve, s: Survey) -> tuple[Interval, ...]:
    """The intervals on which the slope is 0, other than by underflow."""
    x, slope = s.x[np.isfinite(s.values[1])], s.values[1][np.isfinite(s.values[1])]
    if (slope != 0).all():
        return ()
    # Each run of zeros, by its first and last index.
    runs = np.flatnonzero(np.diff(np.r_[0, slope == 0, 0])).reshape(-1, 2) - [0, 1]
    outward = np.array([-1, 1])
    inside, outside = x[runs], x[np.clip(runs + outward, 0, len(x) - 1)]
    open_end = inside == outside
    for _ in range(48):
        middle = (inside + outside) / 2
        dead = f(middle)[1] == 0
        inside, outside = np.where(dead, [middle, outside], [inside, middle])

    # A slope that has underflowed or cancelled is negligible just outside as well.
    beyond = f(inside + outward * 1e-2 * np.where(abs(inside) < 1e-6, 1, abs(inside)))[
        1
    ]
    sharp = ~open_end & (abs(beyond) > 16 * precision(f) * scale(f)[1])
    real = (sharp.any(axis=1) | open_end.all(axis=1)) & (np.diff(inside)[:, 0] > 1e-6)
    slack = 2 * f.epsilon * np.maximum(abs(inside), 1)
    edges = np.vectorize(roundest)(inside - slack, inside + slack)
    edges = np.where(open_end, outward * np.inf, edges)
    return tuple((low, high) for low, high in edges[real].tolist())
