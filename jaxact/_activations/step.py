"""The two ends of the scale: no non-linearity, and no gradient."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.derivatives import derivatives, flat, straight_through
from jaxact._core.inputs import NUMBER
from jaxact._core.registry import INF, Claims, register
from jaxact._core.wiring import activation


@register(
    "x",
    lambda m, x: x,
    Claims(range=(-INF, INF), slopes=(1, 1), symmetry="odd", bounds=(0, 0, 0)),
)
@activation(exact=True, integers=True)
def identity(x: ArrayLike) -> Array:
    """Return `x` as a JAX array. Integers stay integers.

    >>> print(jaxact.identity(jnp.array([-1.0, 2.0])))
    [-1.  2.]
    """
    # XLA removes this selection. Under vmap, one in each activation moves the mapped
    # axes to the front, which is how `diagnose` tells them from the units.
    return jnp.where(True, x, 0)


@derivatives(flat, flat)
def _step(x: Array, threshold: Array) -> Array:
    # Only NaN fails both comparisons.
    return jnp.where(x >= threshold, 1, jnp.where(x < threshold, 0, x))


@register(
    "1 if x ≥ threshold, else 0",
    lambda m, x, threshold: m.where(x >= threshold, 1.0, 0.0),
    Claims(range=(0, 1), slopes=(0, 0), jumps={0: 0}, bounds=(0, 0, 0)),
)
@activation(exact=True, threshold=NUMBER)
def step(
    x: ArrayLike,
    threshold: ArrayLike = 0.0,
    *,
    surrogate: Callable[[Array], Array] | None = None,
) -> Array:
    """The Heaviside step: 1 where x ≥ threshold, else 0.

    The slope is 0 everywhere, the threshold included, unless a surrogate supplies one.

    Args:
        x: The input. NaN stays NaN.
        threshold: Where the value jumps; any number, infinities included.
        surrogate: A differentiable elementwise function g. The value stays exact and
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
