"""A function that JAX cannot trace, such as a NumPy kernel or a lookup table."""

import functools
from collections.abc import Callable

import jax
import numpy as np

from jaxact._core.naming import title
from jaxact._probe.curve import Untraceable, resolve
from jaxact._probe.elementwise import mixes
from jaxact._probe.run import needs_x64, orders, settings
from jaxact._probe.target import Target, lookup

_TRIAL = np.linspace(-4, 4, 64)


def obstacle(fn: Target) -> Exception | None:
    """What JAX raises if it cannot trace the value and the slope of `fn` in float64."""
    try:
        slope = orders(resolve(fn), 1)
    except Untraceable as error:
        return error
    try:
        with settings():
            jax.eval_shape(slope, _TRIAL)
    except (ValueError, NotImplementedError) as error:  # as for a callback
        return error
    return None


def runner(fn: Target, dtype: np.dtype) -> Callable[[np.ndarray], np.ndarray]:
    """`fn` on NumPy vectors of `dtype`, refusing one that is not elementwise."""
    run = functools.partial(_run, fn, dtype)
    forward, backward = (run(x).astype(np.float64) for x in (_TRIAL, _TRIAL[::-1]))
    is_uniform = np.array_equal(forward, backward[::-1], equal_nan=True)
    if not is_uniform or mixes(run, _TRIAL.shape):
        raise ValueError(
            f"{title(fn)} is not elementwise. Pass a function whose every output "
            "depends on its own input only, in the same way."
        )
    return run


def _run(fn: Target, dtype: np.dtype, x: np.ndarray) -> np.ndarray:
    given = f"a NumPy array of {dtype.name}{list(x.shape)}"
    with settings(needs_x64(dtype)):
        try:
            # It gets a copy, which it may overwrite.
            y = np.asarray(lookup(fn)(np.array(x, dtype)))  # type: ignore[arg-type]
        except (TypeError, ValueError, IndexError) as error:
            raise ValueError(
                f"JAX cannot trace {title(fn)}, and on {given} it raised "
                f"{type(error).__name__} ({str(error).partition(chr(10))[0]}). Pass a "
                "function of a whole array, and only the `dtypes` that it takes."
            ) from error
        if y.shape != x.shape or y.dtype.kind in "cO":
            raise ValueError(
                f"{title(fn)} is not elementwise: it maps {given} to {y.dtype.name}"
                f"{list(y.shape)}. Pass a function that returns one real number for "
                "each input."
            )
        return y.astype(dtype)
