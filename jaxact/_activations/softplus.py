"""Smooth rectifiers that never dip below 0, and the mirror image of one."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core import backend
from jaxact._core.activation import activation
from jaxact._core.claims import INF, rising
from jaxact._core.derivatives import derivatives
from jaxact._core.roles import NonNegative, Positive
from jaxact._kernels import logistic
from jaxact._kernels.arithmetic import (
    Scalar,
    at_least,
    at_most,
    clamp,
    clamp_anew,
    is_moderate,
)
from jaxact._kernels.exp import exp_to_88, scaled_tail
from jaxact._kernels.log import log1p_0_to_1


def _softplus_by_beta(x: Array, beta: Scalar) -> Array:
    # This is even in x, and on the left its two terms have the same sign.
    u, width = -jnp.abs(beta * x), 1 / beta
    first = scaled_tail(logistic.sigmoid, u, jnp.abs(x), width)
    return -first - scaled_tail(logistic.softplus, u, width, width)


@derivatives(lambda x, beta: logistic.sigmoid(beta * x), _softplus_by_beta)
def _softplus(x: Array, beta: Scalar) -> Array:
    # The linear part stays unscaled, because beta · x may overflow.
    bend = scaled_tail(logistic.softplus, -jnp.abs(beta * x), 1 / beta)
    return jnp.where(x > 0, x, 0) + bend


@activation(
    claims=rising(
        0,
        INF,
        formula="log(1 + e^(beta · x)) / beta",
        textbook=lambda m, x, beta: m.log(1 + m.exp(beta * x)) / beta,
        slopes=(0, 1),
        bounds=(3, 3, 3),
    ),
    on_complex=lambda x, beta: jax.nn.softplus(beta * x) / beta,
)
def softplus(x: ArrayLike, beta: Positive = 1.0) -> Array:
    """log(1 + e^(beta · x)) / beta, whose slope is sigmoid(beta · x).

    Args:
        x: The input.
        beta: The sharpness; positive. A large one approaches `relu`.

    >>> print(f"{jaxact.softplus(0.0):.6f} {jaxact.softplus(-50.0):.4e}")
    0.693147 1.9287e-22

    Dugas et al. (2000), NeurIPS.
    """
    return _softplus(x, beta)


@activation(
    claims=rising(
        -INF,
        0,
        formula="−log(1 + e^−x)",
        textbook=lambda m, x: -m.log(1 + m.exp(-x)),
        slopes=(1, 0),
        bounds=(3, 3, 3),
    ),
    on_complex=jax.nn.log_sigmoid,
)
def log_sigmoid(x: ArrayLike) -> Array:
    """log(sigmoid(x)), which is −softplus(−x). It is accurate in both tails.

    >>> print(f"{jaxact.log_sigmoid(-200.0):.1f} {jaxact.log_sigmoid(50.0):.4e}")
    -200.0 -1.9287e-22
    """
    return -logistic.softplus(jnp.negative(x))


# Below this softplus is exactly e^x. That underflows long before its root does.
_EXPONENTIAL = -40


def _sqrt_softplus_curvature(x: Array) -> Array:
    near = at_most(at_least(x, _EXPONENTIAL), float(jnp.finfo(x.dtype).max))
    s, e = logistic.softplus(near), exp_to_88(-jnp.abs(near))
    bend = jnp.where(x < 0, s - e / 2, e * s - 0.5) / ((1 + e) * s)
    return _sqrt_softplus_slope(x) * jnp.where(x < _EXPONENTIAL, 0.5, bend)


# x itself, but not to XLA, which would otherwise store the value's root for the slope.
_anew = backend.either(
    cpu=lambda x: backend.barrier(x), portable=lambda x: clamp_anew(x, INF)
)


@derivatives(_sqrt_softplus_curvature)
def _sqrt_softplus_slope(x: Array) -> Array:
    root = _sqrt_softplus(_anew(x))
    ratio = logistic.sigmoid(x) / at_least(root, 2.0**-60)
    return jnp.where(x < _EXPONENTIAL, root, ratio) / 2


@derivatives(_sqrt_softplus_slope)
def _sqrt_softplus(x: Array) -> Array:
    far = x < _EXPONENTIAL
    e = exp_to_88(-jnp.abs(jnp.where(far, x / 2, x)))
    return jnp.where(far, e, jnp.sqrt(jnp.where(x > 0, x, 0) + log1p_0_to_1(e)))


@activation(
    claims=rising(
        0,
        INF,
        formula="√softplus(x)",
        textbook=lambda m, x: m.sqrt(m.log(1 + m.exp(x))),
        slopes=(0, 0),
        bounds=(2, 5, 13),
    ),
    on_complex=lambda x: jnp.sqrt(jax.nn.softplus(x)),
)
def sqrt_softplus(x: ArrayLike) -> Array:
    """√softplus(x), a score for routing among experts. It tends to e^(x / 2) at −inf.

    >>> print(f"{jaxact.sqrt_softplus(100.0):.1f} {jaxact.sqrt_softplus(-120.0):.3e}")
    10.0 8.757e-27
    """
    return _sqrt_softplus(x)


def _hypot(x: Array, b: Scalar) -> Array:
    """√(x² + b), and never 0, also where x² would overflow or underflow."""
    if is_moderate(b):
        return at_least(jnp.sqrt(jnp.square(clamp(x, 2.0**62)) + b), jnp.abs(x))
    info = jnp.finfo(x.dtype)
    edge = 2.0 ** (info.maxexp * 3 // 8)
    large = (jnp.abs(x) > edge) | (b > edge**2)
    small = (jnp.abs(x) < 1 / edge) & (b < edge**-2)
    # Powers of 2, which bring the larger of |x| and √b to where it can be squared.
    one = jnp.ones_like(x)
    scale = jnp.where(large, edge**-1.5, jnp.where(small, edge**1.5, one))
    undo = jnp.where(large, edge**1.5, jnp.where(small, edge**-1.5, one))
    root = jnp.sqrt(jnp.square(x * scale) + b * scale * scale) * undo
    return at_least(root, 4 * float(info.tiny))


def _excess(x: Array, b: Scalar) -> Array:
    """squareplus(x) - max(0, x), as a quotient: the difference would cancel."""
    return 0.25 * (b / (jnp.abs(x) / 2 + _hypot(x, b) / 2))


def _squareplus_curvature(x: Array, b: Array) -> Array:
    inverse = 1 / _hypot(x, b)
    return b / 2 * inverse * inverse * inverse


@derivatives(_squareplus_curvature, lambda x, b: -x / _hypot(x, b) ** 3 / 4)
def _squareplus_slope(x: Array, b: Array) -> Array:
    x = backend.barrier(x)  # Or XLA would store the value's root and quotient for this.
    excess = _excess(x, b)
    # Selecting between the two divisions keeps their divisors apart. A compiler would
    # multiply them, and that can overflow or underflow.
    tail = jnp.where(x > 0, -excess, excess) / _hypot(x, b)
    return jnp.where(x > 0, 1 + tail, tail)


@derivatives(_squareplus_slope, lambda x, b: 0.25 / _hypot(x, b))
def _squareplus(x: Array, b: Array) -> Array:
    return jnp.where(x > 0, x, 0) + _excess(x, b)


@activation(
    claims=rising(
        0,
        INF,
        formula="(x + √(x² + b)) / 2",
        textbook=lambda m, x, b: (x + m.sqrt(x**2 + b)) / 2,
        slopes=(0, 1),
        bounds=(4, 5, 8),
    ),
    on_complex=lambda x, b: (x + jnp.sqrt(x * x + b)) / 2,
)
def squareplus(x: ArrayLike, b: NonNegative = 4) -> Array:
    """(x + √(x² + b)) / 2, an algebraic softplus. It tends to b / (4 |x|) at −inf.

    Args:
        x: The input.
        b: The smoothness; at least 0, which gives `relu`.

    >>> print(jaxact.squareplus(jnp.array([-jnp.inf, 0.0, 1.5])))
    [0. 1. 2.]

    Barron (2021), arXiv:2112.11687.
    """
    return _squareplus(x, b)
