"""Locate the jumps and kinks of a function, with no hints.

The line is cut into the panels that `meanfield` integrates on, and each is split until
a polynomial fits the function. Where none ever does, there may be a break. Its kind is
read from the values, so a custom or surrogate slope can neither hide nor fake it.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from jaxact.meanfield._gaussian import MISFIT, NEAR_ZERO, X_EDGES, panel_nodes
from jaxact.meanfield._target import Curve, Floats

_EDGES = np.r_[NEAR_ZERO[:4], X_EDGES[X_EDGES < 1100]]
_PANELS = panel_nodes(np.union1d(-_EDGES, _EDGES))
_SPLIT = np.linspace(0, 1, 8)  # Seven parts, so that a panel's middle is never an edge.
_FINEST = 1e-10  # The width, relative to max(|x|, 1), at which splitting stops.
_MAX_SPLITS = 4096  # In one round. Past that, those nearest to 0 go on.


class Survey(NamedTuple):
    """A function on about [-1000, 1000].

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


@functools.lru_cache(maxsize=16)
def scale(f: Curve) -> Floats:
    """The size of the terms that may cancel in the value and in the slope.

    It is the peak near 0, or for a function that is shifted the peak anywhere. The caps
    keep a pole or fast growth from passing off everything else as rounding.
    """
    size = np.nan_to_num(abs(f(_PANELS.ravel())), posinf=0)
    near = size[:, abs(_PANELS.ravel()) < 1].max(axis=1).clip(max=1e3)
    return np.asarray(np.max([f.size, near, size.max(axis=1).clip(max=1)], axis=0))


def precision(f: Curve) -> float:
    """The relative error to expect of a formula with a few dozen roundings."""
    return min(64 * f.epsilon, 0.01)


def noise(f: Curve, x: Floats, y: Floats, order: int = 0) -> Floats:
    """How far rounding may move `y`, in a formula that cancels terms of size x."""
    return np.asarray(precision(f) * (abs(y) + scale(f)[order] * (1 + abs(x))))


def roundest(low: float, high: float) -> float:
    """The number with the fewest decimals from `low` to `high`."""
    middle = float(low + high) / 2
    tries = (round(middle, decimals) + 0.0 for decimals in range(17))
    return next((x for x in tries if low <= x <= high), middle)


def survey(f: Curve) -> Survey:
    """Sample a curve that carries its slope, and find its breaks."""
    x = _PANELS
    y, split = _sample(f, x)
    points, values, suspects = [x.ravel()], [y.reshape(2, -1)], [np.zeros((0, 2))]
    while split.any():
        ends = x[split][:, [0, -1]]
        ends = ends[np.argsort(abs(ends[:, 0]))[:_MAX_SPLITS]]
        x = panel_nodes(ends[:, :1] + np.diff(ends) * _SPLIT)
        y, split = _sample(f, x)
        split &= x[:, -1] - x[:, 0] > _FINEST * np.maximum(abs(x[:, 0]), 1)
        # A panel is the last of its line when none of its parts needs splitting.
        last = ends[~split.reshape(len(ends), -1).any(axis=1)]
        suspects.append(last[np.diff(last)[:, 0] < 2 * _reach(f, last[:, 0])])
        points.append(x.ravel())
        values.append(y.reshape(2, -1))
    x, first = np.unique(np.concatenate(points), return_index=True)
    y = np.concatenate(values, axis=1)[:, first]
    if not (panels := np.concatenate(suspects)).size:
        return Survey(x, y, (), (), np.zeros(0))
    return Survey(x, y, *_classify(f, panels))


def _reach(f: Curve, x: Floats) -> Floats:
    """The shortest distance over which the values still give a slope."""
    return np.asarray(4 * math.sqrt(f.epsilon) * np.maximum(abs(x), 1))


def _sample(f: Curve, x: Floats) -> tuple[Floats, np.ndarray]:
    """The value and slope on each panel, and whether either misses a polynomial."""
    y = f(x)
    # Rounding x moves a result by its own slope times an ULP.
    steepness = np.median(abs(np.diff(y) / np.diff(x)), axis=2)
    rounding = precision(f) * steepness * abs(x).max(axis=1)
    floor = np.array([noise(f, x, y[k], k).max(axis=1) for k in (0, 1)]) + rounding
    undefined = np.isnan(y[0])
    domain_ends = undefined.any(axis=1) & ~undefined.all(axis=1)
    return y, (abs(y @ MISFIT).sum(axis=2) > floor).any(axis=0) | domain_ends


def _classify(
    f: Curve, panels: Floats
) -> tuple[tuple[float, ...], tuple[float, ...], Floats]:
    """Look at each panel from two distances. A break does not fade as one comes closer.

    A gap in the value or the slope of a smoother function shrinks with the distance.
    """
    center, width = panels.mean(axis=1), np.diff(panels)[:, 0]
    step = np.maximum(16 * width, _reach(f, center))
    # The axes are side, distance (near, far), point (inner, outer) and panel.
    offsets = np.multiply.outer(np.outer([-1, 1], [1, 8]), np.outer([1, 2], step))
    x = center + offsets
    y = f(x)[0]
    slopes = (y[:, :, 1] - y[:, :, 0]) / (x[:, :, 1] - x[:, :, 0])
    limits = 2 * y[:, :, 0] - y[:, :, 1]
    blur = np.fmax.reduce(noise(f, x, y), axis=(0, 1, 2))

    def lasts(gap: Floats, floor: Floats) -> np.ndarray:
        return np.asarray((abs(gap[0]) > floor) & (abs(gap[0]) > 0.8 * abs(gap[1])))

    rise = y[:, :, 0] - y[:, :, 1]
    diverges = lasts(rise.swapaxes(0, 1), blur + 1e-3 * abs(y[:, 0, 0])) & (step < 0.1)
    gap = limits[1] - limits[0]
    climb = width * abs(slopes[:, 0]).sum(axis=0)  # all that a kink adds to the gap
    jump = lasts(gap, blur + climb + 1e-7 * scale(f)[0]) & lasts(gap[::-1], blur)
    jump |= diverges.any(axis=0)
    vertical = (abs(slopes[:, 0]) > 2 * abs(slopes[:, 1]) + blur / step).any(axis=0)
    turn = slopes[1] - slopes[0]
    # A faint kink counts if the function's own slope shows the same one. Values that
    # were rounded to a narrower type are too coarse to confirm that.
    own = f(panels)[1]
    shown = own[:, 1] - own[:, 0]
    clear = abs(shown) > 8 * noise(f, panels, own, 1).max(axis=1) + 1e-6 * scale(f)[1]
    confirmed = (abs(turn[0] - shown) < abs(shown) / 4) | (f.epsilon > 2.0**-52)
    kink = lasts(turn, blur / step) | vertical | (clear & confirmed)

    # Several panels may crowd around one break. The narrowest speaks for them.
    found = np.flatnonzero(jump | kink)
    found = found[center[found].argsort()]
    apart = np.diff(center[found]) > 1e-6 + 16 * (width[found][1:] + width[found][:-1])
    groups = [g for g in np.split(found, np.flatnonzero(apart) + 1) if g.size]
    padded = panels + np.array([-10, 10]) * _FINEST
    places = [(roundest(*padded[g[width[g].argmin()]]), jump[g].any()) for g in groups]
    return (
        tuple(x for x, jumps in places if jumps),
        tuple(x for x, jumps in places if not jumps),
        np.copysign(np.inf, rise[:, 0][diverges]),
    )
