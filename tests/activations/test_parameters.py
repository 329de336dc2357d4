"""Parameters at the edges of their domains and beyond, and unusual inputs."""

import cmath

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact._activations import RECORDS
from tests.support.catalogue import (
    ELEMENTWISE,
    PARAMETERIZED,
    each,
    jax_nn,
    normal,
    other_settings,
    unary,
)

KEY = jax.random.key(0)
LARGEST = np.finfo(np.float32).max


@each(PARAMETERIZED)
@pytest.mark.slow
def test_a_traced_nan_gives_nan_in_its_own_rows(record):
    x, good = normal(2, 4), other_settings(record, 0.9)
    run = jax.jit(lambda params: unary(record, **params)(x))
    for name in good:
        params = {
            n: np.float32([[v], [np.nan if n == name else v]]) for n, v in good.items()
        }
        assert np.isnan(run(params)).tolist() == [[False] * 4, [True] * 4]


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("softplus", {"beta": -1.0}),
        ("celu", {"alpha": -1.0}),
        ("soft_cap", {"cap": 1e-38}),
        ("entmax", {"alpha": 0.5}),
        ("entmax", {"alpha": 1e30}),
        ("hard_tanh", {"min_val": 2.0}),
        ("rrelu", {"upper": 0.0}),
        ("snake", {"beta": 0.0}),
        ("swiglu", {"limit": -1.0}),
        ("alpha_dropout", {"rate": 1.5}),
        ("gumbel_softmax", {"temperature": -1.0}),
    ],
)
@pytest.mark.slow
def test_a_traced_parameter_outside_its_domain_gives_nan(name, params):
    record = next(r for r in RECORDS if r.name == name)
    x = jnp.array([-100, -2, 2.0])
    y, pull_back = jax.vjp(jax.jit(lambda p: unary(record, **p)(x)), params)
    assert np.isnan(y).all()
    assert np.isnan(*pull_back(jnp.ones(3))[0].values())


@each([r for r in ELEMENTWISE if r.definition.parameters])
@pytest.mark.slow
def test_a_parameter_that_is_only_traced_leaves_the_slopes_at_infinity(record):
    x, params = jnp.array([-np.inf, np.inf]), record.settings()

    @jax.jit
    def slopes(x, params):
        return jax.jvp(lambda x: record(x, **params), (x,), (jnp.ones_like(x),))[1]

    np.testing.assert_allclose(slopes(x, params), record.claims.slopes, 1e-6)


def test_extreme_scales():
    assert jaxact.soft_cap(jnp.array([1.0, -3]), LARGEST).tolist() == [1, -3]
    assert jaxact.celu(-3.0, LARGEST) == -3
    by_cap = jax.grad(jaxact.soft_cap, 1)(2.0**-10, 30.0)
    assert by_cap == pytest.approx(2 / 3 * (2**-10 / 30) ** 3, rel=1e-6)


@pytest.mark.slow
def test_a_schedule_may_reach_a_temperature_of_0():
    x = jnp.array([[0.5, 0, -1, -np.inf]] * 8)
    hard = jaxact.gumbel_softmax(KEY, x, hard=True)
    for temperature in 0.0, 1e-38, 2e-38, 1e-30:
        for fn in jaxact.gumbel_softmax, jax.jit(jaxact.gumbel_softmax):
            y, pull_back = jax.vjp(lambda x, t, fn=fn: fn(KEY, x, t), x, temperature)
            np.testing.assert_array_equal(y, hard)
            assert not any(np.any(gradient) for gradient in pull_back(x.clip(-2)))
    np.testing.assert_array_equal(jaxact.gumbel_softmax(KEY, x, 0), hard)


def test_wide_integers_do_not_wrap():
    wide = np.array([2**31 + 5, 2**40])
    assert jaxact.sigmoid(wide).tolist() == [1, 1]
    assert jaxact.sigmoid(2**70) == jaxact.soft_cap(1.0, 10**10) == 1
    assert jaxact.prelu(-jnp.ones(2), wide).tolist() == [-(2**31), -(2**40)]
    for x in wide, 2**40:
        with pytest.raises(ValueError, match="int32 cannot hold"):
            jaxact.relu(x)


class Box:
    def __init__(self, value):
        self.value = jnp.asarray(value)

    def __jax_array__(self):
        return self.value


def test_anything_with_jax_array():
    y = jaxact.leaky_relu(Box([-2.0, 3]), Box(0.5))
    assert y.tolist() == [-1, 3]
    assert jaxact.softmax(y, where=Box([True, False])).tolist() == [1, 0]


HOLOMORPHIC = {
    *("exponential", "geglu", "gelu", "glu", "identity", "log_sigmoid", "log_softmax"),
    *("mish", "quick_gelu", "sigmoid", "silu", "soft_cap(cap=30.0)", "softmax"),
    *(
        "sigmoid_glu",
        "snake",
        "softmin",
        "softplus",
        "sqrt_softplus",
        "squareplus",
        "swiglu",
        "tanh",
        "tanh_shrink",
    ),
}


@each(RECORDS)
@pytest.mark.slow
def test_complex_input(record, standard_promotion):
    z = jnp.array([0.5 + 0.25j, -1.5 - 0.5j])
    if record.label not in HOLOMORPHIC:
        with pytest.raises(TypeError, match="Pass a real array"):
            unary(record)(z)
        return
    y, tangent = jax.jvp(unary(record), (z,), (z,))
    plain = (
        jaxact.textbook(record.name, **record.keywords)
        if record.claims.textbook
        else jax_nn(record)
    )
    expected = jax.jvp(
        lambda z: plain(*[z] * len(record.definition.inputs)), (z,), (z,)
    )
    assert y.dtype == z.dtype
    np.testing.assert_allclose([y, tangent], expected, 1e-4, 1e-6)


def test_complex_values():
    assert complex(jaxact.gelu(0.5 + 0.25j)) == pytest.approx(
        0.32635 + 0.21859j, abs=1e-5
    )
    assert complex(jaxact.softplus(200 + 1j)) == pytest.approx(200 + 1j)
    assert complex(jaxact.silu(1j, 2.0)) == pytest.approx(1j / (1 + cmath.exp(-2j)))
    with pytest.raises(TypeError, match="`beta` must be real"):
        jaxact.silu(1.0, 1j)
