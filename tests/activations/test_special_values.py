"""Infinities, NaN, kinks, and inputs that have broken other libraries."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact._activations import RECORDS
from jaxact._core import backend
from jaxact._probe.run import derivative
from jaxact._probe.ulp import error, ulp
from tests.support.catalogue import ELEMENTWISE, each, inside, unary, wide

CASES = json.loads((Path(__file__).parent / "data/hard_cases.json").read_text())


@each(ELEMENTWISE)
def test_limits_nan_and_kinks_are_exact(record, x64):
    claims, kinks = record.claims, record.claims.seams
    points = [*claims.domain, *kinks, np.nan]
    inputs = [
        np.array(points, d) for d in ("float64", "float32", "bfloat16", "float16")
    ]

    def both_modes(x):
        return *jax.jvp(record, (x,), (jnp.ones_like(x),)), derivative(record)(x)

    results = jax.jit(lambda: jax.tree.map(both_modes, inputs))()
    hidden = jax.jit(lambda inputs: jax.tree.map(both_modes, inputs))(inputs)
    # The first come from the compiler's constant folding, the second from a run.
    for value, forward, reverse in results + hidden:
        limits = np.array(claims.limits, value.dtype)
        slopes = np.array([*claims.slopes, *kinks.values()], value.dtype)
        np.testing.assert_array_equal(wide(value[:2]), wide(limits))
        np.testing.assert_array_equal(wide(forward[:-1]), wide(slopes))
        np.testing.assert_array_equal(wide(reverse[:-1]), wide(slopes))
        assert np.isnan(wide(value[-1]))


@each(RECORDS)
@pytest.mark.slow
def test_debug_nans_stays_quiet(record):
    size = np.array([0, 1e-30, 1, 90, 1e4, 1e18], np.float32)
    x = jnp.asarray(inside(record, np.concatenate([size, -size])))
    with jax.debug_nans(True):
        y, pull_back = jax.vjp(unary(record), x)
        (gradient,) = pull_back(jnp.ones_like(y))
    assert not np.isnan(y).any()
    assert not np.isnan(gradient).any()


@pytest.mark.parametrize("case", CASES, ids=lambda c: "-".join(map(str, c.values())))
def test_hard_cases(case, x64):
    fn = jaxact.get(case["function"], **case["kwargs"])
    x, order = jnp.asarray(float(case["x"]), case["dtype"]), case["order"]
    actual, expected = derivative(fn, order)(x), float(case["expected"])
    if expected in (0, 1) or not np.isfinite(expected):
        np.testing.assert_array_equal(wide(actual), expected)
        assert not np.signbit(wide(actual)) or x != 0
    elif x.itemsize == 2:
        assert error(actual, expected) <= (0.6, 1)[order]
    else:
        change = derivative(fn, order + 1)(wide(x)) * ulp(x, x.dtype)
        assert error(actual, expected, change=change) <= (5, 6, 16)[order]


@pytest.mark.parametrize("fn", [jaxact.relu, jaxact.relu6, jaxact.hard_shrink])
def test_an_infinite_cotangent_stops_at_a_plateau(fn):
    assert jax.grad(lambda x: jnp.sqrt(fn(x)))(-0.25) == 0


def test_a_zero_parameter_does_not_meet_infinity():
    x = jnp.array([-np.inf, np.inf])
    assert jaxact.leaky_relu(x, 0.0).tolist() == [0, np.inf]
    assert jaxact.silu(x, 0.0).tolist() == [-np.inf, np.inf]
    assert jaxact.silu(x, -1.0).tolist() == [-np.inf, 0]
    assert jaxact.xielu(x, 0.0, 0.5, 0.5).tolist() == [-0.5, np.inf]
    x = jnp.array([-1.0, 0.0, 1e-25, 2.0])
    np.testing.assert_array_equal(jaxact.squareplus(x, 0.0), jaxact.relu(x))
    assert derivative(lambda x: jaxact.squareplus(x, 0.0))(x).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("slope", [-2.0, 0.2, 3.0])
def test_leaky_relu_takes_any_slope(slope):
    x = np.array([-2, 0, 4], np.float32)
    assert jaxact.leaky_relu(x, slope).tolist() == [np.float32(-2 * slope), 0, 4]


def test_the_slope_of_elu_at_0_is_alpha():
    assert jax.grad(jaxact.elu)(0.0, 0.25) == 0.25
    assert jax.grad(jaxact.selu)(0.0, alpha=0.5, scale=3.0) == 1.5
    assert jax.grad(jaxact.celu)(0.0, 0.25) == 1


def test_loss_scaling_rescues_a_slope_that_float16_cannot_hold():
    _, pull_back = jax.vjp(jaxact.sigmoid, jnp.float16(20))
    np.testing.assert_allclose(
        pull_back(jnp.float16(2**15))[0], 2**15 / np.exp(20), 1e-3
    )


def test_a_type_without_inf_saturates():
    x = jnp.array([448, -448], jnp.float8_e4m3fn)
    assert wide(jaxact.squared_relu(x)).tolist() == [448, 0]
    assert wide(jaxact.log_softmax(x)).tolist() == [0, -448]


def test_the_bfloat16_cast_rounds_like_astype():
    halves = np.arange(2**16, dtype=np.uint32)[:, None] << 16
    x = (halves + np.array([0, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)).view("f4")
    x = x[~np.isnan(x) | (x.view("u4") & 0x400000 != 0)]  # Arithmetic's NaNs are quiet.
    rounded = jax.jit(lambda x: backend.cast(x, jnp.bfloat16))(x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(wide(rounded), wide(x.astype(jnp.bfloat16)))
