"""Smooth S-shaped activations, bounded on both sides."""

import math
from decimal import Decimal

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.claims import rising
from jaxact._core.derivatives import derivatives
from jaxact._core.roles import Positive
from jaxact._kernels import logistic, normal
from jaxact._kernels.arithmetic import (
    Scalar,
    clamp,
    fraction,
    lost_in_division,
    over,
    polynomial,
    with_sign,
)
from jaxact._kernels.exp import UNDERFLOW, exp_to_88, expm1_nonpositive


@activation(
    claims=rising(
        0,
        1,
        formula="1 / (1 + e^−x)",
        textbook=lambda m, x: 1 / (1 + m.exp(-x)),
        slopes=(0, 0),
        bounds=(3, 3, 6),
    ),
    on_complex=jax.nn.sigmoid,
)
def sigmoid(x: ArrayLike) -> Array:
    """The logistic function, 1 / (1 + e^−x).

    It stays within [0, 1]. The slope keeps its relative accuracy in both tails, also
    where the value has rounded to 1.

    >>> print(f"{jaxact.sigmoid(17.0):.1f} {jax.grad(jaxact.sigmoid)(17.0):.3e}")
    1.0 4.140e-08
    """
    return logistic.sigmoid(x)


@activation(
    claims=rising(
        -1,
        1,
        formula="2 / (1 + e^−2x) − 1",
        textbook=lambda m, x: m.tanh(x),
        slopes=(0, 0),
        symmetry="odd",
        bounds=(5, 3, 6),
        zero_centered=True,
    ),
    on_complex=jnp.tanh,
)
def tanh(x: ArrayLike) -> Array:
    """The hyperbolic tangent, 2 / (1 + e^−2x) − 1.

    It is exactly odd and stays within [−1, 1]. The slope keeps its relative accuracy in
    both tails, also where the value has rounded to ±1.

    >>> print(jax.grad(jaxact.tanh)(jnp.bfloat16(3.5)))
    0.00364685
    """
    return logistic.tanh(x)


def _soft_cap_slope(x: Array, cap: Scalar) -> Array:
    return 4 * logistic.bell(2 * over(x, cap))


# (sinh(v) - v) / v³ in powers of v², enough for float64 up to v = 4.
_SINH_REMAINDER = tuple(1 / math.factorial(n) for n in range(3, 33, 2))


def _soft_cap_by_cap(x: Array, cap: Scalar) -> Array:
    """tanh(u) - u sech²(u), which with v = 2u is 2 bell(v) (sinh(v) - v)."""
    v = clamp(2 * over(x, cap), UNDERFLOW)
    near, bell = clamp(v, 4), logistic.bell(v)
    series = 2 * bell * near * (near * near * polynomial(_SINH_REMAINDER, near * near))
    far = 1 - 2 * (logistic.sigmoid(-jnp.abs(v)) + jnp.abs(v) * bell)
    return jnp.where(jnp.abs(v) < 4, series, with_sign(far, x))


@derivatives(_soft_cap_slope, _soft_cap_by_cap)
def _soft_cap(x: Array, cap: Scalar) -> Array:
    # The rational tanh leaves no room for two more roundings; this form does.
    u = jnp.abs(over(x, cap))
    m = expm1_nonpositive(-2 * u)
    size = cap * fraction(-m, m + 2)
    return jnp.where(lost_in_division(u, cap), x, with_sign(size, x))


@activation(
    claims=rising(
        -30,
        30,
        params={"cap": 30.0},
        formula="cap · tanh(x / cap)",
        textbook=lambda m, x, cap: cap * m.tanh(x / cap),
        slopes=(0, 0),
        symmetry="odd",
        bounds=(5, 4, 10),
        value_in_units=True,
        zero_centered=True,
    ),
    on_complex=lambda x, cap: cap * jnp.tanh(x / cap),
)
def soft_cap(x: ArrayLike, cap: Positive) -> Array:
    """A smooth clip to [−cap, cap]: cap · tanh(x / cap), with slope 1 at 0.

    Args:
        x: The input.
        cap: The bound; positive.

    >>> print(jaxact.soft_cap(jnp.array([-1e6, 0.0, 1e6]), 30.0))
    [-30.   0.  30.]

    Gemma Team (2024), arXiv:2408.00118.
    """
    return _soft_cap(x, cap)


def _soft_sign_slope(x: Array) -> Array:
    inverse = 1 / (1 + jnp.abs(x))  # Squaring first would overflow.
    return inverse * inverse


@derivatives(_soft_sign_slope)
def _soft_sign(x: Array) -> Array:
    x = clamp(x, 2.0**60)  # The quotient is ±1 long before inf / inf.
    return fraction(x, 1 + jnp.abs(x))


@activation(
    claims=rising(
        -1,
        1,
        formula="x / (1 + |x|)",
        textbook=lambda m, x: x / (1 + abs(x)),
        slopes=(0, 0),
        symmetry="odd",
        joins={0: 1},
        bounds=(2, 4, 7),
        zero_centered=True,
    )
)
def soft_sign(x: ArrayLike) -> Array:
    """x / (1 + |x|), which nears ±1 as slowly as 1 / x.

    The slope at 0 is 1. The second derivative jumps there.

    >>> print(jaxact.soft_sign(jnp.array([-jnp.inf, 1.0, 3.0])))
    [-1.    0.5   0.75]

    Glorot and Bengio (2010), AISTATS.
    """
    return _soft_sign(x)


_MU, _SIGMA = 0.707107, 0.282095
# Worked out in floats, these would be off by several ULP.
_RATE = Decimal(_MU) / Decimal(_SIGMA) ** 2
_AT_ZERO = float((-_RATE * Decimal(_MU) / 2).exp())


def _gaussian(x: Array) -> Array:
    """e^(-z²/2) over its value at x = 0. Going through z would round away a small x."""
    x = clamp(x, normal.REACH)
    return exp_to_88(x * (float(_RATE) - x * (0.5 / _SIGMA**2)))


@derivatives(lambda x: _AT_ZERO * normal.PEAK / _SIGMA * _gaussian(x))
def _laplace(x: Array) -> Array:
    z = clamp(x / _SIGMA - _MU / _SIGMA, normal.REACH)
    tail = _AT_ZERO / 2 * _gaussian(x) / normal.inverse_tail_0_to_reach(jnp.abs(z))
    return jnp.where(z < 0, tail, 1 - tail)


@activation(
    claims=rising(
        0,
        1,
        formula="Φ((x − 0.707107) / 0.282095)",
        textbook=lambda m, x: (1 + m.erf((x - _MU) / (_SIGMA * m.sqrt(2)))) / 2,
        slopes=(0, 0),
        bounds=(5, 6, 9),
        value_in_units=True,
    )
)
def laplace(x: ArrayLike) -> Array:
    """MEGA's attention function, Φ((x − 0.707107) / 0.282095).

    This normal distribution function is a bounded look-alike of `squared_relu`.

    >>> print(jaxact.laplace(jnp.array([-10.0, 0.707107, 10.0])).round(5))
    [0.  0.5 1. ]

    Ma et al. (2023), arXiv:2209.10655.
    """
    return _laplace(x)
