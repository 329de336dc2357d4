"""Activations that suppress small inputs."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core import coefficients, logistic
from jaxact._core.derivatives import derivatives, flat
from jaxact._core.elementary import clamp, expm1, polynomial
from jaxact._core.inputs import NON_NEGATIVE, NUMBER
from jaxact._core.registry import INF, Claims, register
from jaxact._core.wiring import activation


def _outside(x: Array, threshold: Array) -> Array:
    return jnp.abs(x) > threshold


@derivatives(_outside, lambda x, t: jnp.where(_outside(x, t), -jnp.sign(x), 0))
def _soft_shrink(x: Array, threshold: Array) -> Array:
    return x - clamp(x, threshold)


@register(
    "sign(x) · max(0, |x| − threshold)",
    lambda m, x, threshold: m.where(
        x > threshold, x - threshold, m.where(x < -threshold, x + threshold, 0.0)
    ),
    Claims(
        range=(-INF, INF),
        slopes=(1, 1),
        symmetry="odd",
        kinks={-0.5: 0, 0.5: 0},
        bounds=(1, 0, 0),
        value_in_units=True,
    ),
)
@activation(threshold=NON_NEGATIVE)
def soft_shrink(x: ArrayLike, threshold: ArrayLike = 0.5) -> Array:
    """Move x towards 0 by `threshold`, stopping at 0. The slope at ±threshold is 0.

    Args:
        x: The input.
        threshold: The half-width of the zone that becomes 0; at least 0.

    >>> print(jaxact.soft_shrink(jnp.array([-2.0, 0.25, 2.0])))
    [-1.5  0.   1.5]

    Donoho and Johnstone (1994), Biometrika 81(3).
    """
    return _soft_shrink(x, threshold)


@derivatives(_outside, flat)
def _hard_shrink(x: Array, threshold: Array) -> Array:
    return jnp.where(jnp.abs(x) <= threshold, 0, x)


@register(
    "x if |x| > threshold, else 0",
    lambda m, x, threshold: m.where(abs(x) > threshold, x, 0.0),
    Claims(
        range=(-INF, INF),
        slopes=(1, 1),
        symmetry="odd",
        jumps={-0.5: 0, 0.5: 0},
        bounds=(0, 0, 0),
    ),
)
@activation(exact=True, threshold=NON_NEGATIVE)
def hard_shrink(x: ArrayLike, threshold: ArrayLike = 0.5) -> Array:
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
    m = expm1(-2 * jnp.abs(x))
    return m * m / (m * m + 4 * (1 + m))


@derivatives(_tanh_squared)
def _tanh_shrink(x: Array) -> Array:
    size, near = jnp.abs(x), clamp(x, 1)
    (terms,) = coefficients.TANH_REMAINDER[x.dtype.name]
    # x - tanh(x) cancels. Near 0 it is a series; beyond 1, a sum of two positive terms.
    series = near * near * near * polynomial(terms, near * near)
    far = (size - 1) + 2 * logistic.sigmoid(-2 * size)
    return jnp.where(size < 1, series, jnp.copysign(far, x))


@register(
    "x − tanh(x)",
    lambda m, x: x - m.tanh(x),
    Claims(range=(-INF, INF), slopes=(1, 1), symmetry="odd", bounds=(4, 4, 6)),
)
@activation()
def tanh_shrink(x: ArrayLike) -> Array:
    """x − tanh(x), accurate also near 0, where it is x³ / 3.

    >>> print(f"{jaxact.tanh_shrink(1e-4):.4e}")
    3.3333e-13
    """
    return _tanh_shrink(x)


@derivatives(lambda x, t, _: x > t, flat, lambda x, t, _: x <= t)
def _threshold(x: Array, threshold: Array, value: Array) -> Array:
    return jnp.where(x <= threshold, value, x)


@register(
    "x if x > threshold, else value",
    lambda m, x, threshold, value: m.where(x > threshold, x, value),
    Claims(range=(0, INF), slopes=(0, 1), jumps={1: 0}, bounds=(0, 0, 0)),
    threshold=1.0,
    value=0.0,
)
@activation(threshold=NUMBER, value=NUMBER)
def threshold(x: ArrayLike, threshold: ArrayLike, value: ArrayLike) -> Array:
    """x where x > threshold, else `value`. The slope at the threshold is 0.

    Args:
        x: The input. NaN stays NaN.
        threshold: Any number, infinities included.
        value: What replaces the rest; any number, infinities included.

    >>> print(jaxact.threshold(jnp.array([0.5, 1.0, 2.0]), 1.0, -9.0))
    [-9. -9.  2.]
    """
    return _threshold(x, threshold, value)
