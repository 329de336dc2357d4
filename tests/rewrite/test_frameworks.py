"""The recipes for Linen, NNX, Equinox and Keras, and the state of their models."""

import os

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from tests.diagnose.reference import assert_relu
from tests.rewrite.models import X, assert_close, assert_same_function

pytestmark = pytest.mark.usefixtures("standard_promotion")
slow, flax = pytest.mark.slow, pytest.mark.flax
KEY = jax.random.key(0)


@flax
@slow
def test_the_gates_of_a_linen_lstm():
    from flax import linen as nn

    model = nn.RNN(nn.LSTMCell(4))
    edited = nn.RNN(nn.LSTMCell(4, gate_fn=jnp.cos, activation_fn=jnp.sin))
    swapped = jaxact.swap(model.apply, {"sigmoid": jnp.cos, "tanh": jnp.sin})
    assert_same_function(swapped, edited.apply, model.init(KEY, X[None]), X[None])


@flax
@slow
def test_linen_returns_its_batch_statistics_and_draws_the_same_noise():
    from flax import linen as nn

    def build(f):
        layers = [nn.Dense(5), nn.BatchNorm(False), f, nn.Dropout(0.5, (), False)]
        return nn.Sequential([*layers, nn.LayerNorm(), nn.GroupNorm(1), nn.RMSNorm()])

    variables = build(nn.relu).init(KEY, X)
    options = {"mutable": ["batch_stats"], "rngs": {"dropout": KEY}}
    swapped = jaxact.swap(build(nn.relu).apply, {"relu": jnp.sin})
    assert len(swapped.changes(variables, X, **options).layers) == 1
    expected = build(jnp.sin).apply(variables, X, **options)
    assert_close(swapped(variables, X, **options), expected)


def nnx_model(f):
    from flax import nnx

    rngs = nnx.Rngs(0)
    norm, dropout = nnx.BatchNorm(5, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
    return nnx.Sequential(nnx.Linear(6, 5, rngs=rngs), norm, f, dropout)


@flax
@slow
def test_nnx_state_is_refused_in_place_and_updated_by_the_recipe():
    from flax import nnx

    model, edited = nnx_model(nnx.relu), nnx_model(jnp.sin)
    for call in (
        jaxact.swap(model),
        lambda x: jaxact.monitor(type(model).__call__)(model, x),
    ):
        with pytest.raises(ValueError, match=r"updates `layers/1/mean` .*nnx.split"):
            call(X)
    with pytest.raises(ValueError, match="Pass the module as an argument"):
        jaxact.swap(lambda x: model(x))(X)
    graph, state = nnx.split(model)

    def forward(state, x):
        module = nnx.merge(graph, state, copy=True)
        return module(x), nnx.state(module)

    swapped = jax.jit(jaxact.swap(forward, {"relu": jnp.sin}))
    for _ in range(2):
        y, state = swapped(state, X)
        assert_close(y, edited(X))
    nnx.update(model, state)
    assert_close(*(nnx.state(m, nnx.BatchStat) for m in (model, edited)))


@flax
@slow
def test_an_nnx_model_without_updates_trains_as_it_is():
    from flax import nnx

    def gradient(model, wrap):
        model.eval()
        step = nnx.jit(nnx.grad(lambda m: (wrap(m)(X) ** 2).sum()))
        return jax.tree.leaves(step(model))

    swapped = gradient(
        nnx_model(nnx.relu), lambda m: jaxact.swap(m, {"layers/0": jnp.sin})
    )
    assert_close(swapped, gradient(nnx_model(jnp.sin), lambda m: m))


@flax
@slow
def test_nnx_transformations_inside_a_model_are_no_updates():
    from flax import nnx

    layers = nnx.vmap(lambda key: nnx.Linear(6, 6, rngs=nnx.Rngs(key)))(
        jax.random.split(KEY, 3)
    )

    def build(f):
        step = nnx.remat(lambda h, layer: f(layer(h)))
        return nnx.jit(nnx.scan(step, in_axes=(nnx.Carry, 0), out_axes=nnx.Carry))

    swapped = jaxact.swap(build(nnx.relu), {"relu": jnp.sin})
    assert_close(swapped(X, layers), build(jnp.sin)(X, layers))


@flax
@slow
def test_hijax_variables():
    from flax import nnx

    def build(f):
        with nnx.var_defaults(hijax=True):
            rngs = nnx.Rngs(0)
            return nnx.Sequential(nnx.Linear(6, 5, rngs=rngs), f)

    model = build(nnx.relu)
    assert_close(jaxact.swap(model, {"relu": jnp.sin})(X), build(jnp.sin)(X))
    (layer,) = jaxact.diagnose(model, X).layers
    assert_relu(layer, X @ np.asarray(model.layers[0].kernel[...]))
    if jax.__version_info__ < (0, 12):  # Later, Flax cannot update them under a trace.
        with nnx.var_defaults(hijax=True):
            norm = nnx.BatchNorm(6, rngs=nnx.Rngs(0))
        jaxact.diagnose(norm, X)
        jaxact.swap(norm)(X)
        assert_close(norm.mean[...], X.mean(0) / 100)


@slow
def test_the_tanh_of_an_equinox_gru():
    cell, h = eqx.nn.GRUCell(6, 6, use_bias=False, key=KEY), X[::-1]

    def edited(cell, x, h):
        i, g = (
            jnp.split(v, 3, -1) for v in (x @ cell.weight_ih.T, h @ cell.weight_hh.T)
        )
        reset, keep = jax.nn.sigmoid(i[0] + g[0]), jax.nn.sigmoid(i[1] + g[1])
        new = jnp.sin(i[2] + reset * g[2])
        return new + keep * (h - new)

    swapped = jaxact.swap(lambda cell, x, h: jax.vmap(cell)(x, h), {"tanh": jnp.sin})
    assert_same_function(swapped, edited, cell, X, h)


@slow
def test_keras_is_refused_in_place_and_works_through_stateless_call():
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    def build(name):
        keras.utils.set_random_seed(0)
        layers = keras.layers
        dense = layers.Dense(5, name, name="first")
        parts = [dense, layers.BatchNormalization(), layers.Dropout(0.5)]
        model = keras.Sequential([keras.Input((6,)), *parts, layers.Softmax()])
        groups = model.trainable_variables, model.non_trainable_variables
        return model, [[v.value for v in group] for group in groups]

    (model, state), (edited, _) = build("relu"), build("elu")
    assert_close(jaxact.swap(model, {"relu": "elu"})(X), edited(X))
    with pytest.raises(ValueError, match="stateless_call"):
        jaxact.swap(model)(X, training=True)
    swapped = jax.jit(
        jaxact.swap(model.stateless_call, {"first": "elu"}), static_argnames="training"
    )
    expected = edited.stateless_call(*state, X, training=True)
    assert_close(swapped(*state, X, training=True), expected)
    assert_close([v.value for v in model.non_trainable_variables], state[1])


def test_an_update_to_an_argument_or_an_object_is_refused_and_undone():
    class Model:
        calls, last = 0, None

        def count(self, x):
            self.calls += 1
            return jnp.tanh(x)

        def keep(self, x):
            self.last = x
            return self.count(x)

    def update(state, x):
        state["sum"] += jnp.tanh(x)

    model = Model()
    with pytest.raises(ValueError, match="updates `sum` in place"):
        jaxact.capture(update)({"sum": X}, X)
    with pytest.raises(ValueError, match="updates an array in place"):
        jaxact.capture(model.keep)(X)
    jaxact.capture(model.count)(X)
    assert vars(model) == {"calls": 1}
