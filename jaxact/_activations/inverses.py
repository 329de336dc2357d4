"""The inverses of `sigmoid` and `softplus`. Each is NaN outside its domain."""

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.claims import INF, Claims
from jaxact._core.derivatives import derivatives
from jaxact._kernels.arithmetic import at_most
from jaxact._kernels.exp import exp_in_parts, expm1_nonpositive, quick_exp_to_88
from jaxact._kernels.log import log_ratio


def _pole(size: Array, outside: Array) -> Array:
    """1 / |size|, which is +inf at either zero, and NaN outside the domain."""
    return 1 / jnp.where(outside, math.nan, jnp.abs(size))


@derivatives(lambda p: (2 * p - 1) * _logit_slope(p) * _logit_slope(p))
def _logit_slope(p: Array) -> Array:
    variance = p * (1 - p)
    return _pole(variance, variance < 0)


@derivatives(_logit_slope)
def _logit(p: Array) -> Array:
    return log_ratio(p, 1 - p, 2 * p - 1)  # Near 1/2 the last is exact.


@activation(
    claims=Claims(
        formula="log(p / (1 − p))",
        textbook=lambda m, p: m.log(p / (1 - p)),
        domain=(0, 1),
        range=(-INF, INF),
        limits=(-INF, INF),
        slopes=(INF, INF),
        monotonic=True,
        bounds=(4, 3, 4),
    )
)
def logit(p: ArrayLike) -> Array:
    """The inverse of `sigmoid`, log(p / (1 − p)), for p from 0 to 1.

    It keeps its relative accuracy at both ends and around its zero at 0.5. It is −inf
    at 0, +inf at 1, and NaN beyond them: nothing is clipped.

    >>> print(jaxact.logit(jnp.array([0.0, 0.5, 1.0, 2.0])))
    [-inf   0.  inf  nan]
    """
    return _logit(p)


# From here on log(1 - e^-y) is too small to change y, even in float64.
_LINEAR = 40


def _softplus_inverse_curvature(y: Array) -> Array:
    slope = _softplus_inverse_slope(y)
    return -quick_exp_to_88(-jnp.abs(y)) * slope * slope


@derivatives(_softplus_inverse_curvature)
def _softplus_inverse_slope(y: Array) -> Array:
    return _pole(expm1_nonpositive(-jnp.abs(y)), y < 0)


@derivatives(_softplus_inverse_slope)
def _softplus_inverse(y: Array) -> Array:
    power, rest = exp_in_parts(at_most(y, _LINEAR))
    # e^y - 1, and how far that is from 1. Each is `rest` alone where it is near 0. The
    # selection says so, since a compiler may add `rest` to `power` first.
    grown, gap = (jnp.where(power == n, rest, rest + (power - n)) for n in (1, 2))
    curved = log_ratio(grown, jnp.ones_like(y), gap)
    return jnp.where(y > _LINEAR, y, curved)


@activation(
    claims=Claims(
        formula="log(e^y − 1)",
        textbook=lambda m, y: m.log(m.exp(y) - 1),
        domain=(0, INF),
        range=(-INF, INF),
        limits=(-INF, INF),
        slopes=(INF, 1),
        monotonic=True,
        bounds=(3, 3, 4),
        value_in_units=True,
    )
)
def softplus_inverse(y: ArrayLike) -> Array:
    """The inverse of `softplus`, log(e^y − 1), for y of at least 0.

    It gives the raw value at which a parameter that `softplus` keeps positive starts at
    y. It nears log(y) at 0 and y at +inf. It is −inf at 0, and NaN below.

    >>> print(f"{jaxact.softplus_inverse(1e-30):.3f} {jaxact.softplus_inverse(1e3)}")
    -69.078 1000.0
    """
    return _softplus_inverse(y)
