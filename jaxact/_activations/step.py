"""The two ends of the scale: no non-linearity, and no gradient."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.claims import INF, rising
from jaxact._core.derivatives import derivatives, straight_through
from jaxact._core.roles import Function, IntegerInput, Number


@activation(
    claims=rising(
        -INF,
        INF,
        formula="x",
        textbook=lambda m, x: x,
        slopes=(1, 1),
        symmetry="odd",
        bounds=(0, 0, 0),
        zero_centered=True,
    ),
    keeps="mask",
    on_complex=lambda x: x,
)
def identity(x: IntegerInput) -> Array:
    """Return `x` as a JAX array. Integers stay integers.

    >>> print(jaxact.identity(jnp.array([-1.0, 2.0])))
    [-1.  2.]
    """
    return jnp.asarray(x)


@derivatives(None, None)
def _step(x: Array, threshold: Array) -> Array:
    # Only NaN fails both comparisons.
    return jnp.where(x >= threshold, 1, jnp.where(x < threshold, 0, x))


@activation(
    claims=rising(
        0,
        1,
        formula="1 if x ≥ threshold, else 0",
        textbook=lambda m, x, threshold: m.where(x >= threshold, 1.0, 0.0),
        slopes=(0, 0),
        jumps={0: 0},
        bounds=(0, 0, 0),
    ),
    keeps="mask",
)
def step(x: ArrayLike, threshold: Number = 0.0, *, surrogate: Function = None) -> Array:
    """The Heaviside step: 1 where x ≥ threshold, else 0.

    The slope is 0 everywhere, the threshold included, unless a surrogate supplies one.

    Args:
        x: The input. NaN stays NaN.
        threshold: Where the value jumps; any number, infinities included.
        surrogate: An elementwise function g, or its name. The value stays exact and
            the slope becomes g'(x - threshold): `identity` gives the straight-through
            estimator, and `sigmoid` a smooth one. It may close over traced values,
            which receive g's gradient.

    >>> print(jaxact.step(jnp.array([-1.0, 0.0, 2.0])))
    [0. 1. 1.]
    >>> print(jax.grad(lambda x: jaxact.step(x, surrogate=jaxact.sigmoid))(0.0))
    0.25

    Bengio et al. (2013), arXiv:1308.3432; Neftci et al. (2019), arXiv:1901.09948.
    """
    y = _step(x, threshold)
    if surrogate is None:
        return y
    smooth = surrogate(jnp.subtract(x, threshold))
    if jnp.shape(smooth) != y.shape:
        raise ValueError(
            f"step: `surrogate` must be elementwise, but it turned shape {y.shape} "
            f"into {jnp.shape(smooth)}."
        )
    return straight_through(y, smooth)
