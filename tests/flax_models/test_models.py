"""The plain functions inside Flax models, and `diagnose` on those."""

import functools

import jax
import numpy as np
import pytest
from flax import linen as nn
from flax import nnx

import jaxact
from tests.diagnose.reference import assert_relu, assert_same, normal

pytestmark = [pytest.mark.flax, pytest.mark.usefixtures("standard_promotion")]
X = normal(8, 4)


def seeded(key, shape, dtype):
    """An initializer that needs nothing compiled."""
    return jax.numpy.asarray(normal(*shape), dtype)


class Stack(nnx.Module):
    """Three layers with stacked weights, under nnx.scan and nnx.remat."""

    def __init__(self, activation):
        self.activation = activation
        self.weights = nnx.Param(jax.numpy.asarray(normal(3, 4, 4, scale=0.7)))

    def __call__(self, x):
        @nnx.scan(in_axes=(0, nnx.Carry), out_axes=nnx.Carry)
        @nnx.remat
        def layer(block, x):
            return block.activation(x @ block.weights[...])

        return layer(self, x)


class LinenNet(nn.Module):
    activation: object

    @nn.compact
    def __call__(self, x):
        x = nn.Dense(4, kernel_init=seeded)(x)
        return jaxact.linen.PReLU(name="leak")(self.activation(x))


def assert_trees_close(actual, expected):
    pairs = zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True)
    for a, b in pairs:
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def test_nnx_gradients_under_jit_scan_and_remat_are_those_of_jax_nn():
    step = nnx.jit(nnx.value_and_grad(lambda model: model(X).sum()))
    ours = Stack(jaxact.get("gelu", approximate=False))
    theirs = Stack(functools.partial(jax.nn.gelu, approximate=False))
    assert_trees_close(step(ours), step(theirs))


def test_linen_gradients_are_those_of_jax_nn():
    def gradients(activation):
        model = nn.remat(LinenNet)(activation)
        step = jax.value_and_grad(lambda params: model.apply(params, X).sum())
        return jax.jit(lambda: step(model.init(jax.random.key(0), X)))()

    assert_trees_close(gradients(jaxact.elu), gradients(jax.nn.elu))


def test_diagnose_follows_a_scanned_nnx_model_as_it_trains():
    model = Stack(jaxact.relu)
    compiled = nnx.jit(lambda model, x: model(x))
    for _ in range(2):
        report, h = jaxact.diagnose(model, X), X
        for layer, w in zip(report.layers, np.asarray(model.weights[...]), strict=True):
            assert_relu(layer, h @ w)
            assert layer.place.startswith(__file__)
            h = np.maximum(h @ w, 0)
        assert_same(jaxact.diagnose(compiled, model, X), report)
        model.weights[...] = -model.weights[...]


def test_diagnose_leaves_nnx_state_as_it_was():
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        nnx.BatchNorm(4, rngs=rngs),
        jaxact.nnx.AlphaDropout(0.5, rngs=rngs),
        jaxact.relu,
    )

    def state():
        arrays = nnx.state(model, nnx.Any(nnx.BatchStat, nnx.RngCount))
        return [np.array(value).tolist() for value in jax.tree.leaves(arrays)]

    before = state()
    forms = model, model.__call__, functools.partial(nnx.Sequential.__call__, model)
    layers = [jaxact.diagnose(form, X).layers[0] for form in forms]
    with pytest.raises(ValueError, match="Pass the module as an argument"):
        jaxact.diagnose(lambda x: model(x), X)
    assert state() == before
    y = model(X)
    assert state() != before
    for layer in layers:
        assert_relu(layer, y)


@pytest.mark.slow
def test_diagnose_on_linen_names_the_module():
    model = LinenNet(jaxact.relu)
    params = model.init(jax.random.key(0), X)
    first, second = jaxact.diagnose(model.apply, params, X, mutable=["stats"]).layers
    assert_relu(first, X @ normal(4, 4))
    assert (first.scope, second.scope) == ("LinenNet", "LinenNet/leak")
    assert second.place.startswith(__file__)
    assert_same(
        jaxact.diagnose(model.bind(params), X), jaxact.diagnose(model.apply, params, X)
    )


@pytest.mark.slow
def test_the_softplus_of_xielus_raw_values_has_no_dead_units():
    report = jaxact.diagnose(jaxact.nnx.XIELU(), X)
    assert [row.activation for row in report.layers] == ["softplus"] * 2 + ["xielu"]
    assert report.findings == ()


def test_two_nnx_modules_of_one_class_have_their_own_paths():
    class Head(nnx.Module):
        def __init__(self):
            self.hidden = nnx.Linear(4, 4, kernel_init=seeded, rngs=nnx.Rngs(0))
            self.norm = nnx.LayerNorm(4, rngs=nnx.Rngs(0))

        def __call__(self, x):
            return self.norm(nnx.relu(self.hidden(x)))

    class Agent(nnx.Module):
        def __init__(self):
            self.actor, self.critic = Head(), Head()

        def __call__(self, x):
            return self.actor(x), self.critic(x)

    agent = Agent()
    for call in (agent, X), (agent.__call__, X), (lambda m, x: m(x), agent, X):
        layers = jaxact.diagnose(*call).layers
        assert [layer.scope for layer in layers] == ["actor/hidden", "critic/hidden"]
        assert_relu(layers[1], X @ normal(4, 4))


def test_the_gates_of_a_recurrent_cell_are_one_row_each():
    model = nnx.RNN(nnx.GRUCell(4, 3, rngs=nnx.Rngs(0)))
    layers = jaxact.diagnose(model, normal(2, 20, 4)).layers
    rows = [(layer.activation, layer.examples) for layer in layers]
    assert rows == [("sigmoid", 40), ("sigmoid", 40), ("tanh", 40)]
