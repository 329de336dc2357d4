"""Each number of a layer, against its definition."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxact
from tests.diagnose.reference import (
    assert_measures,
    assert_relu,
    assert_tanh,
    normal,
)

# Unit 1 is dead, and unit 2 is alive but dormant.
X = normal(40, 6, scale=2) * np.float32([1, 1, 1e-3, 1, 1, 1]) - np.float32(
    [0, 50, 0, 0, 0, 0]
)
LINE = np.linspace(-12, 12, 1200, dtype=np.float32).reshape(-1, 2)


def only_layer(*args, **kwargs):
    (layer,) = jaxact.diagnose(*args, **kwargs).layers
    return layer


def test_the_numbers_of_a_relu_layer():
    layer = only_layer(jaxact.relu, X)
    assert_relu(layer, X)
    assert (layer.activation, layer.shape) == ("relu", (40, 6))
    assert (layer.dead_units.tolist(), layer.dormant_units.tolist()) == ([1], [1, 2])


def test_the_unit_axis_and_the_dormant_threshold_are_options():
    x = X.reshape(4, 10, 6).transpose(0, 2, 1)
    layer = only_layer(jaxact.relu, x, unit_axis=1, dormant_threshold=0)
    assert_relu(layer, x, axis=1, threshold=0)
    assert layer.dormant_units.tolist() == [1]


def gelu_slope(x):
    return special.ndtr(x) + x * stats.norm.pdf(x)


def silu_slope(u):
    return special.expit(u) * (1 + u * special.expit(-u))


# Which entries are saturated, from each slope's closed form. The largest slope of gelu
# is at √2, and that of silu at 2.39936.
SATURATED = [
    ("sigmoid", {}, lambda x: special.expit(x) * special.expit(-x) < 0.0025),
    ("relu6", {}, lambda x: (x <= 0) | (x >= 6)),
    ("soft_sign", {}, lambda x: abs(x) > 9),
    # The slope crosses zero at the minimum, which is no tail.
    (
        "gelu",
        {"approximate": False},
        lambda x: (x < -1) & (-gelu_slope(x) < 0.01 * gelu_slope(2**0.5)),
    ),
    (
        "silu",
        {"beta": -2.0},
        lambda x: (x > 1) & (-silu_slope(-2 * x) < 0.01 * silu_slope(2.39936)),
    ),
    # Flat, but unbounded or not in a tail.
    ("leaky_relu", {"negative_slope": 1e-3}, lambda x: x != x),
    ("soft_shrink", {}, lambda x: x != x),
    ("leaky_relu", {"negative_slope": 0.0}, lambda x: x < 0),
    ("elu", {"alpha": 5.0}, lambda x: x < np.log(0.01)),
    ("elu", {"alpha": 0.1}, lambda x: x < np.log(0.1)),
    # A steep part far narrower than the spacing of the first probes.
    ("hard_tanh", {"min_val": 7.0, "max_val": 7.1}, lambda x: abs(x - 7.05) > 0.05),
    # No largest slope: 1 stands in.
    ("exponential", {}, lambda x: x < np.log(0.01)),
]


@pytest.mark.parametrize(("name", "params", "saturated"), SATURATED)
@pytest.mark.slow
def test_saturation(name, params, saturated):
    layer = only_layer(jaxact.get(name, **params), LINE)
    assert layer.saturated == saturated(LINE.astype(np.float64)).mean()


def test_saturation_follows_traced_parameters_of_each_unit():
    for cap in np.float32([[0.5, 3], [2, 100]]):
        y = np.tanh(LINE.astype(np.float64) / cap)
        layer = only_layer(jaxact.soft_cap, LINE, cap=cap)
        assert_measures(layer, cap * y, 1 - y**2, 1 - y**2 < 0.01)


def test_a_narrow_peak_far_from_zero_is_found():
    x = 5 + LINE / 100
    found = jax.jit(
        lambda x: jaxact.activation_stats(lambda x: jnp.tanh(100 * (x - 5)), x)
    )(x)
    slope = np.cosh(100 * (x.astype(np.float64) - 5)) ** -2
    assert found.saturated == pytest.approx(np.mean(slope < 0.01))


def test_a_gated_unit_has_the_slope_of_its_gate():
    gate, up = X.astype(np.float64), normal(40, 6, seed=1)
    layer = only_layer(jaxact.reglu, up=up, gate=X)
    assert_measures(layer, np.maximum(gate, 0) * up, gate > 0, gate <= 0)

    slope = special.expit(gate) * special.expit(-gate)
    layer = only_layer(jaxact.glu, np.concatenate([up, X]), axis=0)
    assert_measures(layer, special.expit(gate) * up, slope, slope < 0.0025)

    layer = only_layer(jaxact.geglu, X[:, :1], up, approximate=False)
    assert layer.mean_slope == pytest.approx(gelu_slope(gate[:, 0]).mean(), rel=1e-6)


def test_rrelu_has_the_slopes_that_it_drew():
    key, x = jax.random.key(0), X.astype(np.float64)
    y = np.asarray(jaxact.rrelu(key, X))
    assert_measures(only_layer(jaxact.rrelu, key, X), y, y / x, False)


@pytest.mark.parametrize("threshold", [1.0, np.float32([1, -2])])
@pytest.mark.slow
def test_step_has_the_slope_of_its_surrogate(threshold):
    layer = only_layer(jaxact.step, LINE, threshold, surrogate=jaxact.tanh)
    slope = np.cosh(LINE.astype(np.float64) - threshold) ** -2
    assert layer.activation == "step"
    assert_measures(layer, threshold <= LINE, slope, slope < 0.01)


def test_non_finite_outputs_are_counted_and_left_out():
    x = np.float32([[1, np.nan, -1], [3, np.nan, -np.inf], [np.inf, np.nan, -2]])
    layer = only_layer(jaxact.relu, x)
    assert (layer.non_finite, layer.mean) == (4, 0.8)
    assert layer.var == pytest.approx(np.var([1, 3, 0, 0, 0]))
    assert layer.dead_units.tolist() == layer.dormant_units.tolist() == [2]


def test_the_variance_survives_a_large_mean():
    x = 1000 + normal(40, 6, scale=0.1)
    assert only_layer(jaxact.relu, x).var == pytest.approx(x.var(dtype=float), rel=1e-3)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.int32])
@pytest.mark.slow
def test_sums_are_wider_than_a_narrow_input(dtype):
    x = jnp.asarray(np.tile(X, (100, 1)) * 100).astype(dtype)
    assert_relu(only_layer(jaxact.relu, x), x)


def test_float64_stays_float64(x64):
    x = X.astype(np.float64) / 3
    assert only_layer(jaxact.tanh, x).var == pytest.approx(np.tanh(x).var(), rel=1e-13)


def test_a_scalar_is_one_unit():
    layer = only_layer(jaxact.relu, -1.0)
    assert (layer.shape, layer.dead, layer.examples) == ((), 1, 1)


@pytest.mark.slow
def test_activation_stats_merge_under_jit():
    measure = jax.jit(lambda x: jaxact.activation_stats(jnp.tanh, x))
    x = normal(40, 6, scale=2) + np.repeat(np.float32([[1], [-1]]), 20, axis=0)
    merge = jax.jit(lambda a, b: a.merge(b))
    assert_tanh(merge(measure(x[:20]), measure(x[20:])), x)


def test_activation_stats_inside_a_training_step():
    def loss(alpha, x):
        def activation(x):
            return jaxact.prelu(x, alpha)

        found = jaxact.activation_stats(activation, x)
        return activation(x).sum() + found.mean, found

    alpha = np.float32([0.5, 0, 0.5, 0, 0.5, 0.5])
    grad, found = jax.jit(jax.grad(loss, has_aux=True))(alpha, X)
    np.testing.assert_allclose(grad, np.minimum(X, 0).sum(0), rtol=1e-5)
    slope = np.where(X < 0, alpha, 1)
    assert_measures(found, X * slope, slope, slope == 0)


@pytest.mark.slow
def test_eager_activation_stats_compile_once_and_follow_a_closure(caplog):
    shift = np.zeros(X.shape, np.float32)

    def measure():
        return jaxact.activation_stats(lambda x: jaxact.relu(x + shift), X)

    assert_relu(measure(), X)
    with jax.log_compiles():
        measure()
    assert "Compiling" not in caplog.text
    shift += 1
    assert_relu(measure(), X + 1)


@pytest.mark.slow
def test_activation_stats_uses_a_custom_vjp():
    @jax.custom_vjp
    def sign(x):
        return jnp.sign(x)

    sign.defvjp(lambda x: (sign(x), x), lambda x, g: (jnp.where(abs(x) < 1, g, 0),))
    found = jaxact.activation_stats(sign, X, unit_axis=0)
    assert_measures(found, np.sign(X), abs(X) < 1, abs(X) >= 1, axis=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jaxact.activation_stats(3, X), TypeError, "name or a callable"),
        (
            lambda: jaxact.activation_stats(jaxact.relu, [1.0]),
            TypeError,
            "an array or a number",
        ),
        (lambda: jaxact.activation_stats(jaxact.glu, X), ValueError, "elementwise"),
        (lambda: jaxact.activation_stats(jaxact.softmax, X), ValueError, "elementwise"),
        (lambda: jaxact.diagnose(X), TypeError, "must be callable"),
        (lambda: jaxact.diagnose(jaxact.relu, X, unit_axis=2), ValueError, "-2 to 1"),
        (lambda: jaxact.diagnose(jaxact.relu, X, unit_axis=1.0), ValueError, "an int"),
        (lambda: jaxact.diagnose(jaxact.relu, X[:0]), ValueError, "one example"),
        (
            lambda: jaxact.diagnose(jaxact.relu, X, dormant_threshold=np.nan),
            ValueError,
            r"\[0, 1\)",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("shape", [(30_000, 6), (30_011, 6), (4, 6, 90, 91)])
@pytest.mark.slow
def test_a_large_array(shape):
    x = normal(*shape) + 1
    layer = only_layer(jax.nn.relu, x, unit_axis=1)
    assert_relu(layer, x, axis=1)
    assert (layer.min, layer.max) == (0, x.max())
