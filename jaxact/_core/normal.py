"""The standard normal distribution, accurate far into its left tail."""

import math

from jax import Array

from jaxact._core import coefficients
from jaxact._core.elementary import polynomial

PEAK = 1 / math.sqrt(2 * math.pi)
# Past this the density is 0 even in float64, and powers of it are still finite.
REACH = 40.0


def tail_ratio(a: Array) -> Array:
    """2 P(Z > a) / e^(-a²/2), for a in [0, REACH].

    Its inverse is a line plus a rational p / q that fades, and so does the rounding
    error of p and q.
    """
    p, q = (polynomial(terms, a) for terms in coefficients.NORMAL_TAIL[a.dtype.name])
    return q / (math.sqrt(math.pi / 2) * a * q + p)
