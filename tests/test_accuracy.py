"""float64 against mpmath, then every narrower type against float64."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxact._analysis.ulp import derivative, error, sweep, ulp
from tests import oracle
from tests.catalogue import ELEMENTWISE, each, other_settings, seams, wide

pytestmark = pytest.mark.usefixtures("x64")
CEILINGS = (5, 6, 16)
SIZE = 2**16  # One shape for all the sweeps, so that each function compiles once.


@functools.cache
def _compiled(record, count):
    def evaluate(x, params):
        return [derivative(lambda x: record(x, **params), k)(x) for k in range(count)]

    return jax.jit(evaluate)


def orders(record, x, count, params=None):
    """The value and the derivatives, `count` in all."""
    parts = [np.resize(x[i : i + SIZE], SIZE) for i in range(0, len(x), SIZE)]
    results = [_compiled(record, count)(part, params or {}) for part in parts]
    return [np.concatenate(order)[: len(x)] for order in zip(*results, strict=True)]


measure = jax.jit(error)


def assert_within(bound, x, errors, what):
    worst = np.argmax(errors := np.asarray(errors))
    assert errors[worst] <= bound, f"{what} is off by {errors[worst]} at {x[worst]!r}"


def check_against_mpmath(record, x, bounds, value_in_units, params):
    true = np.array([oracle.derivatives(record, v, **params) for v in x], object).T
    actual = orders(record, x, 4, params)
    for order, bound in enumerate(bounds):
        nearest, residual = oracle.split(true[order])
        change = oracle.split(true[order + 1] * np.spacing(abs(x) / 2) * 2)[0]
        change = change if order or value_in_units else 0 * x
        errors = measure(actual[order], nearest, change=change, residual=residual)
        assert_within(bound, x, errors, f"derivative {order}")
    ordinary = abs(x) < 30
    third = oracle.split(true[3])[0]
    np.testing.assert_allclose(actual[3][ordinary], third[ordinary], 1e-9, 1e-11)


@each(ELEMENTWISE)
def test_float64_matches_mpmath(record):
    x = np.setdiff1d(sweep("float64", 160, seams(record)), list(seams(record)))
    claims = record.claims
    assert all(np.less_equal(claims.bounds, CEILINGS))
    check_against_mpmath(record, x, claims.bounds, claims.value_in_units, {})


def check_float32(record, x, bounds, value_in_units, params):
    true = orders(record, wide(x), 4, params)
    actual = orders(record, x, 3, params)
    for order, bound in enumerate(bounds):
        in_units = order or value_in_units
        change = true[order + 1] * ulp(x, x.dtype) if in_units else 0 * wide(x)
        errors = measure(actual[order], true[order], change=change)
        assert_within(bound, x, errors, f"derivative {order}")


@each(ELEMENTWISE)
def test_float32_sweep(record):
    x = np.resize(sweep("float32", 4 * SIZE, seams(record)), 5 * SIZE)
    check_float32(record, x, record.claims.bounds, record.claims.value_in_units, {})


@each([r for r in ELEMENTWISE if r.wiring.parameters])
def test_other_parameters_stay_under_the_ceilings(record):
    for factor in 0.3, 1.7:
        params = other_settings(record, factor)
        x = np.setdiff1d(sweep("float64", 40), [0])
        check_against_mpmath(record, x, CEILINGS, True, params)
        x = np.resize(sweep("float32", SIZE), SIZE)
        check_float32(record, x, CEILINGS, True, params)


@each(ELEMENTWISE)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_every_16_bit_input(record, dtype):
    x = np.resize(sweep(dtype), SIZE)
    true, actual = orders(record, wide(x), 4), orders(record, x, 3)
    assert_within(0.6, x, measure(actual[0], true[0]), "the value")
    assert_within(1.0, x, measure(actual[1], true[1]), "the slope")
    fits = abs(true[2]) <= float(jnp.finfo(dtype).max)
    assert np.isfinite(wide(actual[2]))[fits].all()


@each(ELEMENTWISE)
def test_every_8_bit_input(record):
    inputs = [np.resize(sweep(d), 256) for d in ("float8_e4m3fn", "float8_e5m2")]
    results = jax.jit(lambda inputs: [record(x) for x in inputs])(inputs)
    for x, y in zip(inputs, results, strict=True):
        assert y.dtype == x.dtype
        assert_within(0.6, x, measure(y, orders(record, wide(x), 4)[0]), "the value")
