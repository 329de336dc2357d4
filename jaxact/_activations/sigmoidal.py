"""Smooth S-shaped activations, bounded on both sides."""

from decimal import Decimal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core import logistic, normal
from jaxact._core.derivatives import derivatives
from jaxact._core.elementary import clamp, exp, expm1, times
from jaxact._core.inputs import POSITIVE
from jaxact._core.registry import Claims, register
from jaxact._core.wiring import activation


@register(
    "1 / (1 + e^−x)",
    lambda m, x: 1 / (1 + m.exp(-x)),
    Claims(range=(0, 1), slopes=(0, 0), bounds=(3, 3, 6)),
)
@activation()
def sigmoid(x: ArrayLike) -> Array:
    """The logistic function, 1 / (1 + e^−x).

    It stays within [0, 1]. The slope keeps its relative accuracy in both tails, also
    where the value has rounded to 1.

    >>> print(f"{jaxact.sigmoid(17.0):.1f} {jax.grad(jaxact.sigmoid)(17.0):.3e}")
    1.0 4.140e-08
    """
    return logistic.sigmoid(x)


@register(
    "2 / (1 + e^−2x) − 1",
    lambda m, x: m.tanh(x),
    Claims(range=(-1, 1), slopes=(0, 0), symmetry="odd", bounds=(5, 3, 6)),
)
@activation()
def tanh(x: ArrayLike) -> Array:
    """The hyperbolic tangent, 2 / (1 + e^−2x) − 1.

    It is exactly odd and stays within [−1, 1]. The slope keeps its relative accuracy in
    both tails, also where the value has rounded to ±1.

    >>> print(jax.grad(jaxact.tanh)(jnp.bfloat16(3.5)))
    0.00364685
    """
    return logistic.tanh(x)


def _soft_cap_slope(x: Array, cap: Array) -> Array:
    return 4 * logistic.bell(2 * (x / cap))


def _soft_cap_by_cap(x: Array, cap: Array) -> Array:
    return logistic.tanh(x / cap) - times(x / cap, _soft_cap_slope(x, cap))


@derivatives(_soft_cap_slope, _soft_cap_by_cap)
def _soft_cap(x: Array, cap: Array) -> Array:
    # The rational tanh leaves no room for two more roundings; this form does.
    m = expm1(-jnp.abs(x / (cap / 2)))
    return jnp.copysign(cap * (m / (m + 2)), x)


@register(
    "cap · tanh(x / cap)",
    lambda m, x, cap: cap * m.tanh(x / cap),
    Claims(
        range=(-30, 30),
        slopes=(0, 0),
        symmetry="odd",
        bounds=(5, 4, 10),
        value_in_units=True,
    ),
    cap=30.0,
)
@activation(cap=POSITIVE)
def soft_cap(x: ArrayLike, cap: ArrayLike) -> Array:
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
    return x / (1 + jnp.abs(x))


@register(
    "x / (1 + |x|)",
    lambda m, x: x / (1 + abs(x)),
    Claims(
        range=(-1, 1), slopes=(0, 0), symmetry="odd", joins={0: 1}, bounds=(2, 4, 7)
    ),
)
@activation()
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
    return exp(x * (float(_RATE) - x * (0.5 / _SIGMA**2)))


@derivatives(lambda x: _AT_ZERO * normal.PEAK / _SIGMA * _gaussian(x))
def _laplace(x: Array) -> Array:
    z = clamp(x / _SIGMA - _MU / _SIGMA, normal.REACH)
    tail = _AT_ZERO / 2 * _gaussian(x) / normal.inverse_tail(jnp.abs(z))
    return jnp.where(z < 0, tail, 1 - tail)


@register(
    "Φ((x − 0.707107) / 0.282095)",
    lambda m, x: (1 + m.erf((x - _MU) / (_SIGMA * m.sqrt(2)))) / 2,
    Claims(range=(0, 1), slopes=(0, 0), bounds=(5, 6, 9), value_in_units=True),
)
@activation()
def laplace(x: ArrayLike) -> Array:
    """MEGA's attention function, Φ((x − 0.707107) / 0.282095).

    This normal distribution function is a bounded look-alike of `squared_relu`.

    >>> print(jaxact.laplace(jnp.array([-10.0, 0.707107, 10.0])).round(5))
    [0.  0.5 1. ]

    Ma et al. (2023), arXiv:2209.10655.
    """
    return _laplace(x)
