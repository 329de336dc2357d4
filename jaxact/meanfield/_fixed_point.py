"""Klambauer's map from one layer's moments to the next's, and where it leads."""

import dataclasses
import functools
import math
from typing import Literal

import numpy as np

from jaxact.meanfield import _checks
from jaxact.meanfield._gaussian import IntegralOverflow, sample
from jaxact.meanfield._moments import (
    Moments,
    gaussian_moments,
    moments,
    moments_jacobian,
    moments_of,
)
from jaxact.meanfield._target import Curve, Floats, Target, curve

Verdict = Literal["attracted", "marginal", "collapses", "explodes"]

_COLLAPSED, _EXPLODED = 1e-12, 1e6
_MAX_STEPS = 1000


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


@functools.lru_cache(maxsize=256)
def _follow(f: Curve, omega: float, tau: float) -> FixedPoint:
    settled = max(1e-11, 4 * f.epsilon)
    neutral = math.sqrt(settled) / 3  # How far from 1 a rate must be to count.
    floor = max(_COLLAPSED, f.epsilon)
    mean, var = gaussian_moments(f, 0.0, tau)
    ceiling = _EXPLODED * max(var + mean**2, 1)
    point, jacobian, creep = np.array([0.0, 1.0]), np.full((2, 2), np.nan), 0.0

    def result(mean: float, var: float, verdict: Verdict) -> FixedPoint:
        jacobian.flags.writeable = False  # Every caller shares the cached result.
        return FixedPoint(float(mean), float(var), jacobian, verdict)

    for _ in range(_MAX_STEPS):
        mean, var = point
        if var + mean**2 > ceiling:
            return result(math.nan, math.inf, "explodes")
        try:
            s = sample(f, mean * omega, var * tau)
        except IntegralOverflow:
            return result(math.nan, math.inf, "explodes")
        jacobian = moments_jacobian(s, var * tau) * [omega, tau] + 0.0
        drift = np.array(moments_of(s)) - point
        scale = np.array([abs(mean) + math.sqrt(var), var])
        still = abs(drift) <= settled * scale

        if var <= floor and (drift[1] < 0 or still[1]):
            if abs(drift[0]) <= settled * max(abs(mean), 1):
                limit = moments_of(sample(f, mean * omega, 0.0)).mean
                return result(limit, 0.0, "collapses")
            drift[1] = jacobian[1, 0] = 0  # Only the mean is still on its way.
        elif still.all():
            rate = abs(np.linalg.eigvals(jacobian)).max()
            if rate < 1 - neutral:
                point += np.linalg.solve(np.eye(2) - jacobian, drift)
                return result(point[0], point[1], "attracted")
            if rate > 1 + neutral:
                point += 1e-3 * scale
            elif creep:
                # The drift has not ended, but sunk below rounding, as hard_tanh's does.
                point[1] = floor if creep < 0 else math.inf
            else:
                return result(mean, var, "marginal")
            continue

        step, layers = _leap(jacobian, drift, scale)
        creep = step[1] if layers > 1 / neutral and abs(step[1]) > 1e-3 * var else 0.0
        point += step
        point[1] = max(point[1], floor)
    raise ValueError(
        f"the moment map of {f.name} did not converge at omega = {omega:g}, tau = "
        f"{tau:g}: the moments cycle. Iterate moment_map to see them."
    )


def _leap(jacobian: Floats, drift: Floats, scale: Floats) -> tuple[Floats, int]:
    """Return the move over as many layers as the linearized map can be trusted for.

    tanh needs 10¹² layers to collapse, and a root finder may land on a fixed point
    that the signal never visits. n layers move it by (I + J + … + Jⁿ⁻¹) · drift,
    which follows the true path and becomes Newton's step near an attractor.
    """
    step, power, layers = drift, jacobian, 1
    while layers < 2**40 and abs(power).max() < 1e100:
        doubled = step + power @ step
        if (abs(doubled) > 0.2 * scale).any():
            break
        step, power, layers = doubled, power @ power, 2 * layers
    return step, layers
