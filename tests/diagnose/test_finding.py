"""Which functions `diagnose` takes for activations, and what it calls them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.special import log_ndtr, ndtr
from scipy import special

import jaxact
from tests.diagnose.reference import assert_measures, assert_relu, assert_tanh, normal

pytestmark = pytest.mark.usefixtures("standard_promotion")
X, W, V = normal(40, 6), normal(6, 6, seed=1), normal(6, 6, seed=2)
LABELS = np.arange(40) % 6


def gpt2_gelu(x):
    return 0.5 * x * (1 + jnp.tanh(jnp.sqrt(2 / jnp.pi) * (x + 0.044715 * x**3)))


def rational(x):
    top, bottom = jnp.array([1.2, 1.6, 0.5, 0.02]), jnp.array([2.4, 0.0, 1.0])
    return jnp.polyval(top, x) / jnp.polyval(bottom, x)


def by_select(x):
    return jnp.select([x < 0, x >= 0], [0.1 * x, x])


def by_pieces(x):
    return jnp.piecewise(x, [x < 0], [lambda v: 0.1 * v, lambda v: v])


def layer_of(f, dtype=jnp.float32):
    return jaxact.diagnose(lambda x: f((x @ W + 1).astype(dtype)) @ V.astype(dtype), X)


def names(report):
    return [layer.activation for layer in report.layers]


def found(model, *args):
    """The same names, without the cost of measuring."""
    layers = jaxact.swap(model).changes(*args or [X]).layers
    return [layer.key.partition("_")[2] for layer in layers]


JAX_NN = """
elu gelu hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid mish relu relu6 selu
sigmoid silu soft_sign softplus sparse_plus sparse_sigmoid squareplus tanh
"""


@pytest.mark.parametrize("name", JAX_NN.split())
@pytest.mark.slow
def test_each_of_jax_nn_is_one_row_with_the_numbers_of_its_twin(name):
    (layer,) = layer_of(getattr(jax.nn, name)).layers
    assert (layer.activation, layer.owner) == (name, "jax")
    h = jnp.asarray(X @ W + 1)
    y, slope = np.array(jax.jvp(getattr(jaxact, name), (h,), (jnp.ones_like(h),)))
    expected = y.mean(), y.min(), y.max(), slope.mean()
    actual = layer.mean, layer.min, layer.max, layer.mean_slope
    assert actual == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (gpt2_gelu, "gelu"),
        (lambda x: x * (1 + lax.erf(x / 2**0.5)) / 2, "gelu"),
        (lambda x: x * jax.nn.sigmoid(1.702 * x), "quick_gelu"),
        (lambda x: x * jnp.tanh(jax.nn.softplus(x)), "mish"),
        (lambda x: 1 / (1 + jnp.exp(-x)), "sigmoid"),
        (lambda x: jnp.log1p(jnp.exp(x)), "softplus"),
        (lambda x: jax.nn.relu(x) ** 2, "squared_relu"),
        (lambda x: jnp.maximum(x, 0.2 * x), "leaky_relu"),
        (lambda x: 5 * jnp.tanh(x / 5), "soft_cap"),
        (lambda x: jnp.clip(x, 0, 20), "hard_tanh"),
        (lambda x: jnp.where(x >= 0, x, W[:1] * x), "prelu"),
        (lambda x: jax.nn.gelu(x.astype(jnp.float32)).astype(x.dtype), "gelu"),
        (lambda x: x + jnp.sin(x) ** 2, "snake"),
        (lambda x: x + jnp.sin(W[:1] * x) ** 2 / (W[:1] + 1e-9), "snake"),
        (lambda x: x + jnp.cos(x) ** 2, "formula"),
        (lambda x: jnp.exp(-(x**2)), "formula"),
        (lambda x: jnp.sin(30 * x), "formula"),
        (lambda x: x * jnp.tanh(jnp.exp(x)), "formula"),
        (lambda x: jnp.tanh(jax.nn.relu(x)), "relu tanh"),
        (lambda x: jaxact.tanh(jax.nn.relu(x)) + x, "relu tanh"),
        (lambda x: jax.nn.elu(jnp.nan_to_num(x)), "elu"),
        (lambda x: 2 * x + 1, ""),
        (lambda x: x * ndtr(x), "gelu"),
        (log_ndtr, "formula"),
        (lambda x: jnp.copysign(jnp.log1p(abs(x)), x), "formula"),
        (rational, "formula"),
        (jax.vmap(rational), "formula"),
        (by_select, "leaky_relu"),
        (jax.vmap(by_select), "leaky_relu"),
        (jax.vmap(by_select, 1, 1), "leaky_relu"),
        (by_pieces, "leaky_relu"),
        (jax.vmap(by_pieces), "leaky_relu"),
        (lambda x: x * (x > 0).any(-1, keepdims=True), ""),
    ],
)
@pytest.mark.slow
def test_a_formula_is_named_by_its_values(f, expected):
    assert found(lambda x: f(x @ W + 1) @ V) == expected.split()


@pytest.mark.parametrize("f", [rational, by_select, by_pieces, log_ndtr])
@pytest.mark.slow
def test_what_jax_writes_with_loops_stacks_or_bits_is_measured(f):
    (layer,) = layer_of(f).layers
    h = jnp.asarray(X @ W + 1)
    y, slope = np.array(jax.jvp(f, (h,), (jnp.ones_like(h),)))
    assert (layer.mean, layer.mean_slope) == pytest.approx(
        (y.mean(), slope.mean()), 1e-4
    )


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
@pytest.mark.slow
def test_names_survive_rounded_constants(dtype):
    for f, name in (gpt2_gelu, "gelu"), (jax.nn.selu, "selu"), (jax.nn.silu, "silu"):
        assert names(layer_of(f, dtype)) == [name]


@pytest.mark.slow
def test_whose_it_is():
    mine = jaxact.activation(lambda z: jnp.tanh(z))
    report = jaxact.diagnose(lambda x: mine(jaxact.elu(gpt2_gelu(jnp.tanh(x)))), X)
    assert [row.owner for row in report.layers] == ["jax", "yours", "jaxact", "yours"]


def test_the_numbers_of_an_unknown_formula():
    (layer,) = jaxact.diagnose(lambda x: jnp.exp(-(x**2)), 2 * X).layers
    x = 2 * X.astype(np.float64)
    slope = -2 * x * np.exp(-(x**2))
    flat = (abs(slope) < 0.01 * (2 / np.e) ** 0.5) & (abs(x) > 1)
    assert_measures(layer, np.exp(-(x**2)), slope, flat)


@pytest.mark.parametrize("gelu", [jaxact.gelu, jax.nn.gelu])
def test_a_dead_branch_of_a_sum_is_not_hidden(gelu):
    report = jaxact.diagnose(lambda x: gelu(jax.nn.relu(x - 100) + x), X)
    assert names(report) == ["relu", "gelu"]
    assert_relu(report.layers[0], X - 100)
    assert [(f.kind, f.layers) for f in report.findings] == [("dead", (0,))]


def test_a_frozen_layer_is_not_dead():
    assert_tanh(*layer_of(lambda h: lax.stop_gradient(jnp.tanh(h))).layers, X @ W + 1)


def test_a_custom_derivative_is_the_slope_and_may_change():
    for gain in 1, 2:
        sign = jax.custom_vjp(lambda x: jnp.sign(x))
        sign.defvjp(lambda x: (jnp.sign(x), None), lambda _, g, k=gain: (k * g,))
        assert layer_of(sign).layers[0].mean_slope == gain
    (layer,) = layer_of(lambda h: h + lax.stop_gradient(jax.nn.relu(h) - h)).layers
    assert layer.mean_slope == 1


@pytest.mark.parametrize("silu", [jax.nn.silu, jaxact.silu])
def test_a_gate_times_a_second_projection_is_one_gated_unit(silu):
    (layer,) = jaxact.diagnose(lambda x: silu(x @ W) * (x @ V), X).layers
    gate = (X @ W).astype(np.float64)
    y = gate * special.expit(gate) * (X @ V)
    assert layer.activation == "swiglu"
    assert (layer.mean, layer.min, layer.max) == pytest.approx(
        (y.mean(), y.min(), y.max()), rel=1e-4
    )


def test_the_gates_of_an_lstm_are_rows_of_their_own():
    def cell(x, c):
        i, f, g = jnp.split(x @ W, 3, -1)
        return jnp.tanh(jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g))

    assert found(cell, X, X[:, :2]) == [
        "sigmoid",
        "sigmoid",
        "tanh",
        "tanh",
    ]


def test_a_gate_on_pooled_features_is_a_layer():
    def excite(x):
        return x * jax.nn.sigmoid(x.mean(1) @ W)[:, None]

    assert found(excite, X.reshape(8, 5, 6)) == ["sigmoid"]


def rotary(h):
    angles = LABELS[:, None] * jnp.exp(-jnp.arange(6.0))
    return h * jnp.cos(angles) + h[:, ::-1] * jnp.sin(angles)


@pytest.mark.parametrize(
    "part",
    [
        jax.nn.softmax,
        jax.nn.log_softmax,
        jaxact.softmax,
        jaxact.sparsemax,
        lambda h: jax.nn.softmax(h, where=X > 0),
        lambda h: (e := jnp.exp(h)) / e.sum(-1, keepdims=True),
        lambda h: h - jax.nn.logsumexp(h, -1, keepdims=True),
        jax.nn.standardize,
        lambda h: (h - h.mean(0)) / h.std(0),
        lambda h: h * lax.rsqrt((h * h).mean(-1, keepdims=True) + 1e-6),
        lambda h: h / jnp.maximum(jnp.linalg.norm(h, axis=-1, keepdims=True), 1e-9),
        lambda h: h * jnp.sin(W[0]),
        lambda h: h + jax.random.normal(jax.random.key(0), h.shape),
        lambda h: jax.nn.dot_product_attention(*[h[:, None]] * 3, is_causal=True)[:, 0],
        rotary,
    ],
)
@pytest.mark.slow
def test_what_is_no_activation(part):
    layers = found(lambda x: jax.nn.elu(part(jnp.tanh(x @ W) @ V) @ V))
    assert layers == ["tanh", "elu"]


def attention(x):
    h = x @ W
    scores = (h * V[0]).sum(-1)[:, None] + (h * V[1]).sum(-1)
    return jax.nn.softmax(jax.nn.leaky_relu(scores, 0.2)) @ h


def biased(x):
    return lax.scan(lambda h, b: (jax.nn.relu(h + b), None), x, V[:2])[0]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (biased, "relu relu"),
        (attention, "leaky_relu"),
        (lambda x: jax.nn.gelu(x @ W + V[0]).mean(0), "gelu"),
        (lambda x: jnp.exp(-((x @ W) ** 2)).mean(0), "formula"),
        (lambda x: (jax.nn.relu(x @ W) ** 2).mean(0), "squared_relu"),
        (lambda x: jnp.hstack([jnp.sin(h := x @ W), jnp.cos(h)]), "formula formula"),
        (lambda x: jax.nn.relu(1 - jnp.tanh(x @ W) @ V[0]).mean(), "tanh relu"),
        (lambda x: jnp.log(jax.nn.sigmoid((x @ W * x).sum(-1)) + 0.1), "sigmoid"),
        (lambda x: x @ W * jax.nn.softplus(V[0]), "softplus"),
    ],
)
def test_a_row_is_a_fact_whatever_the_function_is_for(model, expected):
    assert found(model) == expected.split()


@pytest.mark.parametrize(
    "head",
    [
        jnp.sum,
        lambda h: (h**2).mean(),
        lambda h: ((h - X) ** 2).mean(),
        lambda h: jax.nn.standardize(h.mean(0)),
        lambda h: None,
    ],
)
def test_the_last_layer_before_a_loss_or_a_pool_counts(head):
    report = jaxact.diagnose(lambda x: head(jax.nn.relu(x @ W + x)), X)
    assert_relu(*report.layers, X @ W + X)


def test_what_is_left_out_is_listed():
    report = jaxact.diagnose(lambda x: jax.nn.softmax(jnp.maximum(x @ W, x @ V)), X)
    reasons = {skipped.reason for skipped in report.skipped}
    assert {"softmax", "function of several arrays"} <= reasons
    assert all(skipped.place.startswith(__file__) for skipped in report.skipped)
    assert "function of several arrays (1)" in " ".join(str(report).split())


@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey])
def test_drawing_noise_from_an_argument_is_no_activation(make):
    def noisy(x, key):
        return jnp.tanh((x + jax.random.normal(key, x.shape)) @ W)

    assert found(noisy, X, make(0)) == ["tanh"]


@pytest.mark.slow
def test_swiglu_s_limit_and_offset_leave_the_gate_s_own_slope():
    unit = jaxact.get("swiglu", beta=1.702, limit=0.5, offset=-0.5)
    (layer,) = jaxact.diagnose(lambda x: unit(x @ W, x @ V), X).layers
    gate = (X @ W).astype(np.float64)
    u = 1.702 * np.minimum(gate, 0.5)
    s = special.expit(u)
    y = u / 1.702 * s * (np.clip(X @ V, -0.5, 0.5) - 0.5)
    slope = np.where(gate > 0.5, 0, s + u * s * (1 - s))
    assert layer.activation == "swiglu"
    assert (layer.mean, layer.mean_slope) == pytest.approx(
        (y.mean(), slope.mean()), 1e-4
    )


@pytest.mark.parametrize(
    "name", [pytest.param("logit", marks=pytest.mark.slow), "softplus_inverse"]
)
def test_the_end_of_a_domain_is_no_plateau(name):
    (layer,) = jaxact.diagnose(jaxact.get(name), special.expit(X)).layers
    assert (layer.activation, layer.saturated) == (name, 0)


@pytest.mark.slow
def test_a_snake_and_a_sigmoid_glu_are_layers_and_a_sink_is_not():
    def model(x):
        h = jaxact.snake(x @ W, W[0], 2.0)
        return jaxact.softmax(jaxact.sigmoid_glu(x @ V, h), sink=1.0)

    assert names(jaxact.diagnose(model, X)) == ["snake", "sigmoid_glu"]


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x, m, a: jnp.where(m, jax.nn.relu(x), jnp.tanh(x)), "relu tanh"),
        (
            lambda x, m, a: jnp.where(m, jax.nn.relu(x), jnp.exp(-(x**2))),
            "relu formula",
        ),
        (lambda x, m, a: jnp.where(m, jax.nn.relu(x), x), "relu"),
        (lambda x, m, a: x * jnp.where(m, jax.nn.sigmoid(x), jnp.tanh(x)), "formula"),
        (lambda x, m, a: a * (jax.nn.relu(x) - (y := jnp.tanh(x))) + y, "relu tanh"),
    ],
)
@pytest.mark.slow
def test_a_mask_or_a_weight_hides_no_branch(f, expected):
    report = jaxact.diagnose(lambda x: f(x, x[:, :1] > 0, W[:1]), X)
    assert names(report) == expected.split()
    if expected.startswith("relu"):
        assert_relu(report.layers[0], X)
