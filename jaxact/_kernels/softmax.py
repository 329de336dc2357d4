"""Softmax and its logarithm.

On a CPU, XLA hands a sum and the arithmetic around it to a library that runs them in
one pass. That library has no selections, and its minimum drops NaN. So each guard
stands before or after all the sums, where it becomes a loop of its own.
"""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxact._core import backend
from jaxact._core.derivatives import Tangents, straight_through, with_rule
from jaxact._core.precision import working_dtype
from jaxact._kernels.exp import exp_to_88
from jaxact._kernels.log import log1p
from jaxact._kernels.rows import (
    Parts,
    below,
    masked,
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
    plain_sum,
    sum_of,
)


def _top(parts: Parts, axes: Axes) -> Array:
    return functools.reduce(jnp.maximum, (row_top(x, axes) for x in parts))


def _scores(x: Array, where: ArrayLike | None) -> Array:
    return masked(x.astype(working_dtype(x.dtype)), where, -math.inf)


# A masked 0 must stay 0 in a row that holds NaN. A CPU would repeat a selection that
# comes last in the backward pass, and so keep two arrays. A GPU fuses only that order.
_masked_share = backend.either(
    cpu=lambda e, total, where: share(e, jnp.where(where, total, 1)),
    portable=lambda e, total, where: masked(share(e, total), where, 0),
)


def _softmax(axes: Axes, where: ArrayLike | None, x: Array, *sink: Array) -> Parts:
    scores = [_scores(x, where), *sink]
    top = _top(scores, axes)
    parts = [jnp.exp(below(v, top)) for v in scores]
    is_narrow = x.dtype != top.dtype  # Then no sum's error shows in the result.
    row_sum = plain_sum if is_narrow or backend.sums_by_tree(x, axes) else careful_sum
    total = add(row_sum(e, axes) for e in parts)
    p = (
        share(parts[0], total)
        if where is None
        else _masked_share(parts[0], total, where)
    )
    return [p.astype(x.dtype), *(share(e, total) for e in parts[1:])]


def _may_underflow(x: Array, top: Array, axes: Axes, dtype: Any) -> Array:
    """Whether a row has a finite score whose probability may round to 0 in `dtype`."""
    finite = jnp.where(x == -math.inf, math.inf, lax.stop_gradient(x))
    lowest = jnp.expand_dims(lax.reduce_min(finite, axes), axes)
    # XLA flushes the subnormals of float32, but those of float16 are ordinary in it.
    smallest = max(
        float(jnp.finfo(dtype).smallest_subnormal), float(jnp.finfo(x.dtype).tiny)
    )
    largest_total = math.prod(x.shape[axis] for axis in axes) + 1  # with a sink
    return jnp.exp(lowest - top) < smallest * jnp.asarray(largest_total, x.dtype)


def _times_jacobian_without_selecting(p: Parts, vector: Parts, axes: Axes) -> Parts:
    """p v - p Σ p v, with the sum taken out twice.

    Where one p has rounded to 1, the first round leaves 0 for that entry. The results
    must add up to 0, so the second round gives it what the small ones owe it.
    """

    def without_sum(parts: Parts) -> Parts:
        total = add(plain_sum(u, axes) for u in parts)
        return [u - a * total for a, u in zip(p, parts, strict=True)]

    return without_sum(without_sum([a * v for a, v in zip(p, vector, strict=True)]))


_times_jacobian = backend.either(
    cpu=_times_jacobian_without_selecting,
    portable=lambda p, vector, axes: times_jacobian(p, p, vector, axes),
)

# A CPU compares narrow floats by widening them, and would then keep that wide copy.
_is_zero = backend.either(
    cpu=lambda p: lax.bitcast_convert_type(p, f"uint{8 * p.dtype.itemsize}") == 0,
    portable=lambda p: p.astype(working_dtype(p.dtype)) == 0,
)


def _softmax_rule(args: list[Any], y: Parts, tangents: Tangents) -> Parts:
    """It keeps the output, the mask, and a number that tells each row's kind.

    A 0 in the output may stand for -inf, whose cotangent must be dropped, or for an
    underflow, whose infinite cotangent must not be lost in silence. So it is dropped
    only in a row whose scores show that nothing has underflowed. On a CPU that takes an
    array more than jax.nn has, unless there is a mask to apply as well.
    """
    axes, where, x, *sink = args
    scores = _scores(x, where)
    top = _top([scores, *sink], axes)
    ordinary, zeros_are_exact, has_infinity = np.arange(3, dtype=np.int32)
    kind: ArrayLike = ordinary
    if where is not None:
        unclear = _may_underflow(scores, top, axes, x.dtype)
        kind = jnp.where(unclear, ordinary, zeros_are_exact)
    kind = jnp.where(top == math.inf, has_infinity, kind)

    def pull_back(cotangents: Parts) -> Parts:
        stored = [backend.as_stored(part) for part in y]
        p = [part.astype(top.dtype) for part in stored]
        g = [part.astype(top.dtype) for part in cotangents]
        active = [kind != has_infinity for _ in y]
        if where is not None:
            active[0] &= where & ~(_is_zero(stored[0]) & (kind == zeros_are_exact))
            g[0] = backend.zero_unless(active[0], g[0])
        results = zip(active, _times_jacobian(p, g, axes), y, strict=True)
        return [backend.zero_unless(a, u).astype(like.dtype) for a, u, like in results]

    along: Parts = [
        tangents[i][0] if i in tangents else jnp.zeros_like(part)
        for i, part in enumerate(y, 2)
    ]
    return transposed(pull_back, along)


def softmax(
    x: Array, axes: Axes, where: ArrayLike | None, sink: ArrayLike | None = None
) -> Array:
    """It takes and gives any float, so that its rule can keep the rounded output.

    A `sink` is one more score in each row, whose own share is not returned.
    """
    scores = [x]
    if sink is not None:
        scores.append(jnp.zeros_like(row_top(_scores(x, None), axes)) + sink)
    return with_rule(_softmax, _softmax_rule, [axes, where, *scores])[0]


# From this length on, our own loop over a row is faster than the CPU's library.
_LONG_ROW = 128


def _rest(x: Array, top: Array, axes: Axes) -> Array:
    """Σ e^(x - top) - 1. The top's 1 is kept apart, so a small sum survives."""

    def lesser(x: Array, top: Array) -> Array:
        return jnp.where(x >= top, -0.0, exp_to_88(x - top))

    if backend.has_sum_library(x, axes) and x.shape[axes[0]] < _LONG_ROW:
        e = jnp.exp(below(x, top))
        ones = jnp.floor(e)
        small, tops = plain_sum(e - ones, axes), plain_sum(ones, axes)
    else:
        tops = sum_of(lambda x, top: (x >= top).astype(x.dtype), x, top, axes=axes)
        small = careful_sum_of(lesser, x, top, axes=axes)
    return small + jnp.maximum(tops - 1, 0)  # An empty row has no top.


def _log_softmax(x: Array, axes: Axes) -> Array:
    top = row_top(x, axes)
    return below(x, top) - log1p(_rest(x, top, axes))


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
