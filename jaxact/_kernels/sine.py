"""sin²(u) and its slope sin(2u), on float32 and float64.

An infinite angle has no sine. The slopes take it as 0, and `sin_squared` does not.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxact._core import backend
from jaxact._core.derivatives import derivatives
from jaxact._kernels import coefficients
from jaxact._kernels.arithmetic import clamp, polynomial

# π / 4 in two parts. The first has few enough bits that n times it is exact.
_EIGHTH_TURN = 201 / 256, 2.41913397448309615661e-4


def finite(u: Array) -> Array:
    return jnp.where(jnp.abs(u) == math.inf, 0, u)


def _minus_eighth_turns(u: Array, n: Array) -> Array:
    for part in _EIGHTH_TURN:
        u = u - n * part
    return u


def _square_over_angle(r: Array) -> Array:
    """sin²(r) / r for |r| ≤ 0.8."""
    (terms,) = coefficients.SIN_SQUARED[r.dtype.name]
    return r + r * (r * r) * polynomial(terms[1:], r * r)


class Square(NamedTuple):
    """sin²(u) is first · second, or 1 minus that where `flipped`."""

    flipped: Array
    first: Array
    second: Array


def sin_squared(u: Array) -> Square:
    """At a point within one ULP of a finite u. It has no derivative of its own.

    XLA's sine is exact for any angle, but costs more than all the rest of a value.
    """
    quarters = backend.floor(u * (2 / math.pi) + 0.5)
    # What is left is within π / 4, unless u is so large that its rounding shows.
    r = clamp(_minus_eighth_turns(u, 2 * quarters), 0.8)
    return Square(2 * backend.floor(quarters / 2) != quarters, r, _square_over_angle(r))


def _twice_cos_double(u: Array) -> Array:
    s, c = jnp.sin(finite(u)), jnp.cos(finite(u))
    return 2 * (c - s) * (c + s)


@derivatives(_twice_cos_double)
def sin_double(u: Array) -> Array:
    """sin(2u). Where 2u overflows, one ULP of u is many turns, so 0 will do."""
    return jnp.sin(jnp.where(jnp.abs(u) > float(np.finfo(u.dtype).max) / 2, 0, 2 * u))


def _trough_from_sines(u: Array) -> Array:
    """1 + sin(2u) as cos²(2u) / (1 - sin(2u)) in a trough, where nothing cancels."""
    overflows = jnp.abs(u) > float(np.finfo(u.dtype).max) / 2
    angle = jnp.where(overflows, u, 2 * u)
    s, c = jnp.sin(angle), jnp.cos(angle)
    y = jnp.where(s < 0, c * c / (1 + jnp.abs(s)), 1 + s)
    return jnp.where(overflows, jnp.square(s + c), y)


@derivatives(_twice_cos_double)
def one_plus_sin_double(u: Array) -> Array:
    """1 + sin(2u), also in the troughs, where it touches 0."""
    if backend.rounds_to_16_bits():  # It is held to its own ULP, at any angle.
        return _trough_from_sines(finite(u))
    # At a distance d from a trough it is 2 sin²(d). Further from 0 than `reach`, one
    # ULP of u moves the plain sum by more than its cancellation does.
    d = _minus_eighth_turns(u, 4 * backend.floor(u * (1 / math.pi) + 0.75) - 1)
    reach = 2.0 ** (np.finfo(u.dtype).nmant // 2 + 3)
    near = (jnp.abs(d) < 0.5) & (jnp.abs(u) < reach)
    return jnp.where(near, 2 * d * _square_over_angle(d), 1 + sin_double(u))
