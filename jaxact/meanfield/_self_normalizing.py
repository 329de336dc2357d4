"""SELU's constants, and the same property for any other activation."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from jaxact._probe.curve import Curve, curve
from jaxact._probe.run import Floats
from jaxact._probe.target import Target, lookup
from jaxact.meanfield import _checks
from jaxact.meanfield._gaussian import sample, sample_shaped
from jaxact.meanfield._moments import gaussian_moments, moments_jacobian, moments_of
from jaxact.meanfield._shaped import Shaped

# At 0.95 a sampled gelu network escapes, and softplus cannot reach SELU's 0.78.
_RATE = 0.9
_STEP = 0.5
# Where to look first, as (log input_scale, input_shift), from the nearest outward.
_GRID = sorted(
    itertools.product(np.arange(-3, 3.1, _STEP), np.arange(4, -4.1, -_STEP)),
    key=lambda point: math.hypot(*point),
)


class SeluConstants(NamedTuple):
    """The two constants of ``scale · elu(x, alpha)``."""

    alpha: float
    scale: float


def solve_selu(mean: float = 0.0, var: float = 1.0) -> SeluConstants:
    """Return the constants with which selu maps N(mean, var) to that mean and var.

    >>> from jaxact import meanfield
    >>> [round(constant, 12) for constant in meanfield.solve_selu()]
    [1.673263242354, 1.050700987355]
    """
    mean, var = _checks.real("mean", mean), _checks.variance("var", var)
    if not abs(mean) < 20 * math.sqrt(var):
        raise ValueError(
            f"no solution: N({mean:g}, {var:g}) does not reach both of selu's pieces, "
            "so it cannot fix two constants. Keep |mean| below 20·√var."
        )
    s = sample(curve("elu"), mean, var)
    x = mean + math.sqrt(var) * s.z
    pieces = np.maximum(x, 0), np.minimum(x, 0), np.minimum(s.values[0], 0)
    (p, p2), (n, n2), (e, e2) = ((s.expect(y), s.expect(y * y)) for y in pieces)
    # With scale = 1 + δ, keeping the mean gives scale·alpha = (n − δp) / e. Keeping
    # the mean square then gives aδ² + 2bδ + c = 0, whose positive root is taken in
    # the form that does not cancel.
    k = e2 / e**2
    a, b, c = p2 + k * p**2, p2 - k * n * p, k * n**2 - n2
    delta = -c / (b + math.sqrt(b * b - a * c))
    return SeluConstants((n - delta * p) / e / (1 + delta), 1 + delta)


def self_normalizing(fn: Target) -> Shaped:
    """Return ``fn``, scaled and shifted so that it normalizes as SELU does.

    With LeCun-normal weights, (0, 1) becomes a fixed point of :func:`moment_map`
    that contracts at a rate of 0.9 or less. The change on the input side is the one
    with the least log(input_scale)² + input_shift², and it fixes the output side.

    This steadies the forward signal only: gradients still grow with depth. Very deep
    plain stacks want :func:`dks` or :func:`tat`.

    Raises:
        ValueError: If no scale and shift reach that rate, as for a linear ``fn``.

    >>> from jaxact import meanfield
    >>> point = meanfield.fixed_point(meanfield.self_normalizing("gelu"))
    >>> point.verdict, round(point.var, 6), round(float(point.jacobian[1, 1]), 6)
    ('attracted', 1.0, 0.9)
    """
    f = curve(fn)
    scale, shift = _least_change(f)
    mean, var = gaussian_moments(f, shift, scale**2)
    return Shaped(lookup(fn), scale, shift, -mean, 1 / math.sqrt(var))


@functools.lru_cache(maxsize=256)
def _least_change(f: Curve) -> tuple[float, float]:
    from scipy import optimize  # Slower to import than a gain is to compute.

    slack = max(1e-9, 10 * f.epsilon)  # Lands on the right side of the bound.

    def margin(point: Floats | tuple[float, float]) -> float:
        return _RATE - slack - _rate(f, math.exp(point[0]), float(point[1]))

    gaussian_moments(f, 0.0, 1.0)  # Raises if fn cannot be integrated at all.
    if margin((0, 0)) >= 0:
        return 1.0, 0.0
    margins, radius = {}, math.inf
    for point in _GRID:
        if math.hypot(*point) > radius:
            break
        margins[point] = margin(point)
        if margins[point] >= 0:
            radius = min(radius, math.hypot(*point) + _STEP)
    best = max(margins, key=margins.__getitem__)
    feasible = [point for point in margins if margins[point] >= 0]
    # One start for each feasible region: the point that no nearer one adjoins.
    starts = [
        point
        for i, point in enumerate(feasible)
        if all(math.dist(point, nearer) > 1.5 * _STEP for nearer in feasible[:i])
    ]

    found = []
    for start in starts or [best]:
        result = optimize.minimize(
            lambda point: (point @ point, 2 * point),
            start,
            jac=True,
            method="SLSQP",
            bounds=[(-6, 6), (-16, 16)],
            constraints={"type": "ineq", "fun": margin},
            options={"ftol": slack / 10, "eps": math.sqrt(slack) / 30, "maxiter": 40},
        )
        if result.success and margin(result.x) >= -slack:
            found.append(result.x)
    if found:
        log_scale, shift = min(found, key=lambda x: x @ x - 1e-4 * np.sign(x[1]))
        return math.exp(log_scale), float(shift)
    if starts:
        raise ValueError(f"self_normalizing: the solver did not converge for {f.name}.")
    raise ValueError(
        f"self_normalizing: no solution for {f.name}. No scale and shift found make it "
        f"contract at a rate of {_RATE} or less. It needs to flatten more on one side."
    )


def _rate(f: Curve, scale: float, shift: float) -> float:
    """Return how fast f(scale·x + shift) contracts, once standardized; 2 if never."""
    if (s := sample_shaped(f, scale, shift)) is None:
        return 2.0
    return abs(float(moments_jacobian(s, 1.0)[1, 1])) / moments_of(s).var
