"""Locate the jumps and kinks of a function, from its values.

There are two steps. First, each panel is split until a polynomial fits the function on
it; a panel that gets very narrow that way is a suspect. Second, each suspect is looked
at from two distances, because a break does not fade as one comes closer, and a steep
curve does. That is read from the values, so a custom slope cannot hide or fake a break.

Every array below has one entry for each panel or suspect.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxact._probe import panels
from jaxact._probe.curve import Curve
from jaxact._probe.rounding import noise, precision, roundest, scale
from jaxact._probe.run import Floats, Mask

_CLOSING_IN = np.outer([-1, 0, 1], 2.0 ** -np.arange(4, 40)).ravel()
_PARTS = 7  # of a split panel. It is odd, so that the panel's middle is never an edge.
_FINEST = 1e-10  # The width, relative to max(|x|, 1), at which splitting stops.
_MAX_SPLITS = 4096  # In one round. Past that, those nearest to 0 go on.

_CLEARANCE = 16  # The near look stands at least this many of the panel's widths away,
_FARTHER = 8  # and the far look this many times farther.
# A gap persists if the near look sees this share of what the far one sees. The gap of a
# smooth function shrinks to 1/8, and that of a cube root to 1/2.
_PERSISTS = 0.8
# Breaks under these shares of the function's size are not reported.
LEAST_JUMP, LEAST_KINK = 1e-7, 1e-6
_RESOLUTION = 1e-6  # Breaks closer together than this count as one.


class Breaks(NamedTuple):
    """The last three fields of a `Survey`."""

    jumps: tuple[float, ...]
    kinks: tuple[float, ...]
    poles: Floats


class Survey(NamedTuple):
    """A function on about [-1000, 1000], and around any other places that were named.

    Attributes:
        x: Ascending points, dense enough to resolve it.
        values: Its value and its slope at each.
        jumps: Where the value is discontinuous, poles included.
        kinks: Where only the slope is.
        poles: For each side of a jump on which the value diverges, inf or -inf.
    """

    x: Floats
    values: Floats
    jumps: tuple[float, ...]
    kinks: tuple[float, ...]
    poles: Floats


def survey(f: Curve, more: Floats = panels.NONE, peaks: Sequence[float] = ()) -> Survey:
    """Sample a curve that carries its slope, and find its breaks.

    It also searches `more` panels, and samples ever closer to `peaks`.
    """
    x, values, suspects = _refine(f, np.r_[panels.SURVEY, more])
    if peaks:
        near = np.c_[peaks] + np.outer(np.maximum(np.abs(peaks), 1), _CLOSING_IN)
        x = np.union1d(x, near)
        values = f(x)[:2]
    if not suspects.size:
        return Survey(x, values, (), (), np.zeros(0))
    low, high = suspects.T
    middle, width = (low + high) / 2, high - low
    step = np.maximum(_CLEARANCE * width, _shortest_secant(f, middle))
    near, far = (_look(f, middle, distance) for distance in (step, _FARTHER * step))
    rounding = np.fmax.reduce([side.rounding for side in (*near, *far)])

    poles = [_pole(*looks, rounding, step) for looks in zip(near, far, strict=True)]
    jump = _is_jump(f, near, far, rounding, width) | np.any(poles, axis=0)
    kink = _is_kink(near, far, rounding / step) | _is_faint_kink(f, near, suspects)
    jumps, kinks = _locate(suspects, jump, kink)
    return Survey(x, values, jumps, kinks, np.extract(poles, poles))


def _refine(f: Curve, x: Floats) -> tuple[Floats, Floats, Floats]:
    """Every point that was sampled, the values there, and the ends of each suspect."""
    y, rough = _sample(f, x)
    points, values, suspects = [x.ravel()], [y.reshape(2, -1)], [np.zeros((0, 2))]
    while rough.any():
        ends = x[rough][:, [0, -1]]
        ends = ends[np.argsort(abs(ends[:, 0]))[:_MAX_SPLITS]]
        x = panels.nodes(ends[:, :1] + np.diff(ends) * np.linspace(0, 1, _PARTS + 1))
        y, rough = _sample(f, x)
        rough &= x[:, -1] - x[:, 0] > _FINEST * np.maximum(abs(x[:, 0]), 1)
        # A panel is the last of its line when none of its parts needs splitting.
        last = ends[~rough.reshape(-1, _PARTS).any(axis=1)]
        narrow = last[:, 1] - last[:, 0] < 2 * _shortest_secant(f, last[:, 0])
        suspects.append(last[narrow])
        points.append(x.ravel())
        values.append(y.reshape(2, -1))
    x, first = np.unique(np.concatenate(points), return_index=True)
    return x, np.concatenate(values, axis=1)[:, first], np.concatenate(suspects)


def _shortest_secant(f: Curve, x: Floats) -> Floats:
    """The shortest distance over which the values still give a slope."""
    return np.asarray(4 * math.sqrt(f.epsilon) * np.maximum(abs(x), 1))


def _sample(f: Curve, x: Floats) -> tuple[Floats, Mask]:
    """The value and slope on each panel, and whether either misses a polynomial."""
    y = f(x)[:2]
    undefined = np.isnan(y[0])
    rough = undefined.any(axis=1) & ~undefined.all(axis=1)  # The domain ends there.
    for order, values in enumerate(y):
        # Rounding x moves a result by its own slope times an ULP.
        steepness = np.median(abs(np.diff(values) / np.diff(x)), axis=1)
        from_x = precision(f.epsilon) * steepness * abs(x).max(axis=1)
        rough |= panels.misfit(values) > noise(f, x, values, order).max(axis=1) + from_x
    return y, rough


class _Side(NamedTuple):
    """The function on one side of a suspect, from two points at d and 2d from it."""

    value: Floats  # at the inner point
    growth: Floats  # from the outer point to the inner one
    slope: Floats  # of the line through both
    rounding: Floats  # in either value

    @property
    def limit(self) -> Floats:
        """Where that line meets the suspect."""
        return self.value + self.growth


class _Look(NamedTuple):
    left: _Side
    right: _Side

    @property
    def value_gap(self) -> Floats:
        return self.right.limit - self.left.limit

    @property
    def slope_gap(self) -> Floats:
        return self.right.slope - self.left.slope


def _look(f: Curve, middle: Floats, distance: Floats) -> _Look:
    def side(offset: Floats) -> _Side:
        x = np.array([middle + offset, middle + 2 * offset])
        y = f(x)[0]
        growth = y[0] - y[1]
        return _Side(y[0], growth, growth / (x[0] - x[1]), np.fmax(*noise(f, x, y)))

    return _Look(side(-distance), side(distance))


def persists(near: Floats, far: Floats, least: Floats) -> Mask:
    """Whether a gap is above `least`, and does not fade as one comes closer."""
    return np.asarray((abs(near) > least) & (abs(near) > _PERSISTS * abs(far)))


def _pole(near: _Side, far: _Side, rounding: Floats, step: Floats) -> Floats:
    """±inf where the value grows without end on this side, and otherwise 0."""
    # A logarithm, the slowest pole, still grows by over 0.1% of itself in each look.
    grows = persists(near.growth, far.growth, rounding + 1e-3 * abs(near.value))
    # From farther away than this, in a narrow float, any steep curve looks like one.
    return np.where(grows & (step < 0.1), np.copysign(np.inf, near.growth), 0)


def _is_jump(
    f: Curve, near: _Look, far: _Look, rounding: Floats, width: Floats
) -> Mask:
    """Whether both looks see the same gap in the value."""
    # A kink that is off the panel's middle opens a gap too, of at most this size.
    from_kink = width * (abs(near.left.slope) + abs(near.right.slope))
    least = rounding + from_kink + LEAST_JUMP * scale(f)[0]
    gaps = near.value_gap, far.value_gap
    return persists(*gaps, least) & persists(*gaps[::-1], rounding)


def _is_kink(near: _Look, far: _Look, rounding: Floats) -> Mask:
    """Whether the slope has a gap, or keeps growing as at a cube root's 0."""
    found = persists(near.slope_gap, far.slope_gap, rounding)
    for inner, outer in zip(near, far, strict=True):
        found |= abs(inner.slope) > 2 * abs(outer.slope) + rounding
    return found


def _is_faint_kink(f: Curve, near: _Look, suspects: Floats) -> Mask:
    """Whether the function's own slope shows a gap that the values agree with."""
    slopes = f(suspects)[1]
    gap = slopes[:, 1] - slopes[:, 0]
    rounding = noise(f, suspects, slopes, 1).max(axis=1)
    clear = abs(gap) > 8 * rounding + LEAST_KINK * scale(f)[1]
    # Values that were rounded to a narrower type are too coarse to agree or disagree.
    coarse = f.epsilon > np.finfo(np.float64).eps
    return np.asarray(clear & ((abs(near.slope_gap - gap) < abs(gap) / 4) | coarse))


def _locate(
    suspects: Floats, jump: Mask, kink: Mask
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The places of the jumps and the kinks. Several suspects may crowd around one."""
    middle, width = suspects.mean(axis=1), suspects[:, 1] - suspects[:, 0]
    found = np.flatnonzero(jump | kink)
    found = found[middle[found].argsort()]
    reach = _RESOLUTION + _CLEARANCE * (width[found][1:] + width[found][:-1])
    crowds = np.split(found, np.flatnonzero(np.diff(middle[found]) > reach) + 1)
    jumps: list[float] = []
    kinks: list[float] = []
    for crowd in filter(len, crowds):
        low, high = suspects[crowd[width[crowd].argmin()]]
        # The margin lets a break that lies just outside its panel read as a round one.
        place = roundest(low - 10 * _FINEST, high + 10 * _FINEST)
        (jumps if jump[crowd].any() else kinks).append(place)
    return tuple(jumps), tuple(kinks)
