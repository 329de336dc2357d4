"""How `diagnose` tells units from examples, and examples from padding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxact
from tests.diagnose.reference import assert_relu, assert_tanh, normal

pytestmark = pytest.mark.usefixtures("standard_promotion")
either_relu = pytest.mark.parametrize("relu", [jax.nn.relu, jaxact.relu])
X, W = normal(40, 6), normal(6, 6, seed=1, scale=0.4)
HALF = np.float32([0, -50] * 3)
IMAGES, KERNEL = normal(32, 6, 6, 6), normal(6, 6, 3, 3, seed=1, scale=0.2)


def convolve(x, kernel=KERNEL):
    return lax.conv(x, kernel, (1, 1), "SAME") + HALF[:, None, None]


@either_relu
@pytest.mark.slow
def test_each_layer_has_the_units_of_its_own_weights(relu):
    def model(x):
        return relu(relu(convolve(x)).mean((2, 3)) @ W + HALF)

    first, second = jaxact.diagnose(model, IMAGES).layers
    assert_relu(first, convolve(IMAGES), axis=1)
    assert (first.unit_axes, first.dead, second.unit_axes) == ((1,), 0.5, (1,))


def test_weights_that_read_a_layer_tell_its_units_too():
    x = IMAGES + HALF[:, None, None]
    assert_relu(
        *jaxact.diagnose(lambda x: convolve(jax.nn.relu(x)), x).layers, x, axis=1
    )


def test_weights_on_the_left():
    report = jaxact.diagnose(lambda p, x: jax.nn.relu(p["w"] @ x), {"w": W}, X.T)
    assert_relu(*report.layers, W @ X.T, axis=0)


COLUMNS = abs(X.T)
ROWS = abs(W[:4]) * np.float32([[1], [-1], [-1], [-1]])  # Three dead units of four.


@pytest.mark.parametrize(
    ("model", "args", "is_guess"),
    [
        (lambda w, x: jax.nn.relu(w @ x), (ROWS, COLUMNS), True),
        (lambda W_in, h: jax.nn.relu(W_in @ h), (ROWS, COLUMNS), True),
        (lambda a, inputs: jax.nn.relu(a @ inputs), (ROWS, COLUMNS), True),
        (jax.jit(lambda w, x: jax.nn.relu(w @ x)), (ROWS, COLUMNS), True),
        (lambda w: jax.nn.relu(COLUMNS.T @ w), (ROWS.T,), True),
        (lambda input_proj, h: jax.nn.relu(h @ input_proj), (ROWS.T, COLUMNS.T), True),
        (lambda a, b, c: jax.nn.relu(a @ b + c), (ROWS, COLUMNS, 0 * W[:4, :1]), False),
        (lambda a, b: jax.nn.relu(a @ b) @ W[:4], (COLUMNS.T, ROWS.T), False),
    ],
)
@pytest.mark.slow
def test_structure_tells_the_weights_and_a_name_only_breaks_a_tie(
    model, args, is_guess
):
    (layer,) = jaxact.diagnose(model, *args).layers
    assert_relu(layer, ROWS @ COLUMNS, axis=0)
    assert (layer.dead, layer.units_guessed) == (0.75, is_guess)


def test_a_keyword_has_a_name_too():
    def model(**arrays):
        return jax.nn.relu(arrays["w"] @ arrays["h"])

    assert jaxact.diagnose(model, w=ROWS, h=COLUMNS).layers[0].dead == 0.75


@pytest.mark.parametrize(
    ("model", "args"),
    [
        (lambda a, b: jax.nn.relu(a @ b), (ROWS, COLUMNS)),
        (lambda a, x: jax.nn.relu(a @ x), (W, COLUMNS)),  # It may be a graph's.
        (lambda w: jax.nn.relu(w @ COLUMNS), (ROWS,)),  # It may be a latent code.
    ],
)
def test_the_report_says_where_it_had_to_guess(model, args):
    report = jaxact.diagnose(model, *args)
    assert report.layers[0].units_guessed
    assert [finding.kind for finding in report.findings] == ["unknown_units"]
    assert "%?" in str(report)
    assert not jaxact.diagnose(model, *args, unit_axis=0).layers[0].units_guessed


def test_weights_that_follow_an_adjacency_matrix_make_the_units():
    edges = normal(40, 40, seed=2)
    report = jaxact.diagnose(lambda a, x, v: jax.nn.relu(a @ x @ v), edges, X, W[:, :4])
    assert (report.layers[0].unit_axes, report.layers[0].units_guessed) == ((1,), False)


@either_relu
def test_experts_that_differ_only_in_their_bias(relu):
    bias = np.zeros((4, 6), np.float32)
    bias[2] = -50

    def experts(bias, x):
        return jax.vmap(lambda b: relu(x @ W + b))(bias)

    (layer,) = jaxact.diagnose(experts, bias, X).layers
    assert (layer.unit_axes, layer.dead, layer.dead_experts) == ((0, 2), 0.25, [2])


def test_an_adjacency_matrix_is_no_weights():
    edges = normal(40, 40, seed=2)
    report = jaxact.diagnose(lambda a, x: jax.nn.relu(a @ (x @ W)), edges, X)
    assert report.layers[0].unit_axes == (1,)


@pytest.mark.slow
def test_unit_axis_overrides_and_takes_a_tuple():
    def model(x):
        return jax.nn.relu(convolve(x))

    (layer,) = jaxact.diagnose(model, IMAGES, unit_axis=(-1, 1)).layers
    dead = (np.asarray(convolve(IMAGES)) <= 0).all((0, 2))
    np.testing.assert_array_equal(layer.dead_units, np.argwhere(dead))
    stats = jaxact.activation_stats("relu", convolve(IMAGES), unit_axis=(1, 3))
    np.testing.assert_array_equal(stats.dead_mask, dead)
    assert jaxact.diagnose(model, IMAGES, unit_axis=-1).layers[0].dead == 0


@either_relu
def test_vmap_over_the_units(relu):
    assert_relu(
        *(rows := jaxact.diagnose(jax.vmap(relu, 1, 1), X + HALF).layers), X + HALF
    )
    assert rows[0].dead == 0.5


def test_a_formula_that_vmap_transposes_halfway():
    def model(x):
        return jnp.where((h := W @ x + 0) > 0, h, 0.0)

    (layer,) = jaxact.diagnose(jax.vmap(model), X).layers
    assert layer.activation == "relu"
    assert_relu(layer, X @ W.T)


@either_relu
@pytest.mark.parametrize("count", [4, 16])
@pytest.mark.slow
def test_a_dead_expert_is_named(relu, count):
    weights, bias = normal(count, 6, 6, seed=2), np.zeros((count, 6), np.float32)
    bias[2] = -50

    def experts(params, x):
        return jax.vmap(lambda w, b: relu(x @ w + b) @ w)(*params).sum(0)

    report = jaxact.diagnose(experts, (weights, bias), X)
    assert (report.layers[0].dead, report.layers[0].dead_experts) == (1 / count, [2])
    assert "expert 2" in report.findings[0].message


def recurrent(relu):
    def model(params, x):
        def step(h, x):
            return relu(x @ params["input"] + h @ params["state"]), None

        return lax.scan(step, jnp.zeros((len(x), 6)), x.swapaxes(0, 1))[0]

    return model


def unrolled(x):
    sums, h = [], np.zeros((len(x), 6))
    for t in range(x.shape[1]):
        sums.append(x[:, t] @ W + h @ W.T / 2)
        h = np.maximum(sums[-1], 0)
    return np.stack(sums, 1)


CELL = {"input": W, "state": W.T / 2}


@either_relu
def test_a_scan_over_time_is_one_layer(relu):
    x = normal(4, 200, 6)
    report = jaxact.diagnose(recurrent(relu), CELL, x)
    assert_relu(*report.layers, unrolled(x))
    assert (report.layers[0].iteration, report.findings) == ((), ())


def test_layers_around_time_and_layers_by_index():
    weights, x = normal(3, 6, 6, seed=2, scale=0.4), normal(5, 8, 6)

    def stacked(x):
        def layer(i, x):
            w = jnp.asarray(weights)[i]
            return lax.scan(lambda _, x: (None, jnp.tanh(x @ w)), None, x)[1]

        return lax.fori_loop(0, 3, layer, x)

    layers = jaxact.diagnose(stacked, x).layers
    assert [layer.iteration for layer in layers] == [(0,), (1,), (2,)]
    for layer, w in zip(layers, weights, strict=True):
        assert_tanh(layer, x @ w)
        x = np.tanh(x @ w)


def test_pixels_are_not_independent_examples():
    def model(x):
        return jax.nn.relu(convolve(x))

    few, more = (jaxact.diagnose(model, half) for half in np.split(IMAGES, 2))
    assert (few.layers[0].examples, few.layers[0].independent_examples) == (16 * 36, 16)
    (finding,) = few.findings
    assert "only 16 examples are too few" in finding.message
    assert "learning rate" not in str(finding)
    assert "learning rate" in few.merge(more).findings[0].cure


REAL = np.arange(8) < np.array([[8], [2], [5], [1], [8], [3], [7], [4]])
TOKENS = np.where(REAL[..., None], normal(8, 8, 6) + HALF, np.nan).astype(np.float32)


@either_relu
@pytest.mark.parametrize(
    "layout", [lambda x: x, lambda x: x.swapaxes(0, 1), lambda x: x.reshape(-1, 6)]
)
@pytest.mark.slow
def test_padding_is_left_out(relu, layout):
    def model(x, mask, where):
        assert (mask, where) == ("m", "w")
        return relu(layout(x))

    report = jaxact.diagnose(model, TOKENS, mask="m", where="w", example_mask=REAL)
    assert_relu(*report.layers, TOKENS[REAL])
    assert (report.layers[0].dead, report.layers[0].masked) == (0.5, True)


def test_padding_is_left_out_of_a_scan_over_time():
    x = normal(8, 8, 6)
    report = jaxact.diagnose(recurrent(jax.nn.relu), CELL, x, example_mask=REAL)
    assert_relu(*report.layers, unrolled(x)[REAL])


def test_a_layer_that_the_mask_does_not_fit_is_marked():
    def model(ids):
        return jnp.tanh(jax.nn.relu(jnp.asarray(X)[ids])[:, 0] @ W)

    ids = np.arange(64).reshape(8, 8) % 40
    report = jaxact.diagnose(model, ids, example_mask=REAL.astype(np.int32))
    assert_relu(report.layers[0], X[ids][REAL])
    assert_tanh(report.layers[1], np.maximum(X[ids[:, 0]], 0) @ W)
    assert [layer.masked for layer in report.layers] == [True, False]
    assert "8×6*" in str(report)


@pytest.mark.slow
def test_activation_stats_leaves_out_padding():
    measure = jax.jit(lambda x, m: jaxact.activation_stats("relu", x, example_mask=m))
    assert_relu(measure(TOKENS, REAL), TOKENS[REAL])
    assert measure(TOKENS, REAL & False).dead == 0


@pytest.mark.parametrize(
    ("call", "mask", "error", "message"),
    [
        (jaxact.activation_stats, REAL[:3], ValueError, "does not fit"),
        (jaxact.diagnose, REAL & False, ValueError, "nothing to measure"),
        (jaxact.diagnose, REAL / 2, TypeError, "booleans"),
    ],
)
def test_a_bad_mask(call, mask, error, message):
    with pytest.raises(error, match=message):
        call(jaxact.relu, TOKENS, example_mask=mask)


def test_units_and_pixels_survive_reshaping():
    def grouped(x):
        return jax.nn.standardize(convolve(x).reshape(32, 2, -1)).reshape(x.shape)

    (layer,) = jaxact.diagnose(lambda x: jax.nn.relu(grouped(x)), IMAGES).layers
    assert_relu(layer, grouped(IMAGES), axis=1)
    assert layer.independent_examples == 32

    def as_rows(x):
        return jax.nn.relu(jnp.moveaxis(convolve(x), 1, -1).reshape(-1, 6))

    (layer,) = jaxact.diagnose(as_rows, IMAGES).layers
    assert (layer.dead, layer.independent_examples) == (0.5, 32)
