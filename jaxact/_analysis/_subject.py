"""The function under study: what to call it, and how to run it in a given dtype."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxact._activations.lookup import Configured
from jaxact._analysis.ulp import derivative
from jaxact._core.registry import Record, call_text
from jaxact.meanfield._target import Activation, Floats, Target, in_float64, label

DTypes = DTypeLike | Sequence[DTypeLike]
DTYPES = ("float32", "bfloat16", "float16")
ALL_DTYPES = ("float64", *DTYPES)
_BATCH = 2**13  # One input shape, so one compilation.


def title(fn: Target) -> str:
    """A name that shows the parameters, and tells JAX's functions from ours."""
    if isinstance(fn, Record):
        return fn.label
    if isinstance(fn, Configured):
        return repr(fn)
    if isinstance(fn, functools.partial):
        return call_text(title(fn.func), fn.keywords)
    name = label(fn)
    for prefix, module in ("jnp", jnp), ("jax.nn", jax.nn):
        if vars(module).get(name) is fn:
            return f"{prefix}.{name}"
    return name


def titled(fns: Iterable[Target], named: dict[str, Target]) -> list[tuple[str, Target]]:
    """Functions given by position or by keyword, each with its title."""
    pairs = [*((title(fn), fn) for fn in fns), *named.items()]
    if not pairs:
        raise TypeError("Pass at least one activation, such as 'relu' or jax.nn.gelu.")
    return pairs


def float_types(dtypes: DTypes, allowed: tuple[str, ...] = DTYPES) -> list[np.dtype]:
    """One dtype or several, as a list. Refuse any that is not `allowed`."""
    several: Any = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    names = [d if isinstance(d, str) else np.dtype(d).name for d in several]
    if not names or set(names) - set(allowed):
        raise ValueError(f"A dtype must be one of {', '.join(allowed)}, got {names}.")
    return [jnp.dtype(name) for name in names]


@contextlib.contextmanager
def settings(x64: bool = True) -> Iterator[None]:
    """JAX's default settings on the caller's device, with or without float64."""
    device = jax.default_device(jax.default_device.value)
    with in_float64(), device, jax.enable_x64(x64), np.errstate(all="ignore"):
        yield


def needs_x64(dtype: DTypeLike) -> bool:
    """Whether to run in `dtype` with float64 on, which widens NumPy's constants."""
    return dtype == np.float64 or jnp.result_type(float) == np.float64


def orders(fn: Activation, *which: int) -> Callable[[Array], tuple[Array, ...]]:
    """The derivatives of `fn` of these orders, in the dtype of the input."""

    def kept(x: Array) -> Array:
        return jnp.asarray(fn(x)).astype(x.dtype)

    return lambda x: tuple(derivative(kept, order)(x) for order in which)


def batched(program: Callable[..., Any], dtype: DTypeLike) -> Callable[..., Floats]:
    """Run `program` in `dtype` on float64 arrays, and stack its results."""
    x64 = needs_x64(dtype)

    def run(*arrays: Floats) -> Floats:
        shape, size = arrays[0].shape, arrays[0].size
        with settings(x64):
            rows = [np.resize(x, (-(-size // _BATCH), _BATCH)) for x in arrays]
            batches = zip(*(row.astype(dtype) for row in rows), strict=True)
            parts = [np.stack(program(*map(jnp.asarray, args))) for args in batches]
            y = np.concatenate(parts, axis=1)[:, :size].astype(np.float64)
        return y.reshape(-1, *shape)

    return run
