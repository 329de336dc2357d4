"""Reduce many arrays of one shape without storing them."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxact._kernels.sums import sum_of

_RUN = 128  # A pass may add in any order, so it adds no more terms than this.
_CACHED = 2**17  # So few entries stay in cache, where separate sums are faster.


def reduce_all(
    axes: tuple[int, ...], summed: Sequence[Array], maximized: Sequence[Array] = ()
) -> list[Array]:
    """The sums of some arrays and then the maxima of others, all of one float dtype."""
    if summed[0].size <= _CACHED:
        sums = [sum_of(lambda v: v, term, axes=axes).squeeze(axes) for term in summed]
        return sums + [term.max(axes) for term in maximized]
    terms = [*summed, *maximized]
    shape, spec = terms[0].shape, jax.typeof(terms[0]).sharding.spec
    runs = [
        (length, n)
        for n in axes
        for length in range(2, _RUN + 1)
        if shape[n] % length == 0 and spec[n] is None
    ]
    if runs:
        length, n = max(runs)
        split = (*shape[:n], shape[n] // length, length, *shape[n + 1 :])
        steps = [lax.add] * len(summed) + [lax.max] * len(maximized)
        starts = [0.0] * len(summed) + [-np.inf] * len(maximized)
        terms = lax.reduce(
            [term.reshape(split) for term in terms],
            [*np.array(starts, terms[0].dtype)],
            lambda a, b: [step(p, q) for step, p, q in zip(steps, a, b, strict=True)],
            [n + 1],
        )
    totals = jnp.stack(terms[: len(summed)]).sum([n + 1 for n in axes])
    return [*totals, *(term.max(axes) for term in terms[len(summed) :])]
