"""Gated linear units: an activation of one array, times another."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxact._activations.rectifiers import rectify
from jaxact._activations.self_gated import (
    complex_gelu,
    gelu_kernel,
    silu_kernel,
    textbook_gelu,
)
from jaxact._core.activation import activation
from jaxact._core.claims import Claims
from jaxact._core.roles import Axis, Input
from jaxact._kernels import logistic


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
    return logistic.sigmoid(gate) * up


@activation(
    claims=Claims(
        formula="silu(gate) · up",
        textbook=lambda m, gate, up: gate / (1 + m.exp(-gate)) * up,
    ),
    on_complex=lambda gate, up: jax.nn.silu(gate) * up,
)
def swiglu(gate: ArrayLike, up: Input) -> Array:
    """silu(gate) · up, rounded once.

    Args:
        gate: The array that the activation applies to.
        up: The array that it scales. The two broadcast together.

    >>> print(jaxact.swiglu(jnp.array([0.0, 20.0]), jnp.array([3.0, 0.5])))
    [ 0. 10.]

    Shazeer (2020), arXiv:2002.05202.
    """
    return silu_kernel(gate, 1.0) * up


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
