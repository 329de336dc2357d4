"""Activations that suppress small inputs."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.claims import INF, rising
from jaxact._core.derivatives import derivatives
from jaxact._core.roles import NonNegative, Number
from jaxact._kernels import coefficients, logistic
from jaxact._kernels.arithmetic import clamp, polynomial
from jaxact._kernels.exp import expm1_nonpositive


def _outside(x: Array, threshold: Array) -> Array:
    return jnp.abs(x) > threshold


@derivatives(_outside, lambda x, t: jnp.where(_outside(x, t), -jnp.sign(x), 0))
def _soft_shrink(x: Array, threshold: Array) -> Array:
    return x - clamp(x, threshold)


@activation(
    claims=rising(
        -INF,
        INF,
        formula="sign(x) · max(0, |x| − threshold)",
        textbook=lambda m, x, threshold: m.where(
            x > threshold, x - threshold, m.where(x < -threshold, x + threshold, 0.0)
        ),
        slopes=(1, 1),
        symmetry="odd",
        kinks={-0.5: 0, 0.5: 0},
        bounds=(1, 0, 0),
        value_in_units=True,
        zero_centered=True,
    )
)
def soft_shrink(x: ArrayLike, threshold: NonNegative = 0.5) -> Array:
    """Move x towards 0 by `threshold`, stopping at 0. The slope at ±threshold is 0.

    Args:
        x: The input.
        threshold: The half-width of the zone that becomes 0; at least 0.

    >>> print(jaxact.soft_shrink(jnp.array([-2.0, 0.25, 2.0])))
    [-1.5  0.   1.5]

    Donoho and Johnstone (1994), Biometrika 81(3).
    """
    return _soft_shrink(x, threshold)


@derivatives(_outside, None)
def _hard_shrink(x: Array, threshold: Array) -> Array:
    return jnp.where(jnp.abs(x) <= threshold, 0, x)


@activation(
    claims=rising(
        -INF,
        INF,
        formula="x if |x| > threshold, else 0",
        textbook=lambda m, x, threshold: m.where(abs(x) > threshold, x, 0.0),
        slopes=(1, 1),
        symmetry="odd",
        jumps={-0.5: 0, 0.5: 0},
        bounds=(0, 0, 0),
        zero_centered=True,
    ),
    keeps="mask",
)
def hard_shrink(x: ArrayLike, threshold: NonNegative = 0.5) -> Array:
    """x where |x| > threshold, else 0. The slope at ±threshold is 0.

    Args:
        x: The input.
        threshold: The half-width of the zone that becomes 0; at least 0.

    >>> print(jaxact.hard_shrink(jnp.array([-2.0, 0.5, 2.0])))
    [-2.  0.  2.]

    Donoho and Johnstone (1994), Biometrika 81(3).
    """
    return _hard_shrink(x, threshold)


@derivatives(lambda x: 8 * logistic.tanh(x) * logistic.bell(2 * x))
def _tanh_squared(x: Array) -> Array:
    # Squaring tanh would double its error. In this form the square's error cancels.
    m = expm1_nonpositive(-2 * jnp.abs(x))
    return m * m / (m * m + 4 * (1 + m))


@derivatives(_tanh_squared)
def _tanh_shrink(x: Array) -> Array:
    """x - tanh(x) cancels, so this is the start of its continued fraction."""
    near = clamp(x, logistic.TANH_LIMIT[x.dtype.name])
    z = near * near
    p, q = coefficients.TANH_FRACTION[x.dtype.name]
    share = z / (3 + z * (1 + polynomial(p, z) / polynomial(q, z)))
    return near * share + (x - near)


@activation(
    claims=rising(
        -INF,
        INF,
        formula="x − tanh(x)",
        textbook=lambda m, x: x - m.tanh(x),
        slopes=(1, 1),
        symmetry="odd",
        bounds=(4, 4, 6),
        zero_centered=True,
    ),
    on_complex=lambda x: x - jnp.tanh(x),
)
def tanh_shrink(x: ArrayLike) -> Array:
    """x − tanh(x), accurate also near 0, where it is x³ / 3.

    >>> print(f"{jaxact.tanh_shrink(1e-4):.4e}")
    3.3333e-13
    """
    return _tanh_shrink(x)


@derivatives(lambda x, t, _: x > t, None, lambda x, t, _: x <= t)
def _threshold(x: Array, threshold: Array, value: Array) -> Array:
    return jnp.where(x <= threshold, value, x)


@activation(
    claims=rising(
        0,
        INF,
        params={"threshold": 1.0, "value": 0.0},
        formula="x if x > threshold, else value",
        textbook=lambda m, x, threshold, value: m.where(x > threshold, x, value),
        slopes=(0, 1),
        jumps={1: 0},
        bounds=(0, 0, 0),
    )
)
def threshold(x: ArrayLike, threshold: Number, value: Number) -> Array:
    """x where x > threshold, else `value`. The slope at the threshold is 0.

    Args:
        x: The input. NaN stays NaN.
        threshold: Any number, infinities included.
        value: What replaces the rest; any number, infinities included.

    >>> print(jaxact.threshold(jnp.array([0.5, 1.0, 2.0]), 1.0, -9.0))
    [-9. -9.  2.]
    """
    return _threshold(x, threshold, value)
