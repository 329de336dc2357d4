"""A Keras model on JAX, and any other that keeps its state in place."""

import contextlib
import os

import jax
import numpy as np
import pytest

import jaxact
from tests.diagnose.reference import assert_relu, normal

pytestmark = pytest.mark.usefixtures("standard_promotion")
X = normal(40, 6)


@pytest.fixture(scope="module")
def keras():
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    return keras


def network(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((6,)),
            layers.Dense(8, activation="relu", name="first"),
            layers.BatchNormalization(),
            layers.Dropout(0.5),
            layers.Dense(8, activation="gelu", name="second"),
            layers.LayerNormalization(),
            layers.PReLU(name="third"),
            layers.Dense(3, activation="softmax"),
        ],
        name="net",
    )


@pytest.mark.slow
def test_its_activations_and_their_paths(keras):
    model = network(keras)
    layers = jaxact.diagnose(model, X).layers
    assert_relu(layers[0], X @ np.asarray(model.layers[0].kernel.value))
    assert [(layer.activation, layer.scope) for layer in layers] == [
        ("relu", "net/first"),
        ("gelu", "net/second"),
        ("prelu", "net/third"),
    ]


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.slow
def test_training_mode_leaves_it_as_it_was(keras, fails):
    model = network(keras)

    def failing(x, training):
        return model(x, training=training) / "zero"

    before = [np.array(variable.value) for variable in model.variables]
    with pytest.raises(TypeError) if fails else contextlib.nullcontext():
        report = jaxact.diagnose(failing if fails else model, X, training=True)
        assert len(report.layers) == 3
    for variable, value in zip(model.variables, before, strict=True):
        np.testing.assert_array_equal(variable.value, value)
    assert np.isfinite(model(X, training=True)).all()


def test_a_model_that_was_not_built_stays_so(keras):
    model = keras.Sequential([keras.layers.Dense(4, activation="tanh")])
    assert jaxact.diagnose(model, X).layers[0].activation == "tanh"
    assert np.isfinite(model(X)).all()


def test_a_plain_class_is_put_back_too():
    class Model:
        def __init__(self):
            self.calls, self.state = 0, {"means": []}

        def forward(self, x):
            self.calls += 1
            self.state["means"].append(x.mean())
            self.last = jax.nn.relu(x)
            return self.last

    model = Model()
    assert_relu(*jaxact.diagnose(model.forward, X).layers, X)
    assert vars(model) == vars(Model())


def test_a_counter_is_put_back_and_a_function_s_own_cache_is_not():
    cache = {}

    class Model:
        def __init__(self):
            self.calls, self.shapes = 0, []

        def __call__(self, x):
            self.calls += 1
            self.shapes.append(x.shape)
            return jax.nn.relu(x)

    model = Model()
    jaxact.diagnose(model, X)
    jaxact.diagnose(lambda x: model(x) * cache.setdefault("gain", 2), X)
    assert (vars(model), cache) == (vars(Model()), {"gain": 2})


def test_data_in_a_dict_is_data_to_a_keras_model(keras):
    x = keras.Input((6,), name="a")
    model = keras.Model({"a": x}, keras.layers.Dense(4, "relu")(x))
    (layer,) = jaxact.diagnose(model, {"a": X}).layers
    assert (layer.unit_axes, layer.units_guessed) == ((1,), False)
