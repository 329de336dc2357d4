"""Find where an elementwise function saturates, by probing it on the device.

Its parameters may be traced and may differ from unit to unit, so no table can say.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxact._core.precision import working_dtype
from jaxact._jaxpr import programs
from jaxact._jaxpr.fingerprint import Key, fingerprint
from jaxact._jaxpr.state import untraced
from jaxact._probe.elementwise import shortened
from jaxact._probe.run import value_and_slope
from jaxact._probe.target import Activation

SHARE = 0.01  # of the largest slope, under which an entry is flat
# Probes lie at x = FINEST · sinh(u) for evenly spaced u: a geometric grid through 0.
_FINEST = 2.0**-20
_FARTHEST = 2.0**30
_BLOCK = 8  # Intervals probed at once. Memory is that many times the parameters' size.
# Blocks in each sweep. The first covers the whole line, with neighbours a factor 1.55
# apart. Three close in on the steepest interval, tenfold each. The last covers the line
# again, now that the largest slope is known.
_SWEEPS = (20, 4, 4, 4, 20)


class Tails(NamedTuple):
    """An entry is saturated if |slope| < flat, and x < left or x > right."""

    flat: Array
    left: Array
    right: Array

    def hold(self, x: Array, slope: Array) -> Array:
        flat, left, right = (lax.broadcast_to_rank(v, x.ndim) for v in self)
        return (jnp.abs(slope) < flat) & ((x < left) | (x > right))


class _Sweep(NamedTuple):
    """What the probes have shown so far."""

    largest: Array  # slope
    secant: Array  # The steepest of this sweep. It finds a peak between two probes.
    start: Array  # u at that secant's left end
    first: Array  # The outermost probes that are not flat.
    last: Array


def find_tails(f: Activation, like: Array) -> Tails:
    """Probe `f` on inputs with the shape, dtype and sharding of `like`."""
    dtype, work = like.dtype, working_dtype(like.dtype)
    far = min(_FARTHEST, float(jnp.finfo(dtype).max) / 2)
    reach = jnp.arcsinh(jnp.asarray(far / _FINEST, work))

    def column(values: Array) -> Array:
        return values.reshape(-1, *(1 for _ in like.shape))

    def probe(x: Array) -> tuple[Array, Array]:
        def one(x: Array) -> tuple[Array, Array]:
            x = (x + jnp.zeros_like(like, work)).astype(dtype)
            y, slope = value_and_slope(f, x)
            return y.astype(work), jnp.abs(slope.astype(work))

        # The loops below have no reverse mode, and `f` may close over learned values.
        found: tuple[Array, Array] = lax.stop_gradient(jax.vmap(one)(x))
        return found

    ends, slopes = probe(column(jnp.array([-far, far, -far / 8, far / 8], work)))
    outer, inner = ends[:2], ends[2:]
    # Written so that a NaN, from a formula that overflows on a plateau, is bounded.
    bounded = ~(jnp.isinf(outer) | (jnp.abs(outer - inner) > 1e-3 * (1 + abs(outer))))
    # A slope that grows without limit has no largest value. 1 stands in for it.
    grows = jnp.any((slopes[:2] > 1) & (slopes[:2] >= 2 * slopes[2:]), axis=0)
    zero = jnp.zeros_like(ends[0])

    def flat(largest: Array) -> Array:
        return SHARE * jnp.where(grows, 1, largest)

    def sweep(n: Array, state: tuple[_Sweep, Array]) -> tuple[_Sweep, Array]:
        seen, spacing = state
        blocks = jnp.array(_SWEEPS)[n]
        whole = blocks == _SWEEPS[0]
        low = jnp.where(whole, -reach, seen.start - spacing)
        spacing = jnp.where(whole, 2 * reach, 3 * spacing) / (
            _BLOCK * blocks.astype(work)
        )

        def block(i: Array, seen: _Sweep) -> _Sweep:
            steps = jnp.arange(_BLOCK + 1, dtype=work) + _BLOCK * i.astype(work)
            u = low[None] + spacing * column(steps)
            x = _FINEST * jnp.sinh(u)
            y, slope = probe(x)
            largest = jnp.fmax(seen.largest, _finite(slope).max(0))
            secants = _finite(jnp.abs(jnp.diff(y, axis=0) / jnp.diff(x, axis=0)))
            secant = secants.max(0)
            start = jnp.where(secants == secant[None], u[:-1], reach).min(0)
            # Only the last two sweeps know the largest slope well enough.
            steep = (slope >= flat(largest)[None]) & (n >= len(_SWEEPS) - 2)
            return _Sweep(
                largest,
                jnp.maximum(seen.secant, secant),
                jnp.where(secant > seen.secant, start, seen.start),
                jnp.minimum(seen.first, jnp.where(steep, x, jnp.inf).min(0)),
                jnp.maximum(seen.last, jnp.where(steep, x, -jnp.inf).max(0)),
            )

        return lax.fori_loop(0, blocks, block, seen._replace(secant=zero)), spacing

    seen = _Sweep(zero, zero, zero, zero + jnp.inf, zero - jnp.inf)
    sweeps = jnp.where(jnp.any(bounded), len(_SWEEPS), 0)
    seen, _ = lax.fori_loop(0, sweeps, sweep, (seen, reach))
    return Tails(
        flat(seen.largest),
        jnp.where(bounded[0], seen.first, -jnp.inf),
        jnp.where(bounded[1], seen.last, jnp.inf),
    )


def _finite(x: Array) -> Array:
    return jnp.where(jnp.isfinite(x), x, 0)


def tails_of(f: Activation, x: Array) -> Tails:
    """`find_tails`, on no more entries than the parameters of `f` call for."""
    like = shortened(f, x.astype(working_dtype(x.dtype)), 1)
    jaxpr = programs.trace(functools.partial(value_and_slope, f), like)
    if like.size > 1 or jaxpr.consts:
        return find_tails(f, like)
    return _constant_tails(Key(fingerprint(jaxpr), f), like.shape, like.dtype)


@functools.lru_cache(maxsize=256)
def _constant_tails(key: Key, shape: tuple[int, ...], dtype: Any) -> Tails:
    """Searched once, so that the compiled program holds just three numbers."""
    with untraced():
        found = jax.jit(lambda: find_tails(key.alive, jnp.zeros(shape, dtype)))()
        tails: Tails = jax.device_get(found)
    return tails
