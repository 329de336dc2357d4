"""The exponential, and the linear units that use it below 0."""

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.claims import INF, Claims, rising
from jaxact._core.derivatives import derivatives
from jaxact._core.roles import Positive
from jaxact._kernels.arithmetic import (
    Scalar,
    at_least,
    at_most,
    exact_near_zero,
    is_moderate,
    lost_in_division,
    over,
    times,
)
from jaxact._kernels.exp import (
    UNDERFLOW,
    exp_remainder_minus_1_to_0,
    exp_to_88,
    expm1_nonpositive,
    exprel_slope_nonpositive,
    quick_exp_to_88,
    scaled_tail,
    whole_exp,
)

SELU_ALPHA = 1.6732632423543772848170429916717
SELU_SCALE = 1.0507009873554804934193349852946
SELU_FLOOR = -SELU_SCALE * SELU_ALPHA


@activation(
    claims=rising(
        0,
        INF,
        formula="e^x",
        textbook=lambda m, x: m.exp(x),
        slopes=(0, INF),
        bounds=(3, 1, 2),
    ),
    keeps="residuals",
    on_complex=jnp.exp,
)
def exponential(x: ArrayLike) -> Array:
    """e^x, for outputs that must be positive, such as a Poisson rate.

    >>> print(jaxact.exponential(jnp.array([-jnp.inf, 0.0])))
    [0. 1.]
    """
    return whole_exp(x)


def _elu_slope(x: Array, alpha: Scalar, scale: Scalar) -> Array:
    below = scaled_tail(quick_exp_to_88, at_most(x, 0), alpha, scale)
    return jnp.where(x > 0, scale, below)


@derivatives(
    _elu_slope,
    lambda x, alpha, scale: scale * expm1_nonpositive(at_most(x, 0)),
    lambda x, alpha, scale: _elu(x, alpha, 1.0),
)
def _elu(x: Array, alpha: Scalar, scale: Scalar) -> Array:
    m = expm1_nonpositive(at_most(x, 0))
    if is_moderate(alpha) and is_moderate(scale):  # Their product then rounds once.
        return jnp.where(x > 0, scale * x, scale * alpha * m)
    return scale * jnp.where(x > 0, x, alpha * m)


@activation(
    claims=rising(
        -1,
        INF,
        formula="x if x > 0, else alpha · (e^x − 1)",
        textbook=lambda m, x, alpha: m.where(x > 0, x, alpha * (m.exp(x) - 1)),
        slopes=(0, 1),
        joins={0: 1},
        bounds=(2, 1, 1),
    )
)
def elu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """The exponential linear unit: x where x > 0, else alpha · (e^x − 1).

    The slope at 0 is alpha, so there is a kink unless alpha is 1.

    Args:
        x: The input.
        alpha: Minus the limit at −inf; any finite number.

    >>> print(jaxact.elu(jnp.array([-jnp.inf, 0.0, 2.0])))
    [-1.  0.  2.]

    Clevert et al. (2016), arXiv:1511.07289.
    """
    return _elu(x, alpha, 1.0)


@activation(
    claims=rising(
        SELU_FLOOR,
        INF,
        range=(math.nextafter(SELU_FLOOR, -INF), INF),  # The product was rounded up.
        formula="scale · elu(x, alpha)",
        textbook=lambda m, x, alpha, scale: (
            scale * m.where(x > 0, x, alpha * (m.exp(x) - 1))
        ),
        slopes=(0, SELU_SCALE),
        kinks={0: -SELU_FLOOR},
        bounds=(3, 2, 3),
        zero_centered=True,
        self_normalizing=True,
    )
)
def selu(
    x: ArrayLike, *, alpha: ArrayLike = SELU_ALPHA, scale: Positive = SELU_SCALE
) -> Array:
    """The self-normalizing unit, scale · elu(x, alpha).

    The default constants map a standard normal to mean 0 and variance 1. The slope at
    the kink at 0 is scale · alpha, and the limit at −inf is minus that.

    Args:
        x: The input.
        alpha: Any finite number.
        scale: The slope above 0; positive.

    >>> print(jaxact.selu(jnp.array([-jnp.inf, 0.0, 1.0])))
    [-1.7580993  0.         1.050701 ]

    Klambauer et al. (2017), arXiv:1706.02515.
    """
    return _elu(x, alpha, scale)


def _celu_by_alpha(x: Array, alpha: Array) -> Array:
    u = at_least(over(at_most(x, 0), alpha), -UNDERFLOW)
    return -u * u * exprel_slope_nonpositive(u)


@derivatives(
    lambda x, alpha: quick_exp_to_88(over(at_most(x, 0), alpha)), _celu_by_alpha
)
def _celu(x: Array, alpha: Array) -> Array:
    u = over(at_most(x, 0), alpha)
    linear = (x > 0) | lost_in_division(u, alpha)
    return jnp.where(linear, x, alpha * expm1_nonpositive(u))


@activation(
    claims=rising(
        -1,
        INF,
        formula="x if x > 0, else alpha · (e^(x / alpha) − 1)",
        textbook=lambda m, x, alpha: m.where(x > 0, x, alpha * (m.exp(x / alpha) - 1)),
        slopes=(0, 1),
        joins={0: 1},
        bounds=(2, 1, 1),
    )
)
def celu(x: ArrayLike, alpha: Positive = 1.0) -> Array:
    """x where x > 0, else alpha · (e^(x / alpha) − 1). The slope at 0 is always 1.

    Args:
        x: The input.
        alpha: Minus the limit at −inf; positive.

    >>> print(jaxact.celu(jnp.array([-jnp.inf, 0.0, 2.0]), 0.5))
    [-0.5  0.   2. ]

    Barron (2017), arXiv:1704.07483.
    """
    return _celu(x, alpha)


def _xielu_near_zero(y: Array, x: Array, name: str, *parameters: Scalar) -> Array:
    """The series hold for the defaults. Other parameters have their bound in units."""
    are_defaults = all(isinstance(value, float) for value in parameters)
    return exact_near_zero(y, x, name) if are_defaults else y


def _xielu_slope(x: Array, alpha_p: Array, alpha_n: Array, beta: Array) -> Array:
    below = alpha_n * expm1_nonpositive(at_most(x, 0))
    half = times(x, alpha_p)
    slope = jnp.where(x > 0, half + (half + beta), below + beta)
    return _xielu_near_zero(slope, x, "xielu's slope", alpha_n, beta)


def _xielu_below(x: Array, alpha_n: Scalar, beta: Scalar) -> Array:
    x = at_most(x, 0)
    near = at_least(x, -1)
    # e^x - 1 - x cancels near 0. Far away, the two linear terms would give inf - inf.
    series = near * (beta + alpha_n * near * exp_remainder_minus_1_to_0(near))
    far = (alpha_n * exp_to_88(x) - beta) + times(x + 1, beta - alpha_n)
    return jnp.where(x < -1, far, series)


@derivatives(
    _xielu_slope,
    lambda x, *_: jnp.square(jnp.where(x > 0, x, 0)),
    lambda x, *_: _xielu_below(x, 1.0, 0.0),
    lambda x, *_: x,
)
def _xielu(x: Array, alpha_p: Array, alpha_n: Array, beta: Array) -> Array:
    above = times(x, times(x, alpha_p) + beta)
    y = jnp.where(x > 0, above, _xielu_below(x, alpha_n, beta))
    return _xielu_near_zero(y, x, "xielu", alpha_n, beta)


@activation(
    claims=Claims(
        formula="beta · x + (alpha_p · x² if x > 0, else alpha_n · (e^x − 1 − x))",
        textbook=lambda m, x, alpha_p, alpha_n, beta: (
            beta * x + m.where(x > 0, alpha_p * x**2, alpha_n * (m.exp(x) - 1 - x))
        ),
        range=(-0.5 - 0.3 * math.log(0.375), INF),
        limits=(INF, INF),
        slopes=(0.5 - 0.8, INF),
        monotonic=False,
        joins={0: 0.5},
        bounds=(5, 5, 3),
        value_in_units=True,
        zero_centered=False,
        self_normalizing=False,
    )
)
def xielu(
    x: ArrayLike,
    alpha_p: ArrayLike = 0.8,
    alpha_n: ArrayLike = 0.8,
    beta: ArrayLike = 0.5,
) -> Array:
    """alpha_p · x² + beta · x where x > 0, else alpha_n · (e^x − 1 − x) + beta · x.

    The slope is beta at 0, and tends to beta − alpha_n at −inf.

    Args:
        x: The input.
        alpha_p: The curvature above 0; finite. This is the effective value, not the
            raw one that a checkpoint stores.
        alpha_n: The same below 0.
        beta: The slope at 0; finite.

    >>> print(jaxact.xielu(jnp.array([0.0, 5.0])))
    [ 0.  22.5]

    Huang and Schlag (2025), arXiv:2411.13010.
    """
    return _xielu(x, alpha_p, alpha_n, beta)
