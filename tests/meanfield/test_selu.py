"""SELU's self-normalization and zero-centering.

The checks of the theorems of Klambauer et al. 2017 are numerical, not proofs.
"""

import functools
import math

import jax
import mpmath
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import jaxact
from jaxact import meanfield
from tests.meanfield.oracle import exact_moments

ALPHA, SCALE = 1.6732632423543772848, 1.0507009873554804934
SMALL = st.floats(-0.1, 0.1)
MEANS = {"tanh": 0, "selu": 0, "elu": 0.1605, "relu": 0.3989, "sigmoid": 0.5}


def is_fixed(fn):
    return meanfield.moment_map(fn, 0, 1) == pytest.approx((0, 1), abs=1e-6)


def test_the_constants_are_derived():
    alpha, scale = meanfield.solve_selu()
    assert alpha == pytest.approx(ALPHA, abs=1e-12)
    assert scale == pytest.approx(SCALE, abs=1e-12)


@pytest.mark.parametrize(("mean", "var"), [(0.3, 2), (-3, 0.25), (0, 1e-6), (5, 1e4)])
def test_constants_for_other_moments(mean, var):
    alpha, scale = meanfield.solve_selu(mean, var)
    breaks = [b for b in (-40, -8, 0) if abs(b - mean) < 14 * math.sqrt(var)]
    actual = exact_moments(
        lambda x: scale * (x if x > 0 else alpha * mpmath.expm1(x)), mean, var, breaks
    )
    assert actual[0] == pytest.approx(mean, abs=1e-9 * math.sqrt(var))
    assert actual[1] == pytest.approx(var, rel=1e-9, abs=0)


@pytest.mark.parametrize(("mean", "var"), [(0, 0), (50, 1)])
def test_constants_that_are_not_determined(mean, var):
    with pytest.raises(ValueError, match="no solution"):
        meanfield.solve_selu(mean, var)


def test_zero_one_is_fixed_for_selu_alone():
    assert is_fixed("selu")
    assert not is_fixed("relu")
    assert not is_fixed("elu")
    assert not is_fixed(functools.partial(jaxact.selu, scale=1.02 * SCALE))


def test_the_published_jacobian():
    point = meanfield.fixed_point("selu")
    assert point.verdict == "attracted"
    assert (point.mean, point.var) == pytest.approx((0, 1), abs=1e-12)
    np.testing.assert_allclose(point.jacobian, [[0, 0.088834], [0, 0.782648]], 0, 1e-6)
    assert np.linalg.norm(point.jacobian, 2) == pytest.approx(0.7877, abs=5e-5)


@given(st.floats(-1, 1), st.floats(0.02, 16))
def test_zero_one_attracts(mean, var):
    for _ in range(40):
        mean, var = meanfield.moment_map("selu", mean, var)
    assert (mean, var) == pytest.approx((0, 1), abs=2e-3)


@given(SMALL, SMALL, st.floats(0.8, 1.5), st.floats(0.95, 1.1))
@example(0.1, 0.1, 1.5, 1.1)
@example(-0.1, 0.1, 0.8, 0.95)
def test_theorem_1_a_stable_fixed_point(mean, omega, var, tau):
    point = meanfield.fixed_point("selu", omega=omega, tau=tau)
    assert point.verdict == "attracted"
    assert -0.03106 <= point.mean <= 0.06773
    assert 0.80009 <= point.var <= 1.48617
    mapped = meanfield.moment_map("selu", mean, var, omega=omega, tau=tau)
    target = point.mean, point.var
    assert math.dist(mapped, target) <= 0.95 * math.dist((mean, var), target) + 1e-9


@given(st.floats(-1, 1), SMALL, st.floats(3, 16), st.floats(0.8, 1.25))
@example(1, 0.1, 3, 1.25)
def test_theorem_2_a_large_variance_falls(mean, omega, var, tau):
    assert meanfield.moment_map("selu", mean, var, omega=omega, tau=tau).var < var


@given(SMALL, SMALL, st.floats(0.02, 0.16), st.floats(0.8, 1.25))
@example(0.1, 0.1, 0.16, 0.8)
def test_theorem_3_a_small_variance_rises(mean, omega, var, tau):
    assert meanfield.moment_map("selu", mean, var, omega=omega, tau=tau).var > var


@pytest.mark.parametrize(("name", "mean"), MEANS.items())
def test_mean_under_a_standard_normal(name, mean):
    tolerance = 5e-5 if name in ("elu", "relu") else 1e-12
    assert meanfield.moments(name).mean == pytest.approx(mean, abs=tolerance)


@given(st.floats(width=32, allow_nan=False))
def test_tanh_is_odd(x):
    pair = np.asarray(jaxact.tanh(np.float32([x, -x])))
    assert pair[0] == -pair[1]


def test_sampling_agrees():
    """The independent check: float32, random numbers, and no quadrature."""
    z = np.random.default_rng(0).standard_normal(2**20, np.float32)
    for name, mean in MEANS.items():
        y = np.asarray(jaxact.get(name)(z), np.float64)
        assert y.mean() == pytest.approx(mean, abs=4e-3)
        assert y.var() == pytest.approx(meanfield.moments(name).var, rel=0.01)


def test_a_deep_lecun_normal_network_stays_near_zero_one():
    @jax.jit
    def moments_by_layer(x, key):
        def layer(h, key):
            h = jaxact.selu(h @ jax.nn.initializers.lecun_normal()(key, (256, 256)))
            return h, (h.mean(), h.var())

        return jax.lax.scan(layer, x, jax.random.split(key, 100))[1]

    x = np.random.default_rng(0).standard_normal((64, 256), np.float32)
    means, variances = moments_by_layer(x, jax.random.key(0))
    np.testing.assert_allclose(means, 0, atol=0.1)
    np.testing.assert_allclose(variances, 1, atol=0.15)
