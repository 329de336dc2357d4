"""The logistic function and its relatives, which most curved activations share.

Each works from e^-|x|, which cannot overflow, and has its derivative written in terms
of the others. So every order is accurate, in both tails and at 0.
"""

import jax.numpy as jnp
from jax import Array

from jaxact._core.derivatives import derivatives
from jaxact._core.elementary import exp, expm1, log1p


@derivatives(lambda x: bell(x))
def sigmoid(x: Array) -> Array:
    e = exp(-jnp.abs(x))
    return jnp.where(x < 0, e, 1) / (1 + e)


@derivatives(lambda x: -bell(x) * tanh(x / 2))
def bell(x: Array) -> Array:
    """The slope of sigmoid. The usual s (1 - s) loses the whole right tail."""
    e = exp(-jnp.abs(x))
    return e / (1 + e * (2 + e))


@derivatives(lambda x: 4 * bell(2 * x))
def tanh(x: Array) -> Array:
    m = expm1(-2 * jnp.abs(x))
    return jnp.copysign(m / (m + 2), x)


@derivatives(sigmoid)
def softplus(x: Array) -> Array:
    return jnp.where(x > 0, x, 0) + log1p(exp(-jnp.abs(x)))
