"""Draw a dtype and parameters for an activation, and run it under jit and grad."""

import functools

import jax
import numpy as np
from hypothesis import strategies as st
from scipy import special

from jaxact._probe.run import value_and_slope
from tests.support.catalogue import wide

DTYPES = "float32", "bfloat16", "float16", "float64"
SIZE = 4096  # One shape, so that a function compiles once for each dtype.
dtypes = st.sampled_from(DTYPES)
# Equally likely points of N(0, 1), which mirror each other and have variance 1.
_UPPER = special.ndtri((np.arange(SIZE // 2, SIZE) + 0.5) / SIZE)
NORMAL = np.r_[-_UPPER[::-1], _UPPER] / np.sqrt(np.mean(_UPPER**2))


def own_parameters(record):
    """Those that are numbers: an optional one stays unset."""
    settings = {n: record.settings()[n] for n in record.definition.parameters}
    return {n: float(v) for n, v in settings.items() if v is not None}


def parameters(record, octaves=3):
    """The record's own parameters, or each scaled by up to 2^±octaves."""
    own = own_parameters(record)

    def scaled(value):
        exponents = st.floats(-octaves, octaves)
        return exponents.map(lambda k: float(np.float32((value or 0.5) * 2**k)))

    return st.just(own) | st.fixed_dictionaries({n: scaled(v) for n, v in own.items()})


@functools.cache
def _compiled(record):
    return jax.jit(lambda x, params: value_and_slope(lambda x: record(x, **params), x))


def evaluate(record, x, dtype, params):
    """The value and the slope in `dtype`, as float64. It needs float64 enabled."""
    results = _compiled(record)(np.resize(x, SIZE).astype(dtype), params)
    return [wide(y)[: len(x)] for y in results]
