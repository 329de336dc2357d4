"""Deep Kernel Shaping and Tailored Activation Transformations.

Both scale and shift an activation until each layer is only slightly non-linear. For
g(z) = c · (f(a·z + b) + d), the output side (c, d) has a closed form, which leaves
two equations in (a, b): the variance map has slope 1, and the non-linearity is the
one asked for.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxact._probe.curve import Curve, curve
from jaxact._probe.run import Floats
from jaxact._probe.target import Target, lookup
from jaxact.meanfield import _checks
from jaxact.meanfield._gaussian import Sample, sample_shaped
from jaxact.meanfield._moments import moments_jacobian, moments_of
from jaxact.meanfield._shaped import Shaped
from jaxact.meanfield._smoothness import require_continuous

_MAX_DEPTH = 100_000
_LOG_SCALES = np.log(4.0) * np.arange(-6, 3)
_SHIFTS = np.r_[0, 1 / 128, 1 / 32, 1 / 8, np.arange(0.25, 2, 0.25), 2, 3, 4, 8, 16, 32]


class _Trial(NamedTuple):
    """What one input scale and shift give, once the output side is fitted."""

    nonlinearity: float
    variance_slope: float
    output_shift: float
    output_scale: float


_Method = Callable[[Sample, float], _Trial]
_Constants = tuple[float, float, float, float]


def dks(fn: Target, *, slope: float | None = None, depth: int | None = None) -> Shaped:
    """Return ``fn`` after Deep Kernel Shaping, for weights of variance 1 / fan_in.

    The result g has E[g] = 0, E[g²] = 1, E[g g′ z] = 1 and E[g′²] = ``slope``. Of
    several solutions it is the one with the smallest ``|input_shift|``, and of two
    mirror images the one whose shift is positive.

    Martens et al. 2021, "Rapid training of deep neural networks without skip
    connections or normalization layers using Deep Kernel Shaping", arXiv:2110.01765.

    Args:
        fn: A continuous elementwise JAX callable, or a registered name.
        slope: The slope of one layer's correlation map at 1; above 1.
        depth: In place of ``slope``, the number of layers in a plain chain. It sets
            slope = 1.5^(1/depth).

    Raises:
        ValueError: If ``fn`` jumps, or there is no solution, as for relu.

    >>> from jaxact import meanfield
    >>> round(meanfield.dks("tanh", slope=1.002770965849537).output_scale, 5)
    18.00264
    """
    if (slope is None) == (depth is None):
        raise ValueError("dks takes exactly one of slope and depth.")
    if slope is None:
        slope = 1.5 ** (1 / _checks.layers(depth, _MAX_DEPTH))
    if (slope := _checks.real("slope", slope)) <= 1:
        raise ValueError(f"dks: no solution, as slope must be above 1; got {slope}.")
    return Shaped(lookup(fn), *_solve("dks", curve(fn, 1), slope - 1))


def tat(
    fn: Target, *, curvature: float | None = None, depth: int | None = None
) -> Shaped:
    """Return ``fn`` tailored by TAT, for weights of variance 1 / fan_in.

    The result g has E[g²] = 1, E[g g′ z] = 1, E[g′²] = 1 and E[g″²] = ``curvature``.
    The choice among solutions is that of :func:`dks`.

    Zhang, Botev and Martens 2022, "Deep Learning without Shortcuts: Shaping the
    Kernel with Tailored Rectifiers", arXiv:2203.08120.

    Args:
        fn: An elementwise JAX callable without kinks, or a registered name.
        curvature: The second derivative of one layer's correlation map at 1; above 0.
        depth: In place of ``curvature``, the number of layers in a plain chain. It
            sets curvature = 0.3 / depth.

    Raises:
        ValueError: If ``fn`` has a kink or a jump, or there is no solution.

    >>> from jaxact import meanfield
    >>> round(meanfield.tat("tanh", curvature=0.0030395136778115).output_scale, 5)
    22.36066
    """
    if (curvature is None) == (depth is None):
        raise ValueError("tat takes exactly one of curvature and depth.")
    if curvature is None:
        curvature = 0.3 / _checks.layers(depth, _MAX_DEPTH)
    if (curvature := _checks.real("curvature", curvature)) <= 0:
        raise ValueError(
            f"tat: no solution, as curvature must be above 0; got {curvature}."
        )
    return Shaped(lookup(fn), *_solve("tat", curve(fn, 2), curvature))


def _dks_trial(s: Sample, scale: float) -> _Trial:
    mean, var = moments_of(s)
    slope = scale**2 * s.expect(s.values[1] ** 2) / var
    return _Trial(slope - 1, moments_jacobian(s, 1)[1, 1] / var, -mean, var**-0.5)


def _tat_trial(sign: int, s: Sample, scale: float) -> _Trial:
    mean, var = moments_of(s)
    power = scale**2 * s.expect(s.values[1] ** 2)  # E[g′²] = 1 makes this 1 / c².
    offset = sign * math.sqrt(max(power - var, 0))  # E[g²] = 1 leaves a choice of sign.
    d_mean, d_var = moments_jacobian(s, 1)[:, 1]
    curvature = scale**4 * s.expect(s.values[2] ** 2) / power
    variance_slope = (d_var + 2 * offset * d_mean) / power
    return _Trial(curvature, variance_slope, offset - mean, power**-0.5)


_METHODS: dict[str, list[_Method]] = {
    "dks": [_dks_trial],
    "tat": [functools.partial(_tat_trial, sign) for sign in (1, -1)],
}


@functools.lru_cache(maxsize=256)
def _solve(name: str, f: Curve, target: float) -> _Constants:
    """Search outward from a shift of 0, and stop at the first ring with a root."""
    from scipy import optimize  # Slower to import than a gain is to compute.

    require_continuous(name, f)
    tolerance = min(max(1e-9, 100 * f.epsilon), target / 20)
    options = {"xtol": 1e-11, "eps": max(1e-10, f.epsilon / target), "maxfev": 40}

    @functools.lru_cache(maxsize=64)
    def sampled(log_scale: float, shift: float) -> Sample | None:
        within = abs(log_scale) < 12 and abs(shift) < 2 * _SHIFTS[-1]
        return sample_shaped(f, math.exp(log_scale), shift) if within else None

    @functools.cache
    def residual(method: _Method, log_scale: float, shift: float) -> Floats:
        if (s := sampled(log_scale, shift)) is None:
            return np.full(2, np.nan)
        trial = method(s, math.exp(log_scale))
        # Both sides vanish like a² as a layer turns linear. In this form the first
        # is nearly linear in log a and the second nearly free of it.
        size = max(trial.nonlinearity, 1e-14)
        return np.array([math.log(size / target), (trial.variance_slope - 1) / size])

    roots: list[_Constants] = []
    came_close = False
    for ring in itertools.pairwise(_SHIFTS):
        for side, method in itertools.product((1, -1), _METHODS[name]):
            equations = functools.partial(residual, method)
            for start in _brackets(equations, side * ring[0], side * ring[1]):
                found = optimize.root(
                    lambda x, at: at(*x), start, (equations,), options=options
                )
                miss = abs(found.fun).max()
                came_close |= miss < 0.05
                if miss * target < tolerance and (s := sampled(*found.x)):
                    scale, shift = math.exp(found.x[0]), float(found.x[1])
                    roots.append((scale, shift, *method(s, scale)[2:]))
        if any(abs(root[1]) <= ring[1] for root in roots):
            break
    if not roots and came_close:
        raise ValueError(f"{name}: the solver did not converge for {f.name}.")
    if not roots:
        raise ValueError(
            f"{name}: no solution for {f.name} with input_scale from 2⁻¹² to 16 and "
            "|input_shift| up to 32. relu and its like have none; a smooth "
            "activation may need a greater depth."
        )
    # The handicap settles the tie between mirror images.
    return min(roots, key=lambda root: max(root[1], -1.001 * root[1]))


def _brackets(
    equations: Callable[[float, float], Floats], inner: float, outer: float
) -> list[tuple[float, float]]:
    """Return the grid cells between two shifts in which both equations change sign.

    Each is given by its middle, as (log scale, shift).
    """
    rows = np.array([[equations(a, b) for a in _LOG_SCALES] for b in (inner, outer)])
    corners = np.concatenate([rows[:, :-1], rows[:, 1:]])
    changes = (corners > 0).any(axis=0) & (corners <= 0).any(axis=0)
    middles = (_LOG_SCALES[:-1] + _LOG_SCALES[1:]) / 2
    return [(a, (inner + outer) / 2) for a in middles[np.all(changes, axis=1)]]
