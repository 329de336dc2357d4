"""Gated linear units: an activation of one array, times another."""

import math
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxact._activations.rectifiers import rectify
from jaxact._activations.self_gated import (
    complex_gelu,
    gelu_kernel,
    silu_derivatives,
    silu_kernel,
    textbook_gelu,
)
from jaxact._core.activation import activation
from jaxact._core.claims import Claims
from jaxact._core.derivatives import derivatives
from jaxact._core.roles import Axis, Domain, Input
from jaxact._kernels import logistic
from jaxact._kernels.arithmetic import times
from jaxact._kernels.exp import UNDERFLOW, exp_to_88

_Limit = Annotated[ArrayLike, Domain("positive", lambda v: v > 0)]


def _damped(up: Array, root: Array, applies: Array | bool) -> Array:
    """up · root² where that applies, else up, also where root² alone would underflow.

    The selections keep the two factors apart. An infinite `up` stays so.
    """
    applies &= jnp.abs(up) < math.inf
    return jnp.where(applies, up * root, up) * jnp.where(applies, root, 1)


@derivatives(
    lambda gate, up: -_sigmoid_gated_slope(gate, up) * logistic.tanh(gate / 2),
    lambda gate, up: logistic.bell(gate),
)
def _sigmoid_gated_slope(gate: Array, up: Array) -> Array:
    root = exp_to_88(-0.5 * jnp.abs(gate))
    e = root * root
    return _damped(up, root, True) / (1 + e * (2 + e))


@derivatives(_sigmoid_gated_slope, lambda gate, up: logistic.sigmoid(gate))
def _sigmoid_gated(gate: Array, up: Array) -> Array:
    """sigmoid(gate) · up. A large `up` can make up for a sigmoid that underflows."""
    root = exp_to_88(-0.5 * jnp.abs(gate))
    return _damped(up, root, gate < 0) / (1 + root * root)


@activation(
    claims=Claims(formula="a · sigmoid(b), for the halves a and b of x"),
    on_complex=jax.nn.glu,
)
def glu(x: ArrayLike, axis: Axis = -1) -> Array:
    """The first half of `x` along `axis`, times the sigmoid of the second half.

    Args:
        x: The input, of even length along `axis`.
        axis: The axis to halve.

    >>> print(jaxact.glu(jnp.array([3.0, 4.0, 0.0, 100.0])))
    [1.5 4. ]

    Dauphin et al. (2017), arXiv:1612.08083.
    """
    x = jnp.asarray(x)
    if not isinstance(axis, int | np.integer) or not -x.ndim <= axis < x.ndim:
        raise ValueError(f"glu: axis={axis} must be one axis of shape {x.shape}.")
    if x.shape[axis] % 2:
        raise ValueError(
            f"glu: cannot halve axis {axis} of shape {x.shape}. Project to twice the "
            "output's width first."
        )
    up, gate = jnp.split(x, 2, axis)
    return _sigmoid_gated(gate, up)


@activation(
    claims=Claims(
        formula="sigmoid(gate) · up",
        textbook=lambda m, gate, up: up / (1 + m.exp(-gate)),
    ),
    on_complex=lambda gate, up: jax.nn.sigmoid(gate) * up,
)
def sigmoid_glu(gate: ArrayLike, up: Input) -> Array:
    """sigmoid(gate) · up, rounded once: `glu` on two arrays.

    Args:
        gate: The array that the activation applies to.
        up: The array that it scales. The two broadcast together.

    >>> print(jaxact.sigmoid_glu(jnp.array([0.0, 100.0]), jnp.array([3.0, 4.0])))
    [1.5 4. ]

    Dauphin et al. (2017), arXiv:1612.08083.
    """
    return _sigmoid_gated(gate, up)


@silu_derivatives
def _any_silu(x: Array, beta: Array) -> Array:
    """`silu_kernel`, in fewer steps for a beta that is not known to be moderate."""
    u = times(x, beta)
    # Past this the product is 0 for any finite x, and so is its limit.
    return _sigmoid_gated(u, jnp.where(u < -2 * UNDERFLOW, 0, x))


def _capped(x: Array, limit: Array) -> Array:
    """min(x, limit). At a finite limit the slope is 0, as in torch's `clamp`."""
    return jnp.where((x >= limit) & (limit < math.inf), limit, x)


def _textbook_swiglu(
    m: Any, gate: Any, up: Any, beta: Any, limit: Any, offset: Any
) -> Any:
    if limit is not None:
        gate = m.where(gate > limit, limit, gate)
        up = m.where(up > limit, limit, m.where(up < -limit, -limit, up))
    return gate / (1 + m.exp(-beta * gate)) * (up + offset)


def _complex_swiglu(
    gate: Array, up: Array, beta: Array, limit: Array | None, offset: Array
) -> Array:
    if limit is not None:
        raise TypeError(
            "swiglu: complex numbers have no order, so `limit` cannot clip them. Pass "
            "a real array, or limit=None."
        )
    return gate * jax.nn.sigmoid(beta * gate) * (up + offset)


@activation(
    claims=Claims(
        formula="silu(min(gate, limit), beta) · (clip(up, ±limit) + offset)",
        textbook=_textbook_swiglu,
    ),
    on_complex=_complex_swiglu,
)
def swiglu(
    gate: ArrayLike,
    up: Input,
    *,
    beta: ArrayLike = 1.0,
    limit: _Limit | None = None,
    offset: ArrayLike = 0.0,
) -> Array:
    """silu(gate) · up, rounded once, and the clipped forms of it that some models use.

    In full it is g · sigmoid(beta · g) · (u + offset), where g = min(gate, limit) and u
    is `up` clipped to ±limit. The slope in an entry exactly at the limit is 0. gpt-oss
    has beta=1.702, limit=7 and offset=1, and DeepSeek-V4 has limit=10.

    Args:
        gate: The array that the activation applies to.
        up: The array that it scales. The two broadcast together.
        beta: The sharpness of `silu`; any finite number.
        limit: Where to clip; positive. None and inf clip nothing.
        offset: What to add to `up` after clipping it; any finite number.

    >>> print(jaxact.swiglu(jnp.array([0.0, 20.0]), jnp.array([3.0, 0.5])))
    [ 0. 10.]

    Shazeer (2020), arXiv:2002.05202.
    """
    gate, up = jnp.asarray(gate), jnp.asarray(up)
    if limit is not None:
        limit = jnp.asarray(limit)
        gate, up = _capped(gate, limit), -_capped(-_capped(up, limit), limit)
    if isinstance(offset, Array):  # The default adds nothing, and would lose a -0.0.
        up = up + offset
    return (_any_silu if isinstance(beta, Array) else silu_kernel)(gate, beta) * up


@activation(
    claims=Claims(
        formula="gelu(gate, approximate) · up",
        textbook=lambda m, gate, up, approximate: (
            textbook_gelu(m, gate, approximate) * up
        ),
    ),
    on_complex=lambda gate, up, approximate: complex_gelu(gate, approximate) * up,
)
def geglu(gate: ArrayLike, up: Input, approximate: bool = True) -> Array:
    """gelu(gate, approximate) · up, rounded once.

    Args:
        gate: The array that the activation applies to.
        up: The array that it scales. The two broadcast together.
        approximate: True for the tanh form of `gelu`, False for the exact one.

    >>> print(jaxact.geglu(jnp.array([0.0, 20.0]), jnp.array([3.0, 0.5])))
    [ 0. 10.]

    Shazeer (2020), arXiv:2002.05202.
    """
    return gelu_kernel(gate, approximate) * up


@activation(
    claims=Claims(
        formula="relu(gate) · up",
        textbook=lambda m, gate, up: m.where(gate > 0, gate, 0.0) * up,
    )
)
def reglu(gate: ArrayLike, up: Input) -> Array:
    """relu(gate) · up, rounded once. The slope in `gate` at 0 is 0.

    Args:
        gate: The array that the activation applies to.
        up: The array that it scales. The two broadcast together.

    >>> print(jaxact.reglu(jnp.array([-1.0, 2.0]), jnp.array([3.0, 0.5])))
    [0. 1.]

    Shazeer (2020), arXiv:2002.05202.
    """
    return rectify(gate) * up
