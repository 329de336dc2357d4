"""Evaluate a formula at many points, at whatever precision each one needs."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import arb
from numpy.typing import NDArray

from jaxact._exact import intervals
from jaxact._exact.box import Box, Undefined
from jaxact._exact.calculus import derivative
from jaxact._exact.functions import function_of, number, precision
from jaxact._exact.nodes import Node, X, in_order

Floats = NDArray[np.float64]
Columns = Mapping[Node, list[arb]]

PRECISIONS = 128, 512, 2048, 8192  # in bits
_BATCH = 2**12  # points, each with a ball for every node
_ZERO, _NAN = arb(0), arb.nan()
# How far beside a seam its two slopes are taken: as a share of the input, and at 0.
_BESIDE, _BESIDE_ZERO = arb(2) ** -70, arb(2) ** -2200


def _above(p: arb, q: arb, a: arb, b: arb) -> arb:
    if p > q:
        return a
    if p <= q:
        return b
    return _NAN if p.is_nan() or q.is_nan() else a.union(b)


Rules = dict[str, Any]  # For each kind of node, a function of balls.
_PLAIN: Rules = {
    "add": operator.add,
    "neg": operator.neg,
    "mul": operator.mul,
    "div": operator.truediv,
    "above": _above,
    "coin": lambda x: arb(0, 1),
    "either_sign": lambda u: u,
}
# A derivative is NaN right on a seam, and then it is taken on each side of it.
_ON_SEAMS: Rules = {
    **_PLAIN,
    "piece": lambda p, q, rate, a, b: a if p > q else b if p < q else _NAN,
    "impulse": lambda p, q, *_: _ZERO if p > q or p < q else _NAN,
    "comb": lambda u: _NAN if u.contains_integer() else _ZERO,
    "chain": operator.mul,
}
_OFF_SEAMS: Rules = {
    **_PLAIN,
    "piece": lambda p, q, rate, a, b: _above(p, q, a, b),
    "impulse": lambda *_: _ZERO,
    "comb": lambda u: _ZERO,
    "chain": lambda inner, outer: inner if inner.is_zero() else inner * outer,
}


def balls(
    roots: Sequence[Node], variables: Columns, on_seams: bool = False
) -> list[list[arb]]:
    """Each root at each point, at the current precision."""
    rules, found = _ON_SEAMS if on_seams else _OFF_SEAMS, dict(variables)
    size = len(next(iter(found.values())))
    for n in in_order(roots):
        if n in found:
            continue
        if not n.args:
            found[n] = [number(n)] * size
            continue
        rule: Callable[..., arb] = rules.get(n.op) or function_of(n).exact
        columns = [found[a] for a in n.args]
        if n.varies:
            found[n] = list(map(rule, *columns))
        else:
            found[n] = [rule(*(column[0] for column in columns))] * size
    return [found[root] for root in roots]


class Exact(NamedTuple):
    """The value and two derivatives at each point, as the nearest float64.

    They are NaN where the formula is undefined, or no precision settles it.

    Attributes:
        slopes: The slope on the left and on the right. They differ on a kink.
        curvature: The size of the second derivative, roughly.
        residuals: What the value and the slope on the left lost in their rounding.
    """

    value: Floats
    slopes: Floats
    curvature: Floats
    residuals: Floats


def evaluate(
    root: Node, points: Mapping[Node, Floats], floor: int, by: Node = X
) -> Exact:
    """A formula and its derivatives in `by`. Errors below 2^`floor` do not matter."""
    slope = derivative(root, by)
    settled = functools.partial(
        _settled, (root, slope, derivative(slope, by)), arb(2) ** floor
    )
    table = np.empty((6, len(points[by])))
    for start in range(0, table.shape[1], _BATCH):
        part = slice(start, start + _BATCH)
        at = {name: list(map(arb, x[part].tolist())) for name, x in points.items()}
        rows = settled(at, on_seams=True)
        sides = np.array([rows, rows])
        if (seams := np.flatnonzero(np.isnan(rows[1]) & ~np.isnan(rows[0]))).size:
            beside = np.array([settled(_beside(at, by, seams, s)) for s in (-1, 1)])
            # At the end of its domain, a formula has one side only.
            sides[..., seams] = np.where(np.isnan(beside), beside[::-1], beside)
        bend = np.nan_to_num(abs(sides[:, 2])).max(axis=0)
        table[:, part] = rows[0], *sides[:, 1], bend, rows[3], sides[0, 4]
    return Exact(table[0], table[1:3], table[3], table[4:])


def _rows(columns: Columns, rows: Sequence[int]) -> dict[Node, list[arb]]:
    return {name: [column[i] for i in rows] for name, column in columns.items()}


def _beside(at: Columns, by: Node, rows: NDArray[np.intp], side: int) -> Columns:
    chosen = _rows(at, rows.tolist())
    with precision(PRECISIONS[0]):
        steps = (_BESIDE_ZERO if x.is_zero() else abs(x) * _BESIDE for x in chosen[by])
        return chosen | {
            by: [x + side * h for x, h in zip(chosen[by], steps, strict=True)]
        }


def _settled(
    roots: Sequence[Node], floor: arb, at: Columns, on_seams: bool = False
) -> Floats:
    """Rows of the value, the slope, the second derivative and the two residuals."""

    def is_tight(ball: arb) -> bool:
        return ball.rel_accuracy_bits() > 70 or ball.rad() < floor

    waiting = list(range(len(next(iter(at.values())))))
    table = np.full((5, len(waiting)), np.nan)
    for bits in PRECISIONS:
        rows, waiting = waiting, []
        if not rows:
            break
        with precision(bits):
            found = balls(roots, _rows(at, rows), on_seams)
            done, results = [], []
            for i, y, slope, bend in zip(rows, *found, strict=True):
                if y.is_finite() and is_tight(y):
                    if not (slope.is_finite() and is_tight(slope)):
                        # No precision gives a slope on a seam.
                        if not (on_seams and slope.is_nan()):
                            waiting.append(i)
                        slope = _NAN
                    a, b = float(y), float(slope)
                    done.append(i)
                    results.append((a, b, float(bend), float(y - a), float(slope - b)))
                elif y.is_finite() or (beyond := _beyond(roots, at, i)) is None:
                    waiting.append(i)
                else:
                    table[:2, i] = beyond
            table[:, done] = np.reshape(results, (-1, 5)).T
    table[3:] = np.where(np.isfinite(table[:2]), table[3:], 0)
    return table


def _beyond(roots: Sequence[Node], at: Columns, i: int) -> list[float] | None:
    """The value and the slope, if they are surely undefined or past every float.

    More precision would be futile there.
    """
    box = Box({name: intervals.around(column[i]) for name, column in at.items()})
    try:
        ends = [box[roots[0]], box.or_everything(roots[1])]
    except Undefined:
        return [math.nan, math.nan]
    found = [
        low if low == high else math.nan for low, high in (map(float, e) for e in ends)
    ]
    return found if math.isinf(found[0]) else None
