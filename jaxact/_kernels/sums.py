"""Sums along rows: a fast one, and one that is accurate in any order.

Each takes a function that gives the terms, and that function's arrays. Those have the
rows' full shape, or one value for each row.
"""

import functools
import operator
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxact._core import backend

Axes = tuple[int, ...]
Term = Callable[..., Array]
_SLICES = 8


def add(values: Iterable[Array]) -> Array:
    total: Array = functools.reduce(operator.add, values)
    return total


def _folded(term: Term, arrays: tuple[Array, ...], axes: Axes) -> list[Array]:
    """Shorter rows with the same sum, from adding the terms of a few slices.

    XLA hands a sum to a library, which needs all its terms in memory. Adding slices is
    an ordinary loop, which computes the terms as it goes and stores an eighth of them.
    """
    x, axis = arrays[0], axes[-1] if axes else None
    length = 0 if axis is None else x.shape[axis]
    # The library is as fast on short rows. A symbolic or sharded axis cannot be cut.
    short = not isinstance(length, int) or length < _SLICES**2
    if axis is None or short or jax.typeof(x).sharding.spec[axis] is not None:
        return [backend.barrier(term(*arrays))]

    def terms(start: int, stop: int) -> Array:
        def cut(v: Array) -> Array:
            return (
                v if v.shape[axis] == 1 else lax.slice_in_dim(v, start, stop, 1, axis)
            )

        return term(*map(cut, arrays))

    width = length // _SLICES
    parts = [add(terms(i * width, (i + 1) * width) for i in range(_SLICES))]
    parts += [terms(_SLICES * width, length)] if length % _SLICES else []
    return [backend.barrier(part) for part in parts]


_parts = backend.either(
    cpu=_folded, portable=lambda term, arrays, axes: [term(*arrays)]
)


def plain_sum(x: Array, axes: Axes) -> Array:
    return jnp.sum(x, axes, keepdims=True)


def sum_of(term: Term, *arrays: Array, axes: Axes) -> Array:
    """Each row's sum of `term(*arrays)`."""
    return add(plain_sum(part, axes) for part in _parts(term, arrays, axes))


def _coarse(x: Array, step: float) -> Array:
    """The nearest multiple of a power of 2. Up to 2²⁴ such steps add up exactly."""
    return jnp.floor(x / step + 0.5) * step


def careful_sum_of(term: Term, *arrays: Array, axes: Axes) -> Array:
    """`sum_of` for terms from 0 to 1, good to a few ULP however XLA orders it.

    Next to a large term, small ones can all round the same way: by 30 ULP in a row of
    32. So the large parts are added apart, exactly.
    """
    if backend.rounds_to_16_bits():
        return sum_of(term, *arrays, axes=axes)
    step, sums = 2.0**-12, []
    for x in _parts(term, arrays, axes):
        # This is `_coarse` too. If both sums shared it, XLA would compute x twice.
        large = jnp.floor((x + step / 2) / step) * step
        sums += [plain_sum(x - _coarse(x, step), axes), plain_sum(large, axes)]
    return add(sums)


def careful_sum(x: Array, axes: Axes) -> Array:
    return careful_sum_of(lambda x: x, x, axes=axes)
