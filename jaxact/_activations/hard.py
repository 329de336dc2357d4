"""Piecewise-polynomial stand-ins for the smooth activations."""

import dataclasses
from typing import Annotated

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.claims import INF, Claims, rising
from jaxact._core.derivatives import derivatives
from jaxact._core.roles import NUMBER, Number
from jaxact._kernels.arithmetic import at_least, at_most, clamp

_Ceiling = Annotated[ArrayLike, dataclasses.replace(NUMBER, not_below="min_val")]


@derivatives(
    lambda x, low, high: (x >= low) & (x <= high),
    lambda x, low, high: x < low,
    lambda x, low, high: x > high,
)
def _hard_tanh(x: Array, low: Array, high: Array) -> Array:
    return jnp.where(x > high, high, at_least(x, low))


@activation(
    claims=rising(
        -1,
        1,
        formula="x, clipped to [min_val, max_val]",
        textbook=lambda m, x, min_val, max_val: m.where(
            x < min_val, min_val, m.where(x > max_val, max_val, x)
        ),
        slopes=(0, 0),
        symmetry="odd",
        kinks={-1: 1, 1: 1},
        bounds=(0, 0, 0),
        zero_centered=True,
    ),
    keeps="mask",
)
def hard_tanh(x: ArrayLike, min_val: Number = -1.0, max_val: _Ceiling = 1.0) -> Array:
    """x, clipped to [min_val, max_val]. The slope at both bounds is 1.

    Args:
        x: The input.
        min_val: The lower bound, which may be −inf.
        max_val: The upper bound, which may be +inf; not below `min_val`.

    >>> print(jaxact.hard_tanh(jnp.array([-2.0, 0.5, 2.0])))
    [-1.   0.5  1. ]
    """
    return _hard_tanh(x, min_val, max_val)


@derivatives(lambda x: jnp.abs(x) < 3)
def _ramp(x: Array) -> Array:
    return at_most(at_least(x + 3, 0), 6)


@activation(
    claims=rising(
        0,
        1,
        formula="(x + 3) / 6, clipped to [0, 1]",
        textbook=lambda m, x: m.where(x <= -3, 0.0, m.where(x >= 3, 1.0, (x + 3) / 6)),
        slopes=(0, 0),
        kinks={-3: 0, 3: 0},
        bounds=(2, 1, 0),
    ),
    keeps="residuals",
)
def hard_sigmoid(x: ArrayLike) -> Array:
    """(x + 3) / 6, clipped to [0, 1]. The slope at ±3 is 0.

    >>> print(jaxact.hard_sigmoid(jnp.array([-4.0, 0.0, 4.0])))
    [0.  0.5 1. ]

    Howard et al. (2019), arXiv:1905.02244.
    """
    return _ramp(x) / 6


@derivatives(lambda x: jnp.where(x <= -3, 0, jnp.where(x >= 3, 1, (x + 1.5) / 3)))
def _hard_silu(x: Array) -> Array:
    inner = clamp(x, 3)
    return jnp.where(x >= 3, x, inner * (inner + 3) / 6)


@activation(
    claims=Claims(
        formula="x · hard_sigmoid(x)",
        textbook=lambda m, x: m.where(
            x <= -3, 0.0, m.where(x >= 3, x, x * (x + 3) / 6)
        ),
        range=(-0.375, INF),
        limits=(0, INF),
        slopes=(0, 1),
        monotonic=False,
        kinks={-3: 0, 3: 1},
        bounds=(3, 2, 1),
        zero_centered=False,
        self_normalizing=False,
    )
)
def hard_silu(x: ArrayLike) -> Array:
    """x · hard_sigmoid(x), also called `hard_swish`. The slope is 0 at −3 and 1 at 3.

    >>> print(jaxact.hard_silu(jnp.array([-1.5, 0.0, 4.0])))
    [-0.375  0.     4.   ]

    Howard et al. (2019), arXiv:1905.02244.
    """
    return _hard_silu(x)


def _sparse_sigmoid_slope(x: Array) -> Array:
    size = jnp.abs(x)
    return jnp.where(size < 1, 0.5, jnp.where(size == 1, 0.25, jnp.zeros_like(x)))


@derivatives(_sparse_sigmoid_slope)
def _sparse_sigmoid(x: Array) -> Array:
    return (clamp(x, 1) + 1) / 2


@activation(
    claims=rising(
        0,
        1,
        formula="(x + 1) / 2, clipped to [0, 1]",
        textbook=lambda m, x: m.where(x <= -1, 0.0, m.where(x >= 1, 1.0, (x + 1) / 2)),
        slopes=(0, 0),
        kinks={-1: 0.25, 1: 0.25},
        bounds=(1, 0, 0),
    )
)
def sparse_sigmoid(x: ArrayLike) -> Array:
    """(x + 1) / 2, clipped to [0, 1]: the slope of `sparse_plus`.

    Its own slope at ±1 is 0.25.

    >>> print(jaxact.sparse_sigmoid(jnp.array([-2.0, 0.0, 2.0])))
    [0.  0.5 1. ]

    Blondel et al. (2020), arXiv:1901.02324.
    """
    return _sparse_sigmoid(x)


@derivatives(_sparse_sigmoid)
def _sparse_plus(x: Array) -> Array:
    return jnp.where(x >= 1, x, jnp.square(_sparse_sigmoid(x)))


@activation(
    claims=rising(
        0,
        INF,
        formula="0 up to −1, (x + 1)² / 4 up to 1, then x",
        textbook=lambda m, x: m.where(
            x <= -1, 0.0, m.where(x >= 1, x, (x + 1) ** 2 / 4)
        ),
        slopes=(0, 1),
        joins={-1: 0, 1: 1},
        bounds=(3, 1, 0),
    )
)
def sparse_plus(x: ArrayLike) -> Array:
    """0 up to −1, (x + 1)² / 4 up to 1, then x: a softplus that reaches exactly 0.

    >>> print(jaxact.sparse_plus(jnp.array([-2.0, 0.0, 2.0])))
    [0.   0.25 2.  ]

    Blondel et al. (2020), arXiv:1901.02324.
    """
    return _sparse_plus(x)
