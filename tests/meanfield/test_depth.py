import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact import meanfield
from tests.meanfield.oracle import hermite

WIDTH, DEPTH = 1024, 8


@pytest.fixture(scope="module")
def noise():
    """Standard normal weights, biases, inputs and output gradients."""
    rng = np.random.default_rng(0)
    shapes = (DEPTH, WIDTH, WIDTH), (DEPTH, 1, WIDTH), (64, WIDTH), (64, WIDTH)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize(
    ("name", "weight_var", "bias_var"),
    [
        ("tanh", 4.0, 0.05),
        ("selu", 1.0, 0.0),
        ("gelu", 1.0, 0.3),
        ("sigmoid", 9.0, 1.0),
    ],
)
@pytest.mark.slow
def test_propagate_matches_a_sampled_network(name, weight_var, bias_var, noise):
    weights, biases, z, gradient = noise
    predicted = meanfield.propagate(
        name,
        DEPTH,
        weight_var=weight_var,
        bias_var=bias_var,
        input_mean=0.5,
        input_var=2,
    )
    scale = math.sqrt(weight_var / WIDTH)
    activate = jax.jit(jax.vmap(jax.vmap(jax.value_and_grad(jaxact.get(name)))))
    h, slopes = 0.5 + math.sqrt(2) * z, []
    for layer in range(DEPTH):
        x = scale * (h @ weights[layer]) + math.sqrt(bias_var) * biases[layer]
        h, slope = map(np.asarray, activate(x))
        slopes.append(slope)
        # A variance over 1,024 correlated units has a standard error of 4% to 10%.
        assert x.var() == pytest.approx(predicted.preactivation_var[layer], rel=0.15)
        assert h.var() == pytest.approx(predicted.var[layer], rel=0.2)
        assert h.mean() == pytest.approx(predicted.mean[layer], abs=0.06)
    for layer in reversed(range(DEPTH)):
        below = scale * ((gradient * slopes[layer]) @ weights[layer].T)
        gain = np.mean(below**2) / np.mean(gradient**2)
        assert gain == pytest.approx(predicted.gradient_gain[layer], rel=0.1)
        gradient = below


def test_propagate_matches_relus_closed_form():
    layers = meanfield.propagate("relu", 60, weight_var=3, bias_var=0.5, input_mean=1)
    q = 7.5 * 1.5 ** np.arange(60) - 1
    np.testing.assert_allclose(layers.preactivation_var, q, 1e-9)
    np.testing.assert_allclose(layers.mean, np.sqrt(q / (2 * math.pi)), 1e-9)
    np.testing.assert_allclose(layers.var, q * (0.5 - 0.5 / math.pi), 1e-9)
    np.testing.assert_allclose(layers.gradient_gain, 1.5, 1e-9)


def test_vanishing_and_exploding_show():
    vanishing = meanfield.propagate("relu", 40, weight_var=2e-10).preactivation_var
    np.testing.assert_allclose(vanishing[:25], 2e-10 * 1e-10 ** np.arange(25), 1e-9)
    assert vanishing[-1] == 0
    for fn, weight_var in ("relu", 2e10), (jnp.exp, 1):
        exploding = meanfield.propagate(fn, 40, weight_var=weight_var).var
        assert exploding[0] < exploding[1] < exploding[-1] == math.inf


def test_edge_of_chaos_for_tanh():
    edge = meanfield.edge_of_chaos("tanh", 0.05)
    assert edge == pytest.approx((1.76095464, 0.57004788, True), abs=6e-9)
    layers = meanfield.propagate("tanh", 60, weight_var=edge.weight_var, bias_var=0.05)
    assert layers.preactivation_var[-1] == pytest.approx(edge.var, rel=1e-9)
    assert layers.gradient_gain[-1] == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("relu", (2, 1, True)), ("tanh", (1, 0, True)), ("gelu", (4, 0, False))],
)
def test_edge_of_chaos_without_biases(name, expected):
    assert meanfield.edge_of_chaos(name, 0) == pytest.approx(expected)


def test_an_unstable_edge_is_reported():
    weight_var, q, stable = meanfield.edge_of_chaos("gelu", 0.05)
    expect, _, g, slope, _ = hermite(lambda z: jaxact.gelu(math.sqrt(q) * z))
    assert weight_var * expect(g * g) + 0.05 == pytest.approx(q, rel=1e-9)
    assert weight_var * expect(slope**2) / q == pytest.approx(1, rel=1e-9)
    assert not stable
    start = (1.01 * q - 0.05) / weight_var
    layers = meanfield.propagate(
        "gelu", 20, weight_var=weight_var, bias_var=0.05, input_var=start
    )
    assert layers.preactivation_var[-1] > 1.02 * q


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: meanfield.edge_of_chaos("relu", 0.05), "no solution"),
        (lambda: meanfield.edge_of_chaos("relu", 1e-8), "no solution"),
        (lambda: meanfield.edge_of_chaos("hard_shrink", 0.05), "jumps"),
        (lambda: meanfield.edge_of_chaos("tanh", -1), "not be negative"),
        (lambda: meanfield.propagate("tanh", 3, weight_var=-1), "not be negative"),
        (lambda: meanfield.propagate("tanh", 10**9), "depth must be from"),
        (lambda: meanfield.propagate(lambda x: jnp.exp(x * x / 8), 9), "diverges"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
