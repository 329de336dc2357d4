"""Hypothesis strategies for the inputs of activations, in any float dtype."""

import math

import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from jax.typing import DTypeLike

from jaxact._probe.run import ALL_DTYPES, float_types
from jaxact._probe.ulp import negligible

__all__ = ["arrays", "floats", "logits"]

Shape = int | tuple[int, ...] | st.SearchStrategy[tuple[int, ...]]


def floats(
    dtype: DTypeLike = "float32", low: float = -math.inf, high: float = math.inf
) -> st.SearchStrategy[float]:
    """Finite numbers from `low` to `high` that `dtype` holds exactly, as Python floats.

    About half lie within ±20, where activations bend. Those that XLA may flush to 0 are
    left out, and counterexamples shrink to simple numbers.
    """
    (kind,) = float_types(dtype, ALL_DTYPES)
    least, most = _inward(low, kind, math.inf), _inward(high, kind, -math.inf)
    if not least <= most:
        raise ValueError(f"No finite {kind.name} lies from {low} to {high}.")
    spans = [(max(least, -20.0), min(most, 20.0)), (least, most)]

    def rounded(x: float) -> float:
        flushed = abs(x) < negligible(kind) and least <= 0 <= most
        return 0.0 if flushed else float(kind.type(x))

    return st.one_of([st.floats(a, b) for a, b in spans if a <= b]).map(rounded)


def _inward(bound: float, dtype: np.dtype, towards: float) -> float:
    """The first finite number of `dtype` from `bound` in the direction `towards`."""
    largest = float(jnp.finfo(dtype).max)
    near = dtype.type(np.clip(bound, -largest, largest))
    if float(near) < bound if towards > 0 else float(near) > bound:
        with np.errstate(over="ignore"):
            near = np.nextafter(near, dtype.type(towards))
    return float(near) + 0.0


def arrays(
    dtype: DTypeLike = "float32",
    shape: Shape | None = None,
    low: float = -math.inf,
    high: float = math.inf,
) -> st.SearchStrategy[np.ndarray]:
    """NumPy arrays of `floats`.

    By default they have up to 3 axes, and may be empty or 0-d. JAX compiles anew for
    each shape, so a test that fixes `shape` is much faster.
    """
    if shape is None:
        shape = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
    wide = hnp.arrays(np.float64, shape, elements=floats(dtype, low, high))
    return wide.map(lambda x: x.astype(jnp.dtype(dtype)))


def logits(
    dtype: DTypeLike = "float32", shape: Shape = (4, 8)
) -> st.SearchStrategy[np.ndarray]:
    """Scores for a softmax: any `arrays`, or close scores around a large offset."""
    largest = float(jnp.finfo(float_types(dtype, ALL_DTYPES)[0]).max)
    close = st.builds(
        lambda x, offset: np.asarray(x.astype(np.float64) + offset).astype(x.dtype),
        arrays(dtype, shape, -8, 8),
        floats(dtype, -largest / 2, largest / 2),
    )
    return arrays(dtype, shape) | close
