"""Softmax and its relatives."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.claims import Claims
from jaxact._core.derivatives import (
    select,
)
from jaxact._core.roles import (
    Axis,
    Mask,
)
from jaxact._core.shapes import resolve_axes
from jaxact._kernels.rows import Axes, center, masked, row_sum, share, shift


def _adds_in_a_tree(e: Array, axes: Axes) -> bool:
    """Whether XLA's own sum of a row is good to a few ULP.

    It is for contiguous float32 rows, in arrays from about 2^12 entries. Otherwise it
    may add one entry after another, which loses up to 30 ULP on a row of 128.
    """
    large = isinstance(e.size, int) and e.size >= 2**16  # A size may be symbolic.
    return large and e.dtype == jnp.float32 and axes == (e.ndim - 1,)


def _split_sum(e: Array, axes: Axes) -> tuple[Array, Array]:
    """Each row's sum in two parts: multiples of a step, added exactly, and the rest."""
    step = 1 if _adds_in_a_tree(e, axes) else 2**-12
    coarse = jnp.floor(e / step) * step
    return row_sum(coarse, axes), row_sum(e - coarse, axes)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def normalize(d: Array, axes: Axes) -> Array:
    """Softmax of shifted scores."""
    e = jnp.exp(d)
    if _adds_in_a_tree(e, axes):
        return share(e, row_sum(e, axes))
    return share(e, jnp.add(*_split_sum(e, axes)))


@normalize.defjvp
def _normalize_jvp(
    axes: Axes, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    y = normalize(*primals, axes)
    # Selecting stops a cotangent such as that of log(0), which 0 × inf would spread.
    return y, select(y != 0, y * center(*tangents, y, axes))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _log_normalize(d: Array, axes: Axes) -> Array:
    coarse, rest = _split_sum(jnp.exp(d), axes)
    # Removing the top entry's 1 exactly keeps its small result. abs is for empty rows.
    return d - jnp.log1p(jnp.abs(coarse - 1) + rest)


@_log_normalize.defjvp
def _log_normalize_jvp(
    axes: Axes, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    y = _log_normalize(*primals, axes)
    return y, select(y != -math.inf, center(*tangents, jnp.exp(y), axes))


def _softmax(name: str, x: ArrayLike, axis: Axis, where: ArrayLike | None) -> Array:
    axes = resolve_axes(name, axis, jnp.shape(x))
    return masked(normalize(shift(x, axes, where), axes), where, 0)


@activation(
    claims=Claims(
        formula="e^x / Σ e^x",
        textbook=lambda m, x: m.exp(x) / m.sum(m.exp(x)),
    ),
    keeps="residuals",
    on_complex=jax.nn.softmax,
)
def softmax(x: ArrayLike, axis: Axis = -1, where: Mask = None) -> Array:
    """Turn scores into probabilities: e^x / Σ e^x along `axis`.

    An entry that is masked or −inf gets probability 0 and gradient 0, and a row with no
    entry left is all zeros. Entries at +inf share the mass. Small gradients survive in
    a row whose top probability has rounded to 1.

    Args:
        x: The scores.
        axis: The axis or axes that sum to 1; None for all.
        where: A boolean mask of the entries to include, aligned to the trailing axes.

    >>> print(jaxact.softmax(jnp.zeros(3), where=jnp.array([True, False, True])))
    [0.5 0.  0.5]

    Bridle (1990), Neurocomputing, NATO ASI Series F 68.
    """
    return _softmax("softmax", x, axis, where)


@activation(
    claims=Claims(
        formula="softmax(−x)",
        textbook=lambda m, x: m.exp(-x) / m.sum(m.exp(-x)),
    ),
    keeps="residuals",
    on_complex=lambda x, axis, where: jax.nn.softmax(-x, axis, where),
)
def softmin(x: ArrayLike, axis: Axis = -1, where: Mask = None) -> Array:
    """softmax(−x): the smallest entry gets the most. Here +inf is what gets nothing.

    Args:
        x: The costs.
        axis: The axis or axes that sum to 1; None for all.
        where: A boolean mask of the entries to include, aligned to the trailing axes.

    >>> print(jaxact.softmin(jnp.array([1.0, 1.0, jnp.inf])))
    [0.5 0.5 0. ]
    """
    return _softmax("softmin", jnp.negative(x), axis, where)


@activation(
    claims=Claims(
        formula="x − log Σ e^x",
        textbook=lambda m, x: x - m.log(m.sum(m.exp(x))),
    ),
    keeps="residuals",
    on_complex=jax.nn.log_softmax,
)
def log_softmax(x: ArrayLike, axis: Axis = -1, where: Mask = None) -> Array:
    """The logarithm of `softmax`, x − log Σ e^x, accurate also where it is near 0.

    An entry that is masked or −inf gets −inf and gradient 0, as does all of a row with
    no entry left.

    Args:
        x: The scores.
        axis: The axis or axes to normalize over; None for all.
        where: A boolean mask of the entries to include, aligned to the trailing axes.

    >>> print(f"{jaxact.log_softmax(jnp.array([20.0, 0.0]))[0]:.5e}")
    -2.06115e-09
    """
    axes = resolve_axes("log_softmax", axis, jnp.shape(x))
    return masked(_log_normalize(shift(x, axes, where), axes), where, -math.inf)
