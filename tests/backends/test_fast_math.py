"""With XLA_FLAGS=--xla_cpu_enable_fast_math=true, LLVM may rearrange any arithmetic."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact._probe.ulp import sweep
from tests.support.catalogue import ELEMENTWISE, each
from tests.support.measure import CEILINGS, against_float64, assert_within

pytestmark = pytest.mark.fast_math


def test_the_flag_is_set():
    assert jax.jit(lambda x, large: (x + large) - large)(jnp.ones(64), 1e30)[0] == 1


@each(ELEMENTWISE)
def test_finite_inputs_stay_under_the_ceilings(record, x64):
    x = sweep("float32", around=record.claims.seams)
    assert_within(CEILINGS, x, against_float64(record, x))


@pytest.mark.parametrize("fn", [jaxact.softmax, jaxact.log_softmax])
def test_small_gradients_survive(fn):
    gradient = jax.grad(lambda x: fn(x)[0])(jnp.array([20.0, 0.0]))
    np.testing.assert_allclose(gradient, [2.0611536e-9, -2.0611536e-9], 1e-5)
