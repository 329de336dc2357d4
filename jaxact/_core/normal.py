"""The standard normal distribution, accurate far into its left tail."""

import math

import jax.numpy as jnp
from jax import Array

from jaxact._core import coefficients
from jaxact._core.derivatives import derivatives
from jaxact._core.elementary import at_most, clamp, exp, polynomial

PEAK = 1 / math.sqrt(2 * math.pi)
# Past this the density is 0 even in float64, and powers of it are still finite.
REACH = 40.0


def tail(x: Array) -> tuple[Array, Array, Array]:
    """Return a = min(|x|, REACH), g = e^(-a²/2) and the ratio P(Z > a) / g."""
    a = at_most(jnp.abs(x), REACH)
    p, q = coefficients.NORMAL_TAIL[x.dtype.name]
    return a, exp(-0.5 * a * a), polynomial(p, a) / polynomial(q, a)


def density(x: Array) -> Array:
    """φ(x), for |x| ≤ REACH."""
    return PEAK * exp(-0.5 * x * x)


@derivatives(lambda x: density(clamp(x, REACH)))
def cdf(x: Array) -> Array:
    _, g, ratio = tail(x)
    return jnp.where(x < 0, g * ratio, 1 - g * ratio)
