"""Which activations have a mean of 0 under N(0, 1), and why."""

import math

import hypothesis
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st

import jaxact
from jaxact import testing
from jaxact._probe.ulp import sweep
from tests.support import drawn, oracle
from tests.support.catalogue import ELEMENTWISE, EVERYWHERE, each

ODD = [r for r in ELEMENTWISE if r.claims.symmetry == "odd"]


@each(EVERYWHERE)
def test_the_claim_is_that_of_the_formula(record):
    y = oracle.in_float64(record, drawn.NORMAL)
    assert record.claims.zero_centered == (abs(y.mean()) <= 0.01 * y.std())
    assert jaxact.describe(record).zero_centered == record.claims.zero_centered


@each(EVERYWHERE)
@pytest.mark.usefixtures("x64")
@hypothesis.given(dtype=drawn.dtypes, std=st.floats(0.25, 2), data=st.data())
def test_rounding_adds_no_bias(record, dtype, std, data):
    """The mean in any dtype is the formula's, so a centered function stays centered."""
    params = data.draw(drawn.parameters(record))
    x = (std * drawn.NORMAL).astype(dtype).astype(float)
    value, _ = drawn.evaluate(record, x, dtype, params)
    true = oracle.in_float64(record, x, **params)
    # A plateau rounds the same way for every input, by up to half an ULP.
    rounding = float(jnp.finfo(dtype).eps) * (2 if dtype == "float32" else 0.5)
    allowed = (rounding + 1e-13) * abs(true).mean() + float(
        jnp.finfo(dtype).smallest_subnormal
    )
    assert abs(value.mean() - true.mean()) <= allowed


@each(ODD)
@pytest.mark.usefixtures("x64")
@hypothesis.given(dtype=drawn.dtypes, data=st.data())
def test_an_odd_function_is_centered_to_the_last_bit(record, dtype, data):
    params = data.draw(drawn.parameters(record))
    if "min_val" in params:
        params = params | {"min_val": -params["max_val"]}
    x = np.r_[
        data.draw(testing.strategies.arrays(dtype, 8)).astype(float), drawn.NORMAL[::8]
    ]
    value, slope = drawn.evaluate(record, x, dtype, params)
    mirrored_value, mirrored_slope = drawn.evaluate(record, -x, dtype, params)
    np.testing.assert_array_equal(mirrored_value, -value)
    np.testing.assert_array_equal(mirrored_slope, slope)


@each(ODD)
def test_odd_on_a_sweep(record):
    x = sweep("float32", around=record.claims.seams)
    np.testing.assert_array_equal(record(-x), -record(x))


@pytest.mark.parametrize("offset", [-0.011, -0.009, 0.009, 0.011, -3, 3])
def test_the_verdict_turns_at_one_percent_of_a_deviation(offset):
    def shifted(x):
        return 5 * (x + offset)

    centered = math.fabs(offset) < 0.01
    assert jaxact.describe(shifted).zero_centered == centered
    if centered:
        testing.assert_zero_centered(shifted)
    else:
        with pytest.raises(AssertionError, match="is not zero-centered"):
            testing.assert_zero_centered(shifted)
