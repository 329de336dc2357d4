"""The logistic function and its relatives, which most curved activations share.

Each has its derivative written in terms of the others, so every order is accurate, in
both tails and at 0.
"""

import jax.numpy as jnp
from jax import Array

from jaxact._core.derivatives import Kernel, derivatives
from jaxact._kernels import coefficients
from jaxact._kernels.arithmetic import Scalar, at_most_one, clamp, fraction, polynomial
from jaxact._kernels.exp import exp, exp_to_88, quick_exp_to_88
from jaxact._kernels.log import log1p_0_to_1

# From here on tanh rounds to 1.
TANH_LIMIT = {"float32": 9.5, "float64": 20.0}


def gate(x: Scalar, u: Array, exp: Kernel = exp) -> Array:
    """x · sigmoid(u) for a finite x, in one division."""
    return x / (1 + exp(-u))


@derivatives(lambda x: bell(x))
def sigmoid(x: Array) -> Array:
    return at_most_one(gate(1, x))


@derivatives(lambda x: -bell(x) * tanh(x / 2))
def bell(x: Array) -> Array:
    """The slope of sigmoid. The usual s (1 - s) loses the whole right tail."""
    e = quick_exp_to_88(-jnp.abs(x))
    return e / (1 + e * (2 + e))


@derivatives(lambda x: 4 * bell(2 * x))
def tanh(x: Array) -> Array:
    """The doubling formula, on a rational n / d ≈ 2 tanh(x / 2).

    Written as w / (|w| + gap²) it cannot pass 1, and near 1 it is insensitive to the
    rounding of n and d. A direct quotient needs a higher degree, and errs more.
    """
    x = clamp(x, TANH_LIMIT[x.dtype.name])
    z = x * x
    p, q = coefficients.TANH_HALF[x.dtype.name]
    n, d = x + x * z * polynomial(p[1:], z), polynomial(q, z)
    w, gap = n * d, d - 0.5 * jnp.abs(n)
    return fraction(w, jnp.abs(w) + gap * gap)


@derivatives(sigmoid)
def softplus(x: Array) -> Array:
    return jnp.where(x > 0, x, 0) + log1p_0_to_1(exp_to_88(-jnp.abs(x)))
