"""Read the slope and the tails of a jaxact activation, while its call is traced."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxact._core.definition import Definition
from jaxact._diagnose.tails import tails_of
from jaxact._probe.run import value_and_slope
from jaxact._rewrite.watch import own_unit


def read(definition: Definition, given: dict[str, Any], x: Array) -> tuple[Array, ...]:
    """The slope at `x`, the `Tails`, and where each parameter is out of its domain."""
    arrays = {n: v for n, v in given.items() if hasattr(v, "dtype")}
    others = tuple((n, v) for n, v in given.items() if n not in arrays)
    # What a function that was passed closes over may change, so it is never cached.
    run = _read if any(callable(v) for _, v in others) else _cached_read
    return run(definition, others, arrays, x)


def _read(
    definition: Definition,
    others: tuple[tuple[str, Any], ...],
    arrays: dict[str, Any],
    x: Array,
) -> tuple[Array, ...]:
    unit = functools.partial(own_unit, definition, arrays | dict(others))
    flat, left, right = tails_of(unit, x)
    # Where a domain ends, the NaN beyond it is no plateau.
    for low, high in (claims.domain for claims in definition.claims):
        left = left if low == -math.inf else jnp.full_like(left, -math.inf)
        right = right if high == math.inf else jnp.full_like(right, math.inf)
    outside = [
        jnp.logical_not(name not in arrays or argument.domain.holds(arrays[name]))
        for name, argument in definition.arguments.items()
        if name in definition.parameters
    ]
    return value_and_slope(unit, x)[1], flat, left, right, *outside


_cached_read = jax.jit(_read, static_argnums=(0, 1))
