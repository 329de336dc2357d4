"""A Keras model that uses jaxact's activations saves and loads."""

import importlib
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import jaxact
from tests.support.catalogue import normal

pytestmark = pytest.mark.usefixtures("standard_promotion")
X = normal(5, 4, scale=2)
ACTIVATIONS = [
    jaxact.gelu,  # Keras's functions of these two names have other defaults.
    jaxact.leaky_relu,
    jaxact.get("LeakyReLU", source="keras"),
    jaxact.get("gelu", source="torch"),
    jaxact.get("prelu", alpha=np.array([0.1, 0.2, 0.3, 0.4], np.float32)),
    jaxact.get("hard_tanh", max_val=np.inf),
    jaxact.get("softmax", axis=(0, 1), where=np.array([True, False, True, True])),
    jaxact.get("step", surrogate="sigmoid"),
    jaxact.get("step", surrogate=jaxact.get("softplus", beta=2.0)),
]


@pytest.fixture(scope="module")
def keras():
    os.environ["KERAS_BACKEND"] = "jax"
    importlib.import_module("jaxact.keras")
    return importlib.import_module("keras")


def side_by_side(keras, layers):
    x = keras.Input((4,))
    return keras.Model(x, [layer(x) for layer in layers])


def save_and_load(keras, model, path):
    model.save(path)
    return keras.saving.load_model(path)


@pytest.mark.parametrize("copy", ["file", "pickle", "clone"])
def test_each_kind_of_argument_comes_back(keras, copy, tmp_path):
    model = side_by_side(keras, map(keras.layers.Activation, ACTIVATIONS))
    loaded = {
        "file": lambda: save_and_load(keras, model, tmp_path / "model.keras"),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
        "clone": lambda: keras.models.clone_model(model),
    }[copy]()
    assert [layer.activation for layer in loaded.layers[1:]] == ACTIVATIONS


def test_every_function_comes_back_and_keras_keeps_its_own(keras):
    own = [keras.activations.gelu, keras.activations.leaky_relu]
    for fn in [*(getattr(jaxact, name) for name in jaxact.names()), *own]:
        assert keras.activations.deserialize(keras.activations.serialize(fn)) is fn


def test_each_kind_of_layer_gives_the_same_outputs(keras, tmp_path):
    layers = keras.layers
    model = side_by_side(
        keras,
        [
            layers.Dense(3, "gelu"),
            layers.Dense(3, jaxact.gelu),
            layers.Dense(3, jaxact.get("Softmax", source="torch")),
            layers.Lambda(jaxact.leaky_relu),
            layers.Lambda(jaxact.get("elu", alpha=0.5)),
        ],
    )
    loaded = save_and_load(keras, model, tmp_path / "model.keras")
    np.testing.assert_equal(*([*map(np.asarray, m(X))] for m in (model, loaded)))


def run(code, path):
    code = f"import keras, numpy as np, jaxact\npath = {str(path)!r}\n{code}"
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@pytest.mark.slow
def test_a_fresh_process_loads_it(keras, tmp_path):
    model = side_by_side(keras, [keras.layers.Dense(4, fn) for fn in ACTIVATIONS])
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "arrays.npz", x=X, y=model(X))
    code = """
import jaxact.keras
model = keras.saving.load_model(path + "/model.keras")
arrays = np.load(path + "/arrays.npz")
np.testing.assert_array_equal(model(arrays["x"]), arrays["y"])
"""
    run(code, tmp_path)


@pytest.mark.slow
def test_a_model_saved_without_the_import_needs_its_functions_named(keras, tmp_path):
    code = """
fns = jaxact.gelu, "gelu", jaxact.get("elu", alpha=0.5)
keras.Sequential([keras.Input((4,)), *map(keras.layers.Activation, fns)]).save(path)
"""
    run(code, path := tmp_path / "model.keras")
    with pytest.raises(TypeError, match="Could not locate function 'gelu'"):
        keras.saving.load_model(path)
    loaded = keras.saving.load_model(path, custom_objects={"gelu": jaxact.gelu})
    expected = [jaxact.gelu, keras.activations.gelu, jaxact.get("elu", alpha=0.5)]
    assert [layer.activation for layer in loaded.layers] == expected
