"""The standard normal distribution, accurate far into its left tail."""

import math

from jax import Array

from jaxact._core import coefficients
from jaxact._core.elementary import polynomial

PEAK = 1 / math.sqrt(2 * math.pi)
# Past this the density is 0 even in float64, and powers of it are still finite.
REACH = 40.0


def tail_ratio(a: Array) -> Array:
    """P(Z > a) / e^(-a²/2), for a in [0, REACH]."""
    p, q = coefficients.NORMAL_TAIL[a.dtype.name]
    return polynomial(p, a) / polynomial(q, a)
