"""Whether each output of a function depends on its own input alone."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxact._exact.nodes import NotElementwise
from jaxact._jaxpr import positions, programs
from jaxact._jaxpr.fingerprint import Key, structure
from jaxact._jaxpr.state import untraced
from jaxact._probe.run import settings
from jaxact._probe.target import Activation

_TRIALS = 16  # Each has a chance of 1 in 4 to show a link between two given entries.
_SOME_SIZE = 48  # with many divisors, in case a function cuts it into blocks


def on_any_array(
    fn: Callable[..., Array], rank: int, dtype: DTypeLike, *others: Any
) -> programs.Jaxpr:
    """Trace `fn` for all arrays with this many axes at once, for `positions` to read.

    It raises `NotElementwise` if `fn` takes one such array, but not a symbolic one.
    """
    x = positions.any_array(rank, dtype)
    try:
        jaxpr = programs.trace(fn, x, *others)
    except Exception as error:  # A symbol can fail in any way in a user's code.
        # If one array fails too, that error is the one to see.
        one = jax.ShapeDtypeStruct((_SOME_SIZE,) * rank, dtype)
        _require_shape(programs.trace(fn, one, *others), one)
        raise NotElementwise("the size of its input") from error
    _require_shape(jaxpr, x)
    return jaxpr


def _require_shape(jaxpr: programs.Jaxpr, x: jax.ShapeDtypeStruct) -> None:
    if (shape := programs.opened(jaxpr).outvars[0].aval.shape) != x.shape:
        raise ValueError(
            f"The function is not elementwise: it maps the shape {x.shape} to {shape}. "
            "Pass one that returns one number for each input."
        )


def mixes(run: Callable[[np.ndarray], Any], shape: tuple[int, ...]) -> bool:
    """Whether redrawing some entries of the input moves the output of any other."""
    rng = np.random.default_rng(0)
    for _ in range(_TRIALS):
        x, other = 3 * rng.standard_normal((2, *shape))
        kept = rng.random(shape) < 0.5
        before, after = (
            np.asarray(run(v), np.float64) for v in (x, np.where(kept, x, other))
        )
        if not np.array_equal(before[kept], after[kept], equal_nan=True):
            return True
    return False


def shortened(f: Activation, x: Array, length: int) -> Array:
    """Zeros that `f` takes, cut to `length` on each axis that no parameter spans."""

    def fits(like: Array) -> bool:
        try:
            return bool(jax.eval_shape(lambda: f(like)).shape == like.shape)
        except (TypeError, ValueError):
            return False

    like = jnp.zeros_like(x)
    for axis in range(x.ndim):
        smaller = like.sum(axis, keepdims=True)  # Unlike a slice, it keeps a sharding.
        if fits(smaller := jnp.concatenate([smaller] * length, axis)):
            like = smaller
    return like


def is_elementwise(f: Activation, x: Array) -> bool:
    """Whether `f` keeps the shape of `x` and its entries apart. Both may be traced."""
    result = jax.eval_shape(lambda: f(x))
    if getattr(result, "shape", None) != x.shape:
        return False
    jaxpr = programs.trace(f, shortened(f, x, 3))
    return not _jaxpr_mixes(Key(structure(jaxpr), programs.opened(jaxpr)))


@functools.lru_cache(maxsize=256)
def _jaxpr_mixes(key: Key) -> bool:
    """What the function closes over may have no value yet, so ones stand in for it."""
    *closed, x = programs.operand_types(key.alive)
    rule = programs.inlining(programs.bind_unsharded)

    @jax.jit
    def run(values: Array) -> Any:
        operands = [*map(_stand_in, closed), values.astype(x.dtype)]
        return programs.evaluate(key.alive, operands, rule)[0]

    with settings(jax.enable_x64.value), untraced():
        return mixes(run, x.shape)


def _stand_in(like: Any) -> Any:
    ones = jnp.ones(like.shape, like.dtype)
    return jax.new_ref(ones) if programs.is_mutable(like) else ones
