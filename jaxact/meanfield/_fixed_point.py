"""Klambauer's map from one layer's moments to the next's, and where it leads."""

import contextlib
import dataclasses
import functools
import math
from typing import Literal, NamedTuple

import numpy as np

from jaxact._probe.curve import Curve, curve
from jaxact._probe.run import Floats
from jaxact._probe.target import Target
from jaxact.meanfield import _checks
from jaxact.meanfield._gaussian import IntegralOverflow, IntegrationError, sample
from jaxact.meanfield._moments import (
    Moments,
    gaussian_moments,
    moments,
    moments_jacobian,
    moments_of,
)

Verdict = Literal["attracted", "marginal", "collapses", "explodes"]

_COLLAPSED = 1e-12  # A variance that has fallen this far counts as 0,
_EXPLODED = 1e6  # and one that has grown by this factor counts as infinite,
_PAST_FLOAT32 = 2.0**256  # if it still grows at every scale from there up to this.
_SETTLED = 1e-11  # A relative move under this is the integrals' own error.
_NUDGE = 1e-3  # The relative move off a fixed point that repels.
_TRUSTED = 0.2  # The relative move over which the map is taken to be linear.
_MAX_LEAP = 2**40  # layers, which is enough for tanh to collapse
_MAX_LEAPS = 1000


@dataclasses.dataclass(frozen=True, eq=False)
class FixedPoint:
    """Where the moment map takes a signal that starts at mean 0 and variance 1.

    Attributes:
        mean: The limiting mean; NaN if the signal explodes.
        var: The limiting variance; 0 if the signal collapses, inf if it explodes.
        jacobian: The 2×2 derivative of the map, with rows and columns in the order
            (mean, var). Where the signal collapses or explodes, it is taken at the
            last point followed.
        verdict: ``"attracted"``, ``"marginal"`` (a disturbance neither grows nor
            shrinks), ``"collapses"`` or ``"explodes"``.
    """

    mean: float
    var: float
    jacobian: Floats
    verdict: Verdict


def moment_map(
    fn: Target, mean: float, var: float, *, omega: float = 0.0, tau: float = 1.0
) -> Moments:
    """Return the next layer's moments: those of f(x) for x ~ N(mean·omega, var·tau).

    Klambauer et al. 2017, "Self-Normalizing Neural Networks", arXiv:1706.02515.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        mean: The mean of this layer's activations.
        var: Their variance.
        omega: The sum of a unit's weights.
        tau: The sum of their squares.

    >>> from jaxact import meanfield
    >>> round(meanfield.moment_map("selu", 0.0, 1.5).var, 4)
    1.3715
    """
    mean = _checks.real("mean", mean) * _checks.real("omega", omega)
    var = _checks.variance("var", var) * _checks.real("tau", tau, 0)
    return moments(fn, mean, var)


def fixed_point(fn: Target, *, omega: float = 0.0, tau: float = 1.0) -> FixedPoint:
    """Follow :func:`moment_map` from (0, 1) to its limit.

    No real signal stays on a fixed point that repels. From such a point the signal
    is nudged upward and followed further.

    Raises:
        ValueError: If the moments cycle and never settle.

    >>> from jaxact import meanfield
    >>> point = meanfield.fixed_point("selu")
    >>> point.verdict, round(point.var, 9), point.jacobian[1].round(6).tolist()
    ('attracted', 1.0, [0.0, 0.782648])
    >>> meanfield.fixed_point("relu").verdict
    'collapses'
    """
    omega, tau = _checks.real("omega", omega), _checks.real("tau", tau, 0)
    if tau == 0:
        raise ValueError("tau must be positive: at 0 every weight is 0.")
    return _follow(curve(fn), omega, tau)


class _Layer(NamedTuple):
    """What one layer does to a signal. Each vector is (mean, var)."""

    drift: Floats  # The next layer's moments, minus this one's.
    jacobian: Floats
    size: Floats  # What each moment's move is small or large against.


def _layer(f: Curve, point: Floats, omega: float, tau: float) -> _Layer:
    mean, var = point
    s = sample(f, mean * omega, var * tau)
    jacobian = moments_jacobian(s, var * tau) * [omega, tau] + 0.0  # No -0.0 to print.
    size = np.array([abs(mean) + math.sqrt(var), var])
    return _Layer(np.array(moments_of(s)) - point, jacobian, size)


@functools.lru_cache(maxsize=256)
def _follow(f: Curve, omega: float, tau: float) -> FixedPoint:
    """Leap through the layers until the signal explodes, collapses or stands still."""
    # A function that rounds to a narrow float inside has coarser tolerances.
    settled, floor = max(_SETTLED, 4 * f.epsilon), max(_COLLAPSED, f.epsilon)
    neutral = math.sqrt(settled) / 3  # How far from 1 a rate must be to count.
    mean, var = gaussian_moments(f, 0.0, tau)
    ceiling = _EXPLODED * max(var + mean**2, 1)
    point, jacobian = np.array([0.0, 1.0]), np.full((2, 2), np.nan)
    slow_trend = 0.0  # The last move of the variance, if it took very many layers.

    def result(mean: float, var: float, verdict: Verdict) -> FixedPoint:
        jacobian.flags.writeable = False  # Every caller shares the cached result.
        return FixedPoint(float(mean), float(var), jacobian, verdict)

    for _ in range(_MAX_LEAPS):
        if _size(point) > ceiling:
            if (turn := _where_growth_ends(f, point, omega, tau)) is None:
                return result(math.nan, math.inf, "explodes")
            point, ceiling = turn, _EXPLODED * _size(turn)
        mean, var = point
        try:
            drift, jacobian, size = layer = _layer(f, point, omega, tau)
        except IntegralOverflow:
            return result(math.nan, math.inf, "explodes")
        mean_rests, var_rests = abs(drift) <= settled * size

        if var <= floor and (drift[1] < 0 or var_rests):
            if abs(drift[0]) <= settled * max(abs(mean), 1):
                limit = moments_of(sample(f, mean * omega, 0.0)).mean
                return result(limit, 0.0, "collapses")
            drift[1] = jacobian[1, 0] = 0  # Only the mean is still on its way.
        elif mean_rests and var_rests:
            rate = abs(np.linalg.eigvals(jacobian)).max()
            if rate < 1 - neutral:
                mean, var = point + np.linalg.solve(np.eye(2) - jacobian, drift)
                return result(mean, var, "attracted")
            if rate > 1 + neutral:
                point += _NUDGE * size
            elif slow_trend:
                # The drift has not ended, but sunk below rounding, as hard_tanh's does.
                point[1] = floor if slow_trend < 0 else math.inf
            else:
                return result(mean, var, "marginal")
            continue

        move, layers = _leap(layer)
        is_slow = layers > 1 / neutral and abs(move[1]) > _NUDGE * var
        slow_trend = move[1] if is_slow else 0.0
        point += move
        point[1] = max(point[1], floor)
    raise ValueError(
        f"the moment map of {f.name} did not converge at omega = {omega:g}, tau = "
        f"{tau:g}: the moments cycle. Iterate moment_map to see them."
    )


def _size(point: Floats) -> float:
    return float(point[0] ** 2 + point[1])


def _where_growth_ends(
    f: Curve, point: Floats, omega: float, tau: float
) -> Floats | None:
    """A larger signal that a layer shrinks, as it does once a bounded `f` saturates."""
    with contextlib.suppress(IntegrationError):
        while _size(point) < _PAST_FLOAT32:
            after = np.array(gaussian_moments(f, point[0] * omega, point[1] * tau))
            if _size(after) < (1 - _NUDGE) * _size(point):
                return point
            point = point * [1e2, 1e4]
    return None


def _leap(layer: _Layer) -> tuple[Floats, int]:
    """Return the move over as many layers as the linearized map can be trusted for.

    tanh needs 10¹² layers to collapse, and a root finder may land on a fixed point
    that the signal never visits. n layers move it by (I + J + … + Jⁿ⁻¹) · drift,
    which follows the true path and becomes Newton's step near an attractor.
    """
    # `power` is J to the `layers`.
    move, power, layers = (layer.drift, layer.jacobian, 1)
    while layers < _MAX_LEAP and abs(power).max() < 1e100:  # Its square must be finite.
        doubled = move + power @ move
        if (abs(doubled) > _TRUSTED * layer.size).any():
            break
        move, power, layers = doubled, power @ power, 2 * layers
    return move, layers
