"""Run a function and its derivatives in a given dtype, on any number of inputs."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from numpy.typing import NDArray

from jaxact._core.activation import watcher
from jaxact._probe.target import Activation

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
DTypes = DTypeLike | Sequence[DTypeLike]
DTYPES = ("float32", "bfloat16", "float16")
ALL_DTYPES = ("float64", *DTYPES)
EIGHT_BITS = ("float8_e4m3fn", "float8_e5m2")
BATCH = 2**13  # The length of the vectors that `batched` runs on.
Domain = tuple[float, float]
EVERYWHERE: Domain = (-math.inf, math.inf)


def ends(name: str, pair: Any) -> Domain:
    """An argument that must be (low, high), as floats."""
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        raise TypeError(f"`{name}` must be two numbers, got {pair!r}.") from None
    if not low <= high:
        raise ValueError(f"`{name}` must be (low, high), in that order, got {pair!r}.")
    return low, high


def float_types(dtypes: DTypes, allowed: tuple[str, ...] = DTYPES) -> list[np.dtype]:
    """One dtype or several, as a list. Refuse any that is not `allowed`."""
    several: Any = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    names = [d if isinstance(d, str) else np.dtype(d).name for d in several]
    if not names or set(names) - set(allowed):
        raise ValueError(f"A dtype must be one of {', '.join(allowed)}, got {names}.")
    return [jnp.dtype(name) for name in names]


@contextlib.contextmanager
def settings(x64: bool = True, on_host: bool = False) -> Iterator[None]:
    """Set aside, on this thread only, the settings that would disturb a measurement."""
    with (
        jax.enable_x64(x64),
        jax.default_device(_host() if on_host else jax.default_device.value),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.disable_jit(False),
        jax.transfer_guard("allow"),
        watcher(None),
        np.errstate(all="ignore"),
    ):
        yield


@functools.cache
def _host() -> Any:
    """The CPU, as not every accelerator has float64; None if it is disabled."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


def needs_x64(dtype: DTypeLike) -> bool:
    """Whether to run in `dtype` with float64 on, which widens NumPy's constants."""
    return dtype == np.float64 or jnp.result_type(float) == np.float64


def value_and_slope(
    fn: Activation, x: Array, cotangents: Sequence[float] = ()
) -> tuple[Array, Array]:
    """f(x) and f'(x). Reverse mode is what training uses, and all `custom_vjp` has.

    The entries get any `cotangents` in turn, in place of 1, and are divided by them.
    """
    y, pull_back = jax.vjp(fn, x)
    if not cotangents:
        return y, pull_back(jnp.ones_like(y))[0]
    g = np.resize(cotangents, y.shape).astype(y.dtype)
    return y, pull_back(jnp.asarray(g))[0] / g.astype(x.dtype)


def derivative(
    fn: Activation, order: int = 1, cotangents: Sequence[float] = ()
) -> Activation:
    """A derivative of an elementwise function."""
    if order == 0:
        return fn
    return derivative(lambda x: value_and_slope(fn, x, cotangents)[1], order - 1)


def orders(
    fn: Activation, *which: int, cotangents: Sequence[float] = ()
) -> Callable[[Array], tuple[Array, ...]]:
    """The derivatives of `fn` of these orders, in the dtype of the input."""
    return lambda x: tuple(derivative(_kept(fn), n, cotangents)(x) for n in which)


def results(
    fn: Activation, cotangents: Sequence[float] = ()
) -> Callable[[Array], tuple[Array, ...]]:
    """The value, the slope, and the value under `grad`, which a custom rule sets."""

    def run(x: Array) -> tuple[Array, ...]:
        under_grad, slope = value_and_slope(_kept(fn), x, cotangents)
        return _kept(fn)(x), slope, under_grad

    return run


def _kept(fn: Activation) -> Activation:
    return lambda x: jnp.asarray(fn(x)).astype(x.dtype)


def batches(x: np.ndarray, size: int) -> np.ndarray:
    """`x` as rows of one size, so that one compilation serves. It repeats to fill."""
    return np.resize(x, (-(-x.size // size), size))


def in_batches(program: Callable[..., Any], size: int, *arrays: np.ndarray) -> Any:
    """The results of `program` on arrays of one shape, stacked on a new first axis."""
    rows = zip(*(batches(x, size) for x in arrays), strict=True)
    y = np.concatenate([np.stack(program(*args)) for args in rows], axis=1)
    return y[:, : arrays[0].size].reshape(-1, *arrays[0].shape)


def batched(program: Callable[..., Any], dtype: DTypeLike) -> Callable[..., Floats]:
    """`program` as a function of float64 arrays, which it runs on in `dtype`."""
    x64 = needs_x64(dtype)

    def run(x: Floats) -> Floats:
        with settings(x64):
            y = in_batches(lambda x: program(jnp.asarray(x)), BATCH, x.astype(dtype))
            return np.asarray(y, np.float64)

    return run
