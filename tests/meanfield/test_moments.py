import functools
import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import jaxact
from jaxact import meanfield
from tests.meanfield.oracle import exact, exact_moments

VARIANCES = st.floats(-6, 4).map(lambda exponent: 10.0**exponent)


def assert_moments(actual, expected, tolerance=1e-9):
    mean, var = expected
    assert actual.mean == pytest.approx(mean, abs=tolerance * math.sqrt(var), rel=1e-14)
    assert actual.var == pytest.approx(var, rel=tolerance, abs=0)


@pytest.mark.parametrize("var", [1e-6, 1.0, 1e4])
@pytest.mark.parametrize(
    ("fn", "formula", "breaks"),
    [
        ("sigmoid", lambda x: 1 / (1 + mpmath.exp(-x)), (-40, -8, -2, 2, 8, 40)),
        ("elu", lambda x: x if x > 0 else mpmath.expm1(x), (-40, -8, 0)),
        # At a variance of 10⁴ this is the identity but for a sliver.
        ("hard_shrink", lambda x: x if abs(x) > 0.5 else 0, (-0.5, 0.5)),
    ],
    ids=["sigmoid", "elu", "hard_shrink"],
)
def test_moments_match_mpmath(fn, formula, breaks, var):
    mean = 0.5003
    breaks = [b for b in breaks if abs(b - mean) < 14 * math.sqrt(var)]
    expected = exact_moments(formula, mean, var, breaks)
    assert_moments(meanfield.moments(fn, mean, var), expected)


@given(st.floats(-4, 4), VARIANCES)
@pytest.mark.slow
def test_a_jump_is_found_anywhere(z, var):
    mean = 1.234 - z * math.sqrt(var)
    p = norm.sf(z)
    actual = meanfield.moments(lambda x: x > 1.234, mean, var)
    assert_moments(actual, (p, p * (1 - p)))


@given(st.floats(-4, 4), VARIANCES)
def test_a_kink_is_found_anywhere(z, var):
    std = math.sqrt(var)
    first = norm.pdf(z) - z * norm.sf(z)
    second = (1 + z * z) * norm.sf(z) - z * norm.pdf(z)
    actual = meanfield.moments(lambda x: jnp.maximum(x + 2.71, 0), -2.71 - z * std, var)
    assert_moments(actual, (std * first, var * (second - first**2)))


def test_hundreds_of_jumps():
    # Sheppard's correction, exact here to far below float64's precision.
    assert_moments(meanfield.moments(jnp.round, 0.3, 400), (0.3, 400 + 1 / 12))


def test_mass_far_in_the_tail_is_counted():
    expected = math.exp(40), math.expm1(80) * math.exp(80)
    assert meanfield.moments(jnp.exp, 0, 80) == pytest.approx(expected, rel=1e-9)


def test_singularities_that_do_not_matter():
    sinc = meanfield.moments(lambda x: jnp.sin(x) / x)
    assert sinc.mean == pytest.approx(math.sqrt(math.pi / 2) * math.erf(0.5**0.5))
    log = meanfield.moments(lambda x: jnp.log(abs(x)))
    assert_moments(log, (-(np.euler_gamma + math.log(2)) / 2, math.pi**2 / 8))
    naive = meanfield.moments(lambda x: jnp.log(1 + jnp.exp(x)), 0, 2500)
    assert_moments(naive, meanfield.moments("softplus", 0, 2500))


def test_no_variance_in_gives_none_out():
    assert meanfield.moments("tanh", 0.5, 0) == (pytest.approx(math.tanh(0.5)), 0)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-6), ("bfloat16", 4e-3)]
)
def test_a_callable_that_rounds_gets_the_precision_it_has(dtype, tolerance):
    actual = meanfield.moments(lambda x: jax.nn.gelu(x.astype(dtype)))
    assert_moments(actual, meanfield.moments("gelu"), tolerance)


@pytest.mark.parametrize(
    ("name", "nfnet", "centered", "plain"),
    [
        ("relu", 1.7139589, 1.71285855, 1.41421356),
        ("gelu", 1.7015043, 1.70091656, 1.53358052),
        ("silu", 1.7881293, 1.78718722, 1.67653247),
        ("tanh", 1.5939118, 1.59253742, 1.59253742),
        ("sigmoid", 4.8038354, 4.80131337, 1.84622855),
        ("elu", 1.2716005, 1.27084342, 1.24519830),
        ("selu", 1.0008515, 1, 1),
    ],
)
def test_gains(name, nfnet, centered, plain):
    assert meanfield.gain(name) == pytest.approx(plain, abs=6e-9)
    assert meanfield.gain(name, centered=True) == pytest.approx(centered, abs=6e-9)
    assert meanfield.gain(name, centered=True) == pytest.approx(nfnet, rel=1e-3)


def test_variance_slope():
    exact_gelu = functools.partial(jaxact.gelu, approximate=False)
    assert meanfield.variance_slope("relu") == pytest.approx(1, abs=1e-12)
    assert meanfield.variance_slope(exact_gelu) == pytest.approx(1.1441, abs=5e-5)

    def power(q):
        return exact(lambda x: (x / (1 + mpmath.exp(-x))) ** 2, 0, q)

    h = 2.0**-16
    silu = (power(1 + h) - power(1 - h)) / (2 * h) / power(1)
    assert meanfield.variance_slope("silu") == pytest.approx(float(silu), rel=1e-9)


def test_variance_slope_counts_a_jump_and_ignores_a_surrogate():
    def fn(x):
        return jaxact.step(x, 1.0, surrogate=jaxact.identity)

    expected = norm.pdf(1) / 2 / norm.sf(1)
    assert meanfield.variance_slope(fn) == pytest.approx(expected, rel=1e-9)


def test_initializer_for_relu_is_hes():
    key, shape = jax.random.key(0), (72, 16)
    ours = jax.jit(lambda key: meanfield.initializer("relu")(key, shape))(key)
    np.testing.assert_allclose(ours, jax.nn.initializers.he_normal()(key, shape), 1e-6)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((3, 3, 64, 128), {}, 1.53358052**2 / 576),
        ((256, 128), {"mode": "fan_out", "centered": True}, 1.70091656**2 / 128),
        ((128, 256), {"in_axis": 1, "out_axis": 0}, 1.53358052**2 / 256),
    ],
)
def test_initializer_variance(shape, options, expected):
    init = meanfield.initializer("gelu", distribution="uniform", **options)
    weights = jax.jit(init, static_argnums=(1, 2))(jax.random.key(0), shape, "float16")
    assert (weights.shape, weights.dtype) == (shape, jnp.float16)
    assert np.asarray(weights, np.float64).var() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x: jnp.exp(x * x / 4), "diverges"),
        (lambda x: 1 / x, "diverges"),
        (lambda x: abs(x) ** -0.5, "diverges"),
        (lambda x: 1 / (x - 0.3), "diverges.*|near x = 0.3"),
        (jnp.sqrt, "not finite"),
        (lambda x: jnp.sin(1e9 * x), "did not converge: it is too noisy"),
        (jnp.zeros_like, "has no gain"),
    ],
)
def test_gain_refuses_what_has_none(fn, message):
    with pytest.raises(ValueError, match=message):
        meanfield.gain(fn)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: meanfield.moments("relu", var=-1), ValueError, "not be negative"),
        (
            lambda: meanfield.moments("relu", math.nan),
            ValueError,
            "mean must be finite",
        ),
        (lambda: meanfield.moments("relu", "0"), TypeError, "one real number"),
        (lambda: meanfield.moments("relu", np.ones(2)), TypeError, "one real number"),
        (
            lambda: jax.jit(lambda m: meanfield.moments("relu", m))(0.0),
            TypeError,
            "traced",
        ),
        (lambda: meanfield.gain("relu", centered="no"), ValueError, "True or False"),
        (lambda: meanfield.gain(jnp.ones_like, centered=True), ValueError, "constant"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
