"""The range, trend, symmetry and dead zones of a function, from its survey."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from jaxact._probe import panels
from jaxact._probe.breaks import Survey
from jaxact._probe.curve import Curve
from jaxact._probe.landmarks import TOLERANCE, Extreme
from jaxact._probe.limits import LADDER, Tail
from jaxact._probe.rounding import noise, precision, roundest, scale, tidy
from jaxact._probe.run import Floats, Mask

Interval = tuple[float, float]
Symmetry = Literal["odd", "even"]

_PLAIN = np.r_[1.0, 2, 0.5, 3, 4, 5, 10, 100]  # Witnesses that are easy to check.
_PEAKS = 32  # How many of the highest local maxima are refined.
# Each zoom keeps 2 of 63 intervals, so nine of them narrow a peak to float64's limit.
_ZOOMS, _ZOOM_POINTS = 9, 64
_BISECTIONS = 48  # The same for the edge of a dead zone.
_NARROWEST_ZONE = 1e-6  # A slope that is 0 on less than this only crosses or touches 0.


def peaks(
    f: Callable[[Floats], Floats], x: Floats, y: Floats, sign: int
) -> tuple[Floats, Floats]:
    """Close in on the highest local maxima of sign · f, from the samples `y` of f."""
    y = sign * y
    padded = np.r_[-np.inf, np.where(np.isfinite(y), y, -np.inf), -np.inf]
    before, here, after = padded[:-2], padded[1:-1], padded[2:]
    local = np.flatnonzero((here > before) & (here >= after))
    if not local.size:
        return x, y
    top = local[np.argsort(-y[local], kind="stable")[:_PEAKS]]
    low, high = x.take(top - 1, mode="clip"), x.take(top + 1, mode="clip")
    found, rows = [(x[top], y[top])], np.arange(len(top))
    for _ in range(_ZOOMS):
        x = np.linspace(low, high, _ZOOM_POINTS, axis=1)  # One row for each peak.
        y = np.nan_to_num(sign * f(x), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        best = y.argmax(axis=1)
        found.append((x[rows, best], y[rows, best]))
        low, high = (x[rows, (best + k).clip(0, _ZOOM_POINTS - 1)] for k in (-1, 1))
    x, y = np.concatenate(found, axis=1)
    return x, y


def supremum(
    f: Curve, s: Survey, ends: tuple[Tail, Tail], sign: int, known: Extreme
) -> tuple[float, bool]:
    """That of sign · f, times the sign, and whether the formula settles it."""
    _, y = peaks(lambda x: f(x)[0], s.x, s.values[0], sign)
    seen = np.r_[y[np.isfinite(y)], sign * s.poles, -np.inf].max()
    sampled = min(float(seen), known.bound)
    tails = [(max(sign * end.low, sign * end.high), end.is_exact) for end in ends]
    sure = np.fmax.reduce([known.reached, *(y for y, is_exact in tails if is_exact)])
    top = np.fmax.reduce([sampled, sure, *(y for y, _ in tails)])
    gap = max(known.bound, top) - sure
    is_exact = sure == math.inf or gap <= 2 * TOLERANCE * max(abs(top), 1) < math.inf
    return tidy(f, sign * float(top)), bool(is_exact)


def _everywhere(f: Curve, s: Survey) -> tuple[Floats, Floats]:
    """Finite samples of the value, from one end of the ladder to the other."""
    far = LADDER[panels.SURVEY.max() < LADDER]
    x = np.union1d(s.x, np.r_[-far, far])
    y = f(x)[0]
    return x[np.isfinite(y)], y[np.isfinite(y)]


def drops(y: Floats, slack: Floats) -> tuple[Mask, np.ndarray]:
    """Which entries are clearly below an earlier one, and the index of that one."""
    lowered = y - slack
    highest = np.fmax.accumulate(lowered)
    earlier = np.maximum.accumulate(np.where(lowered == highest, np.arange(len(y)), 0))
    return y + slack < highest, earlier


def fall(f: Curve, s: Survey, sign: int = 1) -> str | None:
    """Two points between which sign · f falls, or None if it never does."""
    plain = np.union1d(np.r_[-_PLAIN, _PLAIN], 0)
    for x, y in (plain, f(plain)[0]), _everywhere(f, s):
        fell, earlier = drops(sign * y, noise(f, x, y))
        if fell.any():
            # Show the deepest fall among those nearest to 0.
            near = np.flatnonzero(fell & (abs(x) <= abs(x[fell]).min() + 1))
            j = near[abs(y[earlier[near]] - y[near]).argmax()]
            i = earlier[j]
            return f"from f({x[i]:.6g}) = {y[i]:.6g} to f({x[j]:.6g}) = {y[j]:.6g}"
    return None


def turn(f: Curve, s: Survey) -> str | None:
    """A fall and a rise of the function, or None if it is monotonic."""
    down, up = fall(f, s), fall(f, s, -1)
    return f"falls {down}, and rises {up}" if down and up else None


def _differ(f: Curve, s: Survey, other: Callable[[Floats], Floats]) -> float | None:
    """A simple input at which the function is not `other`, if there is one."""
    grid = _everywhere(f, s)[0]
    for x in np.r_[_PLAIN, -_PLAIN], grid[abs(grid).argsort()]:
        y = f(x)[0]
        # `other` combines up to three values of f, and each brings its own rounding.
        differs = abs(y - other(x)) > 4 * noise(f, x, y)
        # A value right at a jump belongs to one side or the other by convention.
        if (differs := differs & ~np.isin(x, s.jumps)).any():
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
    not_odd = _differ(f, s, lambda x: -f(-x)[0])
    not_even = _differ(f, s, lambda x: f(-x)[0])
    if (np.isnan(f(_PLAIN)[0]) != np.isnan(f(-_PLAIN)[0])).any():
        not_odd = not_even = 1.0  # It is defined on one side only.
    if not_odd is None or not_even is None:
        return "odd" if not_odd is None else "even", None
    x = np.array(sorted({not_odd, -not_odd, not_even, -not_even}))
    return None, ", ".join(
        f"f({a:.6g}) = {b:.6g}" for a, b in zip(x, f(x)[0], strict=True)
    )


def dead_zones(f: Curve, s: Survey) -> tuple[Interval, ...]:
    """The intervals on which the slope is 0, other than by underflow."""
    x, slope = s.x[np.isfinite(s.values[1])], s.values[1][np.isfinite(s.values[1])]
    if (slope != 0).all():
        return ()
    # From here on there is a row for each run of zeros, and a column for each end.
    runs = np.flatnonzero(np.diff(np.r_[0, slope == 0, 0])).reshape(-1, 2) - [0, 1]
    outward = np.array([-1, 1])
    inside, outside = x[runs], x.take(runs + outward, mode="clip")
    endless = inside == outside
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        dead = f(middle)[1] == 0
        inside, outside = np.where(dead, [middle, outside], [inside, middle])

    # A slope that has underflowed or cancelled is still negligible 1% farther out.
    distance = np.where(abs(inside) < _NARROWEST_ZONE, 1, abs(inside)) / 100
    beyond = f(inside + outward * distance)[1]
    sharp = ~endless & (abs(beyond) > 16 * precision(f.epsilon) * scale(f)[1])
    wide = inside[:, 1] - inside[:, 0] > _NARROWEST_ZONE
    real = wide & (sharp.any(axis=1) | endless.all(axis=1))

    slack = 2 * f.epsilon * np.maximum(abs(inside), 1)
    edges = np.vectorize(roundest)(inside - slack, inside + slack)
    edges = np.where(endless, outward * np.inf, edges)
    return tuple((low, high) for low, high in edges[real].tolist())
