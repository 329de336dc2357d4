"""The standard normal distribution, accurate far into its left tail."""

import math

from jax import Array

from jaxact._kernels import coefficients
from jaxact._kernels.arithmetic import polynomial

PEAK = 1 / math.sqrt(2 * math.pi)
# √(π/2), rounded to float32. The fit absorbs the difference.
ASYMPTOTE = 1.2533141374588013
# Past this the density is 0 even in float64, and powers of it are still finite.
REACH = 40.0


def inverse_tail_0_to_reach(a: Array) -> Array:
    """e^(-a²/2) / (2 P(Z > a)), for a in [0, REACH].

    That is a line plus a rational function that fades, as does its rounding error.
    """
    p, q = coefficients.NORMAL_TAIL[a.dtype.name]
    return ASYMPTOTE * a + polynomial(p, a) / polynomial(q, a)
