"""The promises that must hold on a device whose exp and division are inexact."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from tests.backends import simulated
from tests.support.catalogue import ELEMENTWISE, each, named, normal
from tests.tools import device

OLDEST = "TPU v2 to v5e"  # Each of its errors is the largest.
ON_OLDEST = device.simulating(OLDEST)
QUICK = "gelu(approximate=False)", "logit"
CURVED = [r for r in ELEMENTWISE if r.claims.bounds[0] > 1 or "elu" in r.name]


@pytest.mark.parametrize(
    ("fn", "ulps"), [(jnp.exp, 116), (jnp.log, 4030.5), (lambda x: 3 / x, 198)]
)
def test_a_result_moves_both_ways_by_the_device_s_error(fn, ulps):
    x = np.float32([2.7])
    exact = np.asarray(fn(x))
    moves = [(y - exact) / np.spacing(exact) for (y,) in simulated.runs(OLDEST, fn, x)]
    np.testing.assert_allclose([np.min(moves), np.max(moves)], [-ulps, ulps], atol=1)


def test_the_check_fails_a_function_that_trusts_the_device():
    claims = named("tanh").claims

    @jaxact.activation(claims=claims)
    def trusting(x):
        return jnp.sign(x) * (1 - 2 / (1 + jnp.exp(jnp.minimum(2 * abs(x), 80))))

    _, broken = device.elementwise(*trusting.definition.records, "float16", ON_OLDEST)
    assert "the bound" in broken


@pytest.mark.parametrize("label", QUICK)
def test_float16_keeps_its_bounds(label):
    assert device.elementwise(named(label), "float16", ON_OLDEST)[1] == set()


@each(CURVED)
@pytest.mark.parametrize("dtype", device.DTYPES)
@pytest.mark.slow
def test_the_16_bit_bounds_the_limits_and_the_range_hold(record, dtype):
    worst, broken = device.elementwise(record, dtype, ON_OLDEST)
    assert broken == set()
    assert max(worst) < 1100  # The manual's figure for float32.


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.slow
def test_a_softmax_keeps_its_16_bit_bound(name, dtype):
    assert device.rowwise(name, dtype, ON_OLDEST, lengths=[32])[1] == set()


def test_no_probability_exceeds_1():
    for (p,) in ON_OLDEST(jaxact.softmax, normal(256, 2, scale=10)):
        assert p.max() <= 1
