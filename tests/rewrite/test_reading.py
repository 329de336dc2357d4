"""`capture` and `monitor` read each layer, and leave the model's result as it is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType

import jaxact
from tests.diagnose.reference import assert_relu, assert_tanh
from tests.rewrite import models
from tests.rewrite.models import W, X, assert_close, assert_same_function

pytestmark = pytest.mark.usefixtures("standard_promotion")
slow = pytest.mark.slow


def relu(x):
    return np.maximum(x, 0)


def by_step():
    found, h = [], np.zeros(6)
    for x in X:
        found.append(h @ W[0] + x @ W[1])
        h = relu(found[-1])
    return np.float32(found)


# The inputs of each model's layers, worked out in NumPy.
INPUTS = {
    models.over_layers: [
        X @ W[2],
        relu(X @ W[2]) @ W[1],
        relu(relu(X @ W[2]) @ W[1]) @ W[0],
    ],
    models.over_time: [by_step()],
    **{
        getattr(models, name): [X @ W[0]]
        for name in ("compiled", "branching", "checkpointed", "sharded")
    },
}
each_model = pytest.mark.parametrize(
    ("build", "f"),
    [
        (models.over_layers, jax.nn.relu),
        *(pytest.param(build, jax.nn.relu, marks=slow) for build in [*INPUTS][1:]),
        pytest.param(models.sharded, jaxact.relu, marks=slow),
    ],
)


@each_model
def test_capture_gives_each_layer_s_input_and_output(build, f):
    y, layers = jax.jit(jaxact.capture(build(f)))(W, X)
    assert_close(y, build(f)(W, X))
    assert [*layers] == [f"{n}_relu" for n in range(len(INPUTS[build]))]
    for layer, x in zip(layers.values(), INPUTS[build], strict=True):
        assert_close((layer.x, layer.y), (x, relu(x)))
        assert layer.ran.all()


@each_model
def test_monitor_measures_each_layer_and_leaves_the_gradient(build, f):
    def loss(w, x):
        return models.total(build(f)(w, x))

    gradient, stats = jax.jit(jax.grad(jaxact.monitor(loss), has_aux=True))(W, X)
    assert_close(gradient, jax.jit(jax.grad(loss))(W, X))
    assert [*stats] == [f"{n}_relu" for n in range(len(INPUTS[build]))]
    for layer, x in zip(stats.values(), INPUTS[build], strict=True):
        assert_relu(jax.device_get(layer), x)


def test_a_gradient_flows_through_what_is_captured():
    def penalty(w, x):
        return jaxact.capture(models.checkpointed(jnp.tanh))(w, x)[1]["0_tanh"].y

    assert_same_function(penalty, lambda w, x: jnp.tanh(x @ w[0]))


def test_a_branch_not_taken_keeps_its_key():
    def model(w, x):
        return jnp.tanh(models.branching(jax.nn.relu)(w, x))

    _, layers = jaxact.capture(model)(W, -X)
    assert {k: bool(v.ran) for k, v in layers.items()} == {
        "0_relu": False,
        "1_tanh": True,
    }
    assert [*jaxact.diagnose(model, W, -X).to_dict()][1] == "1_tanh/mean"


@slow
def test_a_branch_not_taken_has_no_examples_and_no_dead_units():
    stats = jaxact.monitor(models.branching(jax.nn.relu))(W, -X)[1]["0_relu"]
    assert (stats.examples, stats.dead) == (0, 0)


def test_capture_selects_layers_and_refuses_a_while_loop():
    def model(w, x):
        return jnp.tanh(models.looping(jax.nn.relu)(w, x))

    assert [*jaxact.capture(model, "tanh")(W, X)[1]] == ["1_tanh"]
    with pytest.raises(NotImplementedError, match="0_relu is inside the while loop at"):
        jaxact.capture(model)(W, X)


@slow
@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_while_loop_is_measured_on_the_steps_that_it_took(is_mapped):
    seen = []
    for n, h in enumerate(X):
        for _ in range(int(np.ceil(2 + X[n if is_mapped else 0, 0]))):
            seen.append(h @ W[0])
            h = np.tanh(seen[-1])
    model = models.looping(jnp.tanh)
    model = jax.vmap(model, (None, 0)) if is_mapped else model
    (layer,) = jaxact.diagnose(model, W, X).layers
    assert_tanh(layer, seen)
    assert layer.max == pytest.approx(np.tanh(seen).max())
    assert_tanh(jax.jit(jaxact.monitor(model))(W, X)[1]["0_tanh"], seen)


@slow
def test_a_custom_derivative_is_read_and_kept():
    def forward(w, x):
        return models.looping(jax.nn.relu)(w, x).sum()

    loss = jax.custom_vjp(forward)
    loss.defvjp(lambda w, x: (forward(w, x), None), lambda _, t: (t * W, t * X))
    gradient, stats = jax.jit(jax.grad(jaxact.monitor(loss), has_aux=True))(W, X)
    assert_close(gradient, W)
    assert stats["0_relu"].examples == 3 * len(X)


@slow
def test_they_work_under_vmap_and_scan():
    batches, model = np.stack([X, 2 * X + 1]), models.plain(jax.nn.relu)
    layers = jax.vmap(jaxact.capture(model), (None, 0))(W, batches)[1]
    assert_close(layers["0_relu"].x, batches @ W[0])
    monitored = jaxact.monitor(model)
    for stats in (
        jax.jit(jax.vmap(monitored, (None, 0)))(W, batches)[1],
        lax.map(lambda x: monitored(W, x)[1], batches),
    ):
        assert_close(stats["0_relu"].mean, relu(batches @ W[0]).mean((1, 2)))


@slow
@pytest.mark.parametrize("by_hand", [False, True])
def test_explicit_sharding(by_hand):
    def layer(w, x):
        return jax.nn.relu(lax.cond(w.size > 0, jnp.matmul, jnp.matmul, x, w))

    specs = jax.P(None, "units"), jax.P("data")
    with jax.set_mesh(
        jax.make_mesh((4, 2), ("data", "units"), (AxisType.Explicit,) * 2)
    ):
        args = [*map(jax.device_put, (W[0], X), specs)]
        if by_hand:
            layer = jax.shard_map(layer, out_specs=jax.P("data", "units"))
        stats = jax.jit(jaxact.monitor(layer))(*args)[1]["0_relu"]
        x = jax.jit(jaxact.capture(layer))(*args)[1]["0_relu"].x
    assert_relu(jax.device_get(stats), X @ W[0])
    assert_close(x, X @ W[0])


@slow
def test_loops_and_branches_inside_a_shard_map():
    def inner(w, x):
        h = lax.cond(w[0, 0, 0] != 0, lambda: jax.nn.relu(x @ w[0]), lambda: x)
        step = lambda s: (s[0] + 1, jnp.tanh(s[1] @ w[1]))  # noqa: E731
        return lax.while_loop(lambda s: s[0] < 1, step, (0, h))[1]

    mesh = jax.make_mesh((4,), ("data",), (AxisType.Auto,))
    spec = jax.P("data")
    model = jax.shard_map(inner, mesh=mesh, in_specs=(jax.P(), spec), out_specs=spec)
    real = np.arange(8) % 3 > 0
    stats = jax.jit(jaxact.monitor(model))(W, X, example_mask=real)[1]
    assert_relu(stats["0_relu"], X[real] @ W[0])
    assert_tanh(stats["1_tanh"], relu(X[real] @ W[0]) @ W[1])


@pytest.mark.parametrize("unit", [lambda g, u: jax.nn.relu(g) * u, jaxact.reglu])
def test_a_gated_unit_gives_its_gate_and_its_product(unit):
    _, layers = jaxact.capture(lambda w, x: unit(x @ w[0], x @ w[1]))(W, X)
    assert_close(layers["0_reglu"][:2], (X @ W[0], relu(X @ W[0]) * (X @ W[1])))


@slow
def test_learned_parameters_and_surrogates_keep_their_gradients():
    def loss(w, x):
        h = jaxact.prelu(x @ w[0], w[1, 0])
        h = jnp.where(h > 0, h, w[1, 1] * h)
        return jaxact.step(h, surrogate=lambda v: jnp.tanh(w[1, 2] * v)).sum()

    gradient, stats = jax.jit(jax.grad(jaxact.monitor(loss), has_aux=True))(W, X)
    assert_close(gradient, jax.grad(loss)(W, X))
    assert [*stats] == ["0_prelu", "1_prelu", "2_step"]
