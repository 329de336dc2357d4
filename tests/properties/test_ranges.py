"""Each registered claim of range, order and symmetry, and each function's soundness."""

import functools

import hypothesis
import jax
import numpy as np
from hypothesis import strategies as st

from jaxact import testing
from jaxact._probe.run import derivative
from jaxact._probe.ulp import sweep
from tests.support.catalogue import ELEMENTWISE, each


@each(ELEMENTWISE)
def test_range(record):
    testing.assert_range(record, *record.claims.range)


@each([r for r in ELEMENTWISE if r.claims.monotonic])
def test_monotonic(record):
    testing.assert_monotonic(record, ulp=2 * record.claims.bounds[0])


@each([r for r in ELEMENTWISE if r.claims.symmetry == "odd"])
def test_odd_to_the_last_bit(record):
    x = sweep("float32", around=record.claims.seams)
    np.testing.assert_array_equal(record(-x), -record(x))


@functools.cache
def value_and_slope(record):
    return jax.jit(lambda x: (record(x), derivative(record)(x)))


@each(ELEMENTWISE)
@hypothesis.given(data=st.data())
def test_slopes_are_numbers_with_the_claimed_sign(record, data):
    beside_seams = [
        testing.strategies.floats("float32", at - 1e-6, at + 1e-6)
        for at in record.claims.seams
    ]
    elements = st.one_of(testing.strategies.floats("float32"), *beside_seams)
    x = np.array(data.draw(st.lists(elements, min_size=8, max_size=8)), np.float32)
    value, slope = map(np.asarray, value_and_slope(record)(x))
    assert not np.isnan(value).any()
    assert np.isfinite(slope)[np.isfinite(value)].all()
    assert (slope >= 0).all() or not record.claims.monotonic
