"""Which activations draw a deep network's moments to mean 0 and variance 1."""

import hypothesis
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st

import jaxact
from jaxact import meanfield, testing
from tests.support import drawn
from tests.support.catalogue import EVERYWHERE, each, named

SELU = named("selu")
# The domain of Theorem 1 of Klambauer et al. (2017).
small, variances, taus = st.floats(-0.1, 0.1), st.floats(0.8, 1.5), st.floats(0.95, 1.1)


def layer(record, dtype, params, mean, var):
    """The moments of the output for an input from N(mean, var), and d var / d var."""
    x = mean + np.sqrt(var) * drawn.NORMAL
    y, slope = drawn.evaluate(record, x, dtype, params)
    return y.mean(), y.var(), np.mean((y - y.mean()) * slope * (x - mean)) / var


def through_depth(record, dtype, params, var, mean=0.0, omega=0.0, tau=1.0):
    with np.errstate(all="ignore"):
        for _ in range(30):
            mean, var, rate = layer(record, dtype, params, mean * omega, var * tau)
    return mean, var, rate * tau


@each(EVERYWHERE)
def test_the_verdict_is_the_claim(record):
    assert jaxact.describe(record).self_normalizing == record.claims.self_normalizing


@each(EVERYWHERE)
@pytest.mark.usefixtures("x64")
@hypothesis.settings(max_examples=8)
@hypothesis.given(dtype=drawn.dtypes, var=variances)
def test_depth_does_what_is_claimed(record, dtype, var):
    params = drawn.own_parameters(record)
    mean, var, rate = through_depth(record, dtype, params, var)
    settled = abs(mean) <= 0.1 and 0.8 <= var <= 1.5 and rate < 0.95
    # Where the function jumps, its slope misses a part of the rate.
    attracted = settled and not record.claims.jumps
    assert attracted == record.claims.self_normalizing


@pytest.mark.usefixtures("x64")
@hypothesis.given(drawn.dtypes, variances, small, small, taus)
def test_selu_settles_where_theorem_1_says(dtype, var, mean, omega, tau):
    mean, var, rate = through_depth(SELU, dtype, {}, var, mean, omega, tau)
    slack = 0.003 + 2 * float(jnp.finfo(dtype).eps)  # for a finite depth and sample
    assert -0.03106 - slack <= mean <= 0.06773 + slack
    assert 0.80009 - slack <= var <= 1.48617 + slack
    assert rate < 1


@pytest.mark.usefixtures("x64")
@hypothesis.given(drawn.dtypes, st.floats(0.5, 2), variances)
def test_selu_s_constants_choose_the_variance(dtype, target, start):
    params = meanfield.solve_selu(0.0, target)._asdict()
    mean, var, _ = through_depth(SELU, dtype, params, start)
    assert (mean, var) == pytest.approx((0, target), abs=0.02)


@pytest.mark.parametrize(
    ("mean", "var", "holds"),
    [
        (0.09, 1, True),
        (-0.09, 1, True),
        (0.11, 1, False),
        (-0.11, 1, False),
        (0, 0.81, True),
        (0, 0.79, False),
        (0, 1.49, True),
        (0, 1.51, False),
    ],
)
def test_the_verdict_turns_at_the_edges_of_that_domain(mean, var, holds):
    """With weights that sum to 0, this function's fixed point is (mean, var)."""

    def moved(x):
        return var**0.5 * jaxact.selu(x / var**0.5) + mean

    if holds:
        testing.assert_self_normalizing(moved)
    else:
        with pytest.raises(AssertionError, match="depth leads to mean"):
            testing.assert_self_normalizing(moved)
