"""log(1 + x) on two short ranges. Pallas lacks XLA's own, which also loses digits."""

import jax.numpy as jnp
from jax import Array

from jaxact._core.derivatives import derivatives
from jaxact._kernels import coefficients
from jaxact._kernels.arithmetic import at_least, at_most, polynomial


@derivatives(lambda x: 1 / (1 + x))
def log1p_0_to_1(x: Array) -> Array:
    """log(1 + x) for x in [0, 1]."""
    (terms,) = coefficients.LOG1P[x.dtype.name]
    return x + x * x * polynomial(terms[1:], x)


def log1p_ratio_minus_1_to_0(x: Array) -> Array:
    """log(1 + x) / x for x in (-1, 0]."""
    (terms,) = coefficients.LOG1P[x.dtype.name]
    near, far = at_least(x, -0.5), at_most(x, -0.5)
    # log(1 + x) = -log(1 + w), with w = -x / (1 + x). Below -0.5, 1 + x is exact.
    series = polynomial(terms, -near / (1 + near)) / (1 + near)
    return jnp.where(x < -0.5, jnp.log(1 + far) / far, series)
