"""Activations of the form x · gate(x), where the gate rises smoothly from 0 to 1."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.claims import INF, Claims
from jaxact._core.derivatives import derivatives
from jaxact._kernels import logistic, normal
from jaxact._kernels.arithmetic import (
    Scalar,
    at_least,
    at_most,
    clamp,
    clamp_anew,
    exact_near_zero,
    is_moderate,
    polynomial,
    times,
)
from jaxact._kernels.exp import (
    UNDERFLOW,
    exp_to_88,
    quick_exp,
    quick_exp_to_88,
    scaled_tail,
)


def _dipping(minimum: float, **others: Any) -> Claims:
    """The claims of a function that dips from 0 to `minimum`, and then nears x."""
    return Claims(
        range=(minimum, INF),
        limits=(0, INF),
        slopes=(0, 1),
        monotonic=False,
        zero_centered=False,
        self_normalizing=False,
        **others,
    )


def _logistic_slope(u: Array, w: Array) -> Array:
    """The slope of x · sigmoid(u), given w = x · du/dx, with a single division."""
    e = quick_exp_to_88(-jnp.abs(u))
    # On the left, 1 + w is exact where the slope crosses zero.
    return jnp.where(u < 0, e * ((1 + w) + e), 1 + e * (1 + w)) / (1 + e * (2 + e))


def _logistic_curvature(u: Array, p: Array | float, q: Array) -> Array:
    """bell(u) · (p - q · tanh(|u| / 2)), with the near cancellation left to p - q."""
    s = logistic.sigmoid(-jnp.abs(u))
    return s * (1 - s) * ((p - q) + 2 * q * s)


def _silu_curvature(u: Array) -> Array:
    u = clamp(u, UNDERFLOW)
    return _logistic_curvature(u, 2, jnp.abs(u))


@derivatives(_silu_curvature)
def _silu_slope(u: Array) -> Array:
    u = clamp_anew(u, UNDERFLOW)
    return exact_near_zero(_logistic_slope(u, u), u, "silu's slope")


def _silu_by_beta(x: Array, beta: Scalar) -> Array:
    return scaled_tail(logistic.bell, -jnp.abs(times(x, beta)), x, x)


silu_derivatives = derivatives(
    lambda x, beta: _silu_slope(times(x, beta)), _silu_by_beta
)


@silu_derivatives
def silu_kernel(x: Array, beta: Scalar) -> Array:
    u = times(x, beta)
    if is_moderate(beta):
        return logistic.gate(jnp.where(u < -UNDERFLOW, 0, x), u)
    return scaled_tail(logistic.sigmoid, u, x)


_SILU_MINIMUM = -0.2784645427610738


@activation(
    claims=_dipping(
        _SILU_MINIMUM,
        formula="x · sigmoid(beta · x)",
        textbook=lambda m, x, beta: x / (1 + m.exp(-beta * x)),
        bounds=(3, 4, 5),
    ),
    on_complex=lambda x, beta: x * jax.nn.sigmoid(beta * x),
)
def silu(x: ArrayLike, beta: ArrayLike = 1.0) -> Array:
    """x · sigmoid(beta · x), also called `swish`.

    It dips to −0.278 at x = −1.278, and tends to 0 at −inf.

    Args:
        x: The input.
        beta: The sharpness; any finite number. 0 gives x / 2.

    >>> print(jaxact.silu(jnp.array([0.0, 20.0, jnp.inf])))
    [ 0. 20. inf]

    Elfwing et al. (2018), arXiv:1702.03118; Ramachandran et al. (2017),
    arXiv:1710.05941.
    """
    return silu_kernel(x, beta)


@activation(
    claims=_dipping(
        _SILU_MINIMUM / 1.702,
        formula="x · sigmoid(1.702 x)",
        textbook=lambda m, x: x / (1 + m.exp(-1.702 * x)),
        bounds=(3, 4, 6),
        value_in_units=True,
    ),
    on_complex=lambda x: x * jax.nn.sigmoid(1.702 * x),
)
def quick_gelu(x: ArrayLike) -> Array:
    """x · sigmoid(1.702 x), the rough form of `gelu` that CLIP uses.

    >>> print(f"{jaxact.quick_gelu(1.0):.5f}")
    0.84580

    Hendrycks and Gimpel (2016), arXiv:1606.08415.
    """
    return silu_kernel(x, 1.702)


# With e = e^x and d = (1 + e)² + 1, the gate of mish is 1 - 2 / d. Its derivatives are
# polynomials in e over powers of d, grouped so that little cancels.
_MISH_LINEAR = 22  # From here on the gate and the slope round to 1.


def _mish_curvature(x: Array) -> Array:
    x = clamp(x, UNDERFLOW)
    e = exp_to_88(-jnp.abs(x))
    terms = (4 + 2 * x, 8 + 2 * x, 6 - 3 * x, 2 - 2 * x)
    left = e * polynomial(terms, e) / polynomial((2, 2, 1), e) ** 3
    right = e * e * polynomial(terms[::-1], e) / polynomial((1, 2, 2), e) ** 3
    return 4 * jnp.where(x < 0, left, right)


@derivatives(_mish_curvature)
def _mish_slope(x: Array) -> Array:
    x = at_most(at_least(x, -UNDERFLOW), _MISH_LINEAR)
    e = quick_exp_to_88(x)
    above = e * polynomial((4 * (x + 1), 4 * x + 6, 4, 1), e)
    below = polynomial((4, 8, 8, 4, 1), e)  # d², without doubling the error of d
    slope = exact_near_zero(above / below, x, "mish's slope")
    return jnp.where(x == _MISH_LINEAR, 1, slope)


@derivatives(_mish_slope)
def _mish(x: Array) -> Array:
    near = at_most(at_least(x, -UNDERFLOW), _MISH_LINEAR)
    e = exp_to_88(near)
    n = e * (e + 2)
    # A compiler may multiply before it divides, and x · n can overflow.
    return jnp.where(x > near, x, near * (n / (n + 2)))


@activation(
    claims=_dipping(
        -0.30884341301725043,
        formula="x · tanh(softplus(x))",
        textbook=lambda m, x: x * m.tanh(m.log(1 + m.exp(x))),
        bounds=(5, 6, 8),
    ),
    on_complex=jax.nn.mish,
)
def mish(x: ArrayLike) -> Array:
    """x · tanh(softplus(x)). It dips to −0.309 at x = −1.192, and tends to 0 at −inf.

    >>> print(f"{jaxact.mish(1.0):.5f}")
    0.86510

    Misra (2019), arXiv:1908.08681.
    """
    return _mish(x)


# The tanh form is x · sigmoid(u), with u = A x + B x³, A = √(8/π) and B = 0.044715 A.
_A_MINUS_2 = -0.40423087839426928824
_A = 2 + _A_MINUS_2
_B = 0.071354816272600248776


def _cubic(x: Array, k: int = 1) -> Array:
    """A x + k B x³. Most of it is the exact 2x, so it is rounded nearly once."""
    return 2 * x + x * (_A_MINUS_2 + k * _B * (x * x))


def _tanh_gelu_curvature(x: Array) -> Array:
    x = clamp(x, normal.REACH)
    du = _A + 3 * _B * (x * x)
    p = 2 * _A + 12 * _B * (x * x)
    return _logistic_curvature(_cubic(x), p, jnp.abs(x) * du * du)


@derivatives(_tanh_gelu_curvature)
def _tanh_gelu_slope(x: Array) -> Array:
    x = clamp(x, normal.REACH)
    slope = _logistic_slope(_cubic(x), _cubic(x, 3))
    return exact_near_zero(slope, x, "tanh gelu's slope")


@derivatives(_tanh_gelu_slope)
def _tanh_gelu(x: Array) -> Array:
    x = at_least(x, -normal.REACH)
    return logistic.gate(x, x * (_A + _B * (x * x)), quick_exp)


def _exact_gelu_curvature(x: Array) -> Array:
    x = clamp(x, normal.REACH)
    return normal.PEAK * quick_exp_to_88(-0.5 * x * x) * (2 - x * x)


@derivatives(_exact_gelu_curvature)
def _exact_gelu_slope(x: Array) -> Array:
    a = jnp.abs(clamp_anew(x, normal.REACH))
    left = quick_exp_to_88(-0.5 * a * a) * (
        0.5 / normal.inverse_tail_0_to_reach(a) - normal.PEAK * a
    )
    return exact_near_zero(jnp.where(x < 0, left, 1 - left), x, "exact gelu's slope")


@derivatives(_exact_gelu_slope)
def _exact_gelu(x: Array) -> Array:
    a = at_most(jnp.abs(x), normal.REACH)
    half = -0.5 * a
    left = quick_exp_to_88(half * a) * (half / normal.inverse_tail_0_to_reach(a))
    return jnp.where(x > 0, x, 0) + left


def gelu_kernel(x: ArrayLike, approximate: bool) -> Array:
    return _tanh_gelu(x) if approximate else _exact_gelu(x)


def complex_gelu(x: Array, approximate: bool) -> Array:
    if not approximate:
        raise TypeError(
            "The exact gelu takes no complex input, because JAX has no complex error "
            "function. Pass a real array, or approximate=True for the tanh form."
        )
    return x * jax.nn.sigmoid(_cubic(x))


def textbook_gelu(m: Any, x: Any, approximate: bool) -> Any:
    if approximate:
        return x * (1 + m.tanh(m.sqrt(2 / m.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + m.erf(x / m.sqrt(2))) / 2


_GELU_MINIMUM = -0.1699712074799037  # rounded down, so that it is a true bound


@activation(
    claims=[
        _dipping(
            -0.17004075057125406,
            formula="x · (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2",
            textbook=textbook_gelu,
            bounds=(4, 6, 14),
            value_in_units=True,
        ),
        _dipping(
            _GELU_MINIMUM,
            params={"approximate": False},
            formula="x · Φ(x)",
            textbook=textbook_gelu,
            bounds=(5, 6, 6),
            value_in_units=True,
        ),
    ],
    on_complex=complex_gelu,
)
def gelu(x: ArrayLike, approximate: bool = True) -> Array:
    """The Gaussian error linear unit x · Φ(x), or by default its tanh form.

    Both dip to −0.170 at x = −0.752, and keep their relative accuracy down the left
    tail.

    Args:
        x: The input.
        approximate: True for x · (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2, the default
            of JAX. False for the exact form, the default of torch and Keras.

    >>> print(f"{jaxact.gelu(-6.0):.4e} {jaxact.gelu(-6.0, approximate=False):.4e}")
    -8.4396e-11 -5.9195e-09

    Hendrycks and Gimpel (2016), arXiv:1606.08415.
    """
    return gelu_kernel(x, approximate)


@activation(
    claims=Claims(
        formula="min(x · Φ(x), 10)",
        textbook=lambda m, x: m.where((y := textbook_gelu(m, x, False)) > 10, 10.0, y),
        range=(_GELU_MINIMUM, 10),
        limits=(0, 10),
        slopes=(0, 0),
        monotonic=False,
        kinks={10: 1},
        bounds=(5, 6, 6),
        value_in_units=True,
        zero_centered=False,
        self_normalizing=False,
    )
)
def clipped_gelu(x: ArrayLike) -> Array:
    """The exact `gelu`, clipped at 10 to ease quantization. The slope at 10 is 1.

    >>> print(jaxact.clipped_gelu(jnp.array([0.0, 8.0, 12.0])))
    [ 0.  8. 10.]

    Wu et al. (2020), arXiv:2004.09602.
    """
    return jnp.where(jnp.greater(x, 10), 10, _exact_gelu(x))
