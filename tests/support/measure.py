"""Errors of an elementwise activation, by order of derivative. They need float64 on."""

import functools

import jax
import numpy as np

from jaxact._probe import run
from jaxact._probe.ulp import error, measure
from tests.support import oracle
from tests.support.catalogue import wide

SIZE = 2**16  # One shape for all the sweeps, so that each function compiles once.
CEILINGS = (5, 6, 16)


def assert_within(bounds, x, found):
    for order, (bound, errors) in enumerate(zip(bounds, found, strict=False)):
        worst = errors.argmax()
        assert errors[worst] <= bound, f"order {order}: {errors[worst]} at {x[worst]!r}"


@functools.cache
def _compiled(record, count):
    def evaluate(params, x):
        return run.orders(functools.partial(record, **params), *range(count))(x)

    return jax.jit(evaluate)


def orders(record, x, params=None):
    """The value and two derivatives; in float64, three."""
    program = _compiled(record, 4 if x.dtype == np.float64 else 3)
    return run.in_batches(functools.partial(program, params or {}), SIZE, x)


def _in_units(record, order, params):
    return order or params or record.claims.value_in_units


def against_mpmath(record, x, params=None):
    """The errors of the value and two derivatives, and the true third derivative."""
    true = np.array([oracle.derivatives(record, v, **params or {}) for v in x]).T
    actual, found = orders(record, x, params), []
    for k in range(3):
        nearest, residual = oracle.split(true[k])
        # The rate may overflow float64 where the change over one ULP does not.
        change, _ = oracle.split(true[k + 1] * np.spacing(abs(x) / 2) * 2)
        change = change if _in_units(record, k, params) else 0.0
        found.append(
            np.asarray(error(actual[k], nearest, change=change, residual=residual))
        )
    return found, oracle.split(true[3])[0]


def against_float64(record, x, params=None, actual=None):
    """The errors of the value and two derivatives; in 16 bits, in plain ULP."""
    true = orders(record, wide(x), params)
    actual = orders(record, x, params) if actual is None else actual
    return [
        measure(
            x,
            y,
            true[k],
            true[k + 1] if x.itemsize == 4 and _in_units(record, k, params) else 0.0,
        )
        for k, y in enumerate(actual)
    ]
