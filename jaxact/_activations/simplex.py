"""Softmax and its relatives."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core.inputs import Axis, resolve_axes
from jaxact._core.registry import register
from jaxact._core.rows import Axes, center, masked, reciprocal, row_sum, shift
from jaxact._core.wiring import activation

_GRID = 2.0**12


def _split_sum(e: Array, axes: Axes) -> tuple[Array, Array]:
    """The sum of each row in two parts: multiples of 1 / _GRID, and what is left.

    The first part adds up exactly. So small terms are not lost beside the largest, in
    whatever order the backend adds them.
    """
    scaled = e * _GRID
    whole = jnp.floor(scaled)
    return row_sum(whole, axes) / _GRID, row_sum(scaled - whole, axes) / _GRID


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def normalize(d: Array, axes: Axes) -> Array:
    """Softmax of shifted scores."""
    e = jnp.exp(d)
    whole, rest = _split_sum(e, axes)
    return e * reciprocal(whole + rest)


@normalize.defjvp
def _normalize_jvp(
    axes: Axes, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    y = normalize(*primals, axes)
    # Selecting stops a cotangent such as that of log(0), which 0 × inf would spread.
    return y, jnp.where(y == 0, 0, y * center(*tangents, y, axes))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _log_normalize(d: Array, axes: Axes) -> Array:
    whole, rest = _split_sum(jnp.exp(d), axes)
    # Removing the top entry's 1 exactly keeps its small result. abs is for empty rows.
    return d - jnp.log1p(jnp.abs(whole - 1) + rest)


@_log_normalize.defjvp
def _log_normalize_jvp(
    axes: Axes, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    (d,) = primals
    tangent = center(*tangents, normalize(d, axes), axes)
    return _log_normalize(d, axes), jnp.where(d == -math.inf, 0, tangent)


def _softmax(name: str, x: ArrayLike, axis: Axis, where: ArrayLike | None) -> Array:
    axes = resolve_axes(name, axis, jnp.shape(x))
    return masked(normalize(shift(x, axes, where), axes), where, 0)


@register(
    "e^x / Σ e^x",
    lambda m, x: m.exp(x) / m.sum(m.exp(x)),
    kind="simplex",
)
@activation(recompute=False)
def softmax(x: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array:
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


@register(
    "softmax(−x)",
    lambda m, x: m.exp(-x) / m.sum(m.exp(-x)),
    kind="simplex",
)
@activation(recompute=False)
def softmin(x: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array:
    """softmax(−x): the smallest entry gets the most. Here +inf is what gets nothing.

    Args:
        x: The costs.
        axis: The axis or axes that sum to 1; None for all.
        where: A boolean mask of the entries to include, aligned to the trailing axes.

    >>> print(jaxact.softmin(jnp.array([1.0, 1.0, jnp.inf])))
    [0.5 0.5 0. ]
    """
    return _softmax("softmin", jnp.negative(x), axis, where)


@register(
    "x − log Σ e^x",
    lambda m, x: x - m.log(m.sum(m.exp(x))),
    kind="simplex",
)
@activation(recompute=False)
def log_softmax(x: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array:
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
