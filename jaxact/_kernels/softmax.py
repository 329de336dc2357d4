"""Softmax and its logarithm, on scores in which -inf marks what is left out."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxact._core import backend
from jaxact._core.derivatives import Tangents, straight_through, with_rule
from jaxact._kernels.arithmetic import at_least
from jaxact._kernels.exp import exp_to_88
from jaxact._kernels.rows import (
    Parts,
    below,
    row_top,
    share,
    takes_part,
    times_jacobian,
    transposed,
)
from jaxact._kernels.sums import (
    Axes,
    add,
    careful_sum,
    careful_sum_of,
    coarse,
    plain_sum,
    sum_of,
)

T = TypeVar("T")
# Up to this size a score's rounding is far too small to overflow an exponential.
_ORDINARY = 2.0**20


def _divide_carefully(parts: Parts, axes: Axes) -> Parts:
    total = add(careful_sum(e, axes) for e in parts)
    return [share(e, total) for e in parts]


def _divide_and_correct(parts: Parts, axes: Axes) -> Parts:
    """Divide by a plain sum, then by what the quotients add up to.

    Each sum reads only the result before it, so a GPU runs it all as one kernel. The
    second is within half a step of 1. So whole steps can be left out of its terms and
    of its total, and what remains is small enough to add up accurately in any order.
    """
    total = add(plain_sum(e, axes) for e in parts)
    quotients = [share(e, total) for e in parts]
    if backend.rounds_to_16_bits():
        return quotients
    step = 2.0**-14
    excess = add(plain_sum(p - coarse(p, step), axes) for p in quotients)
    return [p - p * (excess - coarse(excess, step)) for p in quotients]


_normalize = backend.either(cpu=_divide_carefully, portable=_divide_and_correct)


def _unless_extreme(
    plain: Callable[..., T], guarded: Callable[..., T], x: Array, top: Array
) -> T:
    """XLA's library has no selections, so the guards run only if a row needs them."""
    y: T = lax.cond(
        jnp.all(jnp.abs(top) < _ORDINARY),
        lambda: plain(x.astype(top.dtype), top),
        lambda: guarded(x.astype(top.dtype), top),
    )
    return y


def _top(parts: Parts, axes: Axes) -> Array:
    return functools.reduce(jnp.maximum, (row_top(x, axes) for x in parts))


def _softmax(axes: Axes, stored: DTypeLike, x: Array, *sink: Array) -> Parts:
    def guarded(x: Array, top: Array) -> Parts:
        return _normalize([exp_to_88(below(v, top)) for v in (x, *sink)], axes)

    def plain(x: Array, top: Array) -> Parts:
        parts = [jnp.exp(v - top) for v in (x, *sink)]
        total = add(plain_sum(e, axes) for e in parts)
        return [e / total for e in parts]

    top = _top([x, *sink], axes)
    if not backend.has_softmax_library(x, axes):
        return guarded(x, top)
    return _unless_extreme(plain, guarded, x.astype(stored), top)


def _softmax_rule(args: list[Any], y: Parts, tangents: Tangents) -> Parts:
    axes, _, *scores = args
    top = _top(scores, axes)
    # The one array that is kept: the output, with -1 for the entries that take no part.
    # A 0 in it has only underflowed, so an infinite cotangent there is not dropped.
    marked = [
        jnp.where(takes_part(x, top), p, -1) for x, p in zip(scores, y, strict=True)
    ]
    along: Parts = [
        tangents[i][0] if i in tangents else jnp.zeros_like(p)
        for i, p in enumerate(y, 2)
    ]
    return transposed(lambda g: times_jacobian(marked, marked, g, axes), along)


def softmax(
    x: Array, axes: Axes, stored: DTypeLike | None = None, sink: ArrayLike | None = None
) -> Array:
    """If the scores fit a narrower dtype, `stored`, they pass through memory in it.

    A `sink` is one more score in each row, whose own share is not returned.
    """
    scores = [x] if sink is None else [x, jnp.zeros_like(row_top(x, axes)) + sink]
    stored = x.dtype if stored is None else stored
    return with_rule(_softmax, _softmax_rule, [axes, stored, *scores])[0]


def _rest(x: Array, top: Array, axes: Axes) -> Array:
    """Σ e^(x - top) - 1. The top's 1 is kept apart, so a small sum survives."""

    def lesser(x: Array, top: Array) -> Array:
        return jnp.where(x >= top, -0.0, exp_to_88(x - top))

    def guarded(x: Array, top: Array) -> Array:
        tops = sum_of(lambda x, top: (x >= top).astype(x.dtype), x, top, axes=axes)
        return careful_sum_of(lesser, x, top, axes=axes) + at_least(tops - 1, 0)

    def plain(x: Array, top: Array) -> Array:
        e = jnp.exp(x - top)
        ones = jnp.floor(e)
        return plain_sum(e - ones, axes) + (plain_sum(ones, axes) - 1)

    # On longer rows the guarded form is the faster.
    if backend.has_softmax_library(x, axes) and x.shape[axes[0]] < 128:
        return _unless_extreme(plain, guarded, x, top)
    return guarded(x, top)


def _log_softmax(x: Array, axes: Axes) -> Array:
    top = row_top(x, axes)
    return below(x, top) - jnp.log1p(_rest(x, top, axes))


def _log_softmax_rule(args: list[Any], y: Array, tangents: Tangents) -> Array:
    """g - p Σg, which keeps x and two numbers for each row.

    A leading p is near 1, so it is written as 1 - rest / (1 + rest). The 1 then cancels
    exactly, and the small term is added after that.
    """
    x, axes = args
    top = row_top(x, axes)
    rest = _rest(lax.stop_gradient(x), top, axes)

    def active(g: Array, x: Array) -> Array:
        """0 at -inf. Fast math would delete a comparison with -inf itself."""
        return backend.zero_unless(~(x < jnp.finfo(x.dtype).min), g, after_scatter=True)

    def pull_back(g: Array) -> Array:
        leads = (x >= top) & (rest < 0.5)
        p = jnp.where(leads, -rest, exp_to_88(below(x, top))) * (1 / (1 + rest))
        p = straight_through(p, jnp.exp(log_softmax(x, axes)))  # for higher orders
        one = jnp.where(leads, 1, -0.0).astype(g.dtype)
        # XLA adds g up once. In forward mode these are two sums, which must stay apart.
        small = p * sum_of(active, g, x, axes=axes)
        large = active(g - one * sum_of(active, g, x, axes=axes), x)
        return backend.zero_unless(takes_part(x, top), large - small, True)

    return transposed(pull_back, tangents[0][0])


def log_softmax(x: Array, axes: Axes) -> Array:
    return with_rule(_log_softmax, _log_softmax_rule, [x, axes])
