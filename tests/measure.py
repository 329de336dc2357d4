"""Errors of an elementwise activation, by order of derivative. They need float64 on."""

import functools

import jax
import numpy as np

from jaxact._analysis.ulp import derivative, error, ulp
from tests import oracle
from tests.catalogue import wide

SIZE = 2**16  # One shape for all the sweeps, so that each function compiles once.
_error = jax.jit(error)


@functools.cache
def _compiled(record, count):
    def evaluate(x, params):
        return [derivative(lambda x: record(x, **params), k)(x) for k in range(count)]

    return jax.jit(evaluate)


def _in_chunks(fn, *arrays):
    size = len(arrays[0])
    chunks = [
        fn(*(np.resize(a[i : i + SIZE], SIZE) for a in arrays))
        for i in range(0, size, SIZE)
    ]
    return np.concatenate(chunks, axis=-1)[..., :size]


def orders(record, x, params=None):
    """The value and two derivatives; in float64, three."""
    program = _compiled(record, 4 if x.dtype == np.float64 else 3)
    return _in_chunks(lambda x: np.stack(program(x, params or {})), x)


def errors(actual, true, change=0.0, residual=0.0):
    def chunk(actual, true, change, residual):
        return _error(actual, true, change=change, residual=residual)

    return _in_chunks(chunk, *np.broadcast_arrays(actual, true, change, residual))


def _in_units(record, order, params):
    return order or params or record.claims.value_in_units


def against_mpmath(record, x, params=None):
    """The errors of the value and two derivatives, and the true third derivative."""
    true = np.array([oracle.derivatives(record, v, **params or {}) for v in x]).T
    actual, found = orders(record, x, params), []
    for k in range(3):
        nearest, residual = oracle.split(true[k])
        change, _ = oracle.split(true[k + 1] * np.spacing(abs(x) / 2) * 2)
        change = change if _in_units(record, k, params) else 0.0
        found.append(errors(actual[k], nearest, change, residual))
    return found, oracle.split(true[3])[0]


def against_float64(record, x, params=None):
    """The errors of the value and two derivatives; in 16 bits, in plain ULP."""
    true, actual = orders(record, wide(x), params), orders(record, x, params)
    spacing = _in_chunks(lambda x: ulp(x, x.dtype), x)
    units = [x.itemsize == 4 and _in_units(record, k, params) for k in range(3)]
    with np.errstate(over="ignore"):
        changes = [true[k + 1] * spacing if units[k] else 0.0 for k in range(3)]
    return [errors(actual[k], true[k], changes[k]) for k in range(3)]
