"""Softmax and its relatives."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.claims import Claims
from jaxact._core.roles import Axis, Mask, Number
from jaxact._core.shapes import check_per_row, resolve_axes
from jaxact._kernels import softmax as kernels
from jaxact._kernels.rows import masked


def _complex_log_softmax(x: Array, axis: Any, where: Mask) -> Array:
    x = masked(x, where, -math.inf)
    d = x - lax.stop_gradient(x.real.max(axis, keepdims=True)).astype(x.dtype)
    return d - jnp.log(jnp.exp(d).sum(axis, keepdims=True))


def _complex_softmax(x: Array, axis: Any, where: Mask, sink: Array | None) -> Array:
    if sink is None:
        return jnp.exp(_complex_log_softmax(x, axis, where))
    check_per_row("softmax", "sink", sink, resolve_axes("softmax", axis, x.shape))
    x = masked(x, where, -math.inf)
    top = jnp.maximum(x.real.max(axis, keepdims=True), sink.real)
    e, rest = (jnp.exp(v - lax.stop_gradient(top).astype(x.dtype)) for v in (x, sink))
    return e / (rest + e.sum(axis, keepdims=True))


def _textbook_softmax(m: Any, x: Any, sink: Any = None) -> Any:
    total = m.sum(m.exp(x))
    return m.exp(x) / (total if sink is None else m.exp(sink) + total)


@activation(
    claims=Claims(
        formula="e^x / Σ e^x, or with a sink e^x / (e^sink + Σ e^x)",
        textbook=_textbook_softmax,
    ),
    keeps="output",
    on_complex=_complex_softmax,
)
def softmax(
    x: ArrayLike, axis: Axis = -1, where: Mask = None, *, sink: Number | None = None
) -> Array:
    """Turn scores into probabilities: e^x / Σ e^x along `axis`.

    An entry that is masked or −inf gets probability 0 and gradient 0, and a row with no
    entry left is all zeros. Entries at +inf share the mass. Small gradients survive in
    a row whose top probability has rounded to 1. The backward pass keeps only the
    output, so leave entries out with `where` if their cotangents may be infinite.

    Args:
        x: The scores.
        axis: The axis or axes that sum to 1; None for all.
        where: A boolean mask of the entries to include, aligned to the trailing axes.
        sink: One more score in each row, whose share is dropped, so that the row sums
            to less than 1: e^x / (e^sink + Σ e^x). It is any number or ±inf, and an
            array has length 1 along `axis`. For scores of shape (batch, heads, queries,
            keys) and one sink for each head, pass `sinks[:, None, None]`.

    >>> print(jaxact.softmax(jnp.zeros(3), where=jnp.array([True, False, True])))
    [0.5 0.  0.5]
    >>> print(jaxact.softmax(jnp.zeros(3), sink=0.0))
    [0.25 0.25 0.25]

    Bridle (1990), Neurocomputing, NATO ASI Series F 68.
    """
    axes = resolve_axes("softmax", axis, jnp.shape(x))
    if sink is not None:
        check_per_row("softmax", "sink", sink, axes)
    return kernels.softmax(jnp.asarray(x), axes, where, sink)


@activation(
    claims=Claims(
        formula="softmax(−x)", textbook=lambda m, x: m.exp(-x) / m.sum(m.exp(-x))
    ),
    keeps="output",
    on_complex=lambda x, axis, where: jnp.exp(_complex_log_softmax(-x, axis, where)),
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
    axes = resolve_axes("softmin", axis, jnp.shape(x))
    return kernels.softmax(jnp.negative(x), axes, where)


@activation(
    claims=Claims(
        formula="x − log Σ e^x", textbook=lambda m, x: x - m.log(m.sum(m.exp(x)))
    ),
    keeps="residuals",
    on_complex=_complex_log_softmax,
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
    y = kernels.log_softmax(masked(x, where, -math.inf), axes)
    return masked(y, where, -math.inf)
