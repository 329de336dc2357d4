"""Assert that a function maps scores to probabilities."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxact._core.naming import title
from jaxact._probe.run import (
    ALL_DTYPES,
    EVERYWHERE,
    Domain,
    DTypes,
    Floats,
    float_types,
    needs_x64,
    settings,
)
from jaxact._probe.target import Target, lookup
from jaxact.testing import strategies
from jaxact.testing._search import explore, inputs, require, show


def assert_simplex(
    fn: Target, *, dtypes: DTypes = "float32", domain: Domain = EVERYWHERE
) -> None:
    """Assert that `fn` maps finite scores to probabilities along the last axis.

    They must be at least 0, and sum to 1 within rounding.

    Args:
        fn: A softmax-like JAX callable, or a registered name.
        dtypes: Any of float64, float32, bfloat16 and float16.
        domain: The least and the greatest score to try.
    """
    __tracebackhide__ = True
    function = lookup(fn)
    program = jax.jit(lambda x: function(x))

    def probe(dtype: np.dtype, x: Floats) -> str | None:
        with settings(needs_x64(dtype)):
            scores = np.clip(x, *ends).astype(dtype)
            p = np.asarray(program(scores)).astype(np.float64)
        if p.shape != x.shape:
            return f"changes the shape: expected {x.shape}, got {p.shape}"
        # Each entry rounds once, and their sum in at least float32.
        eps, total = float(jnp.finfo(dtype).eps), p.sum(axis=-1)
        slack = 4 * eps + (16 + x.shape[-1]) * min(eps, 2.0**-23)
        if (good := (p >= 0).all(axis=-1) & (abs(total - 1) <= slack)).all():
            return None
        i = good.argmin()
        return (
            f"leaves the simplex in {dtype.name}: at x = {_row(scores[i], dtype)}, "
            "expected entries of at least 0 that sum to 1, got "
            f"{_row(p[i], dtype)}, which sum to {total[i]:.9g}"
        )

    for dtype in float_types(dtypes, ALL_DTYPES):
        ends = inputs(dtype, domain, 64)[[0, -1]]
        for length in 2, 1, 8, 128:
            require(title(fn), probe(dtype, _scores(length, dtype)))
        explore(title(fn), functools.partial(probe, dtype), strategies.logits(dtype))


def _scores(length: int, dtype: np.dtype) -> Floats:
    """Rows of ties, ramps, one winner and noise, at every scale, the simplest first."""
    ramp = np.arange(length) / max(length - 1, 1)
    noise = np.random.default_rng(0).uniform(-1, 1, (12, length))
    rows = np.array([ramp, -ramp, ramp**0, -(ramp**0), ramp == 0, *noise])
    digits = int(math.log10(jnp.finfo(dtype).max))
    scales = [
        *10.0 ** np.r_[: min(digits, 38) + 1],
        1e-3,
        0,
        float(jnp.finfo(dtype).max),
    ]
    return np.concatenate([*(rows * s for s in scales), *(rows + s for s in scales)])


def _row(values: np.ndarray, dtype: np.dtype) -> str:
    shown = ", ".join(show(float(value), dtype) for value in values[:8])
    return f"[{shown}{f', ... ({len(values)} in all)' * (len(values) > 8)}]"
