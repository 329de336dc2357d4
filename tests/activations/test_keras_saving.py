"""A Keras model that uses jaxact's activations saves and loads."""

import copy
import importlib
import inspect
import os
import pickle
import pydoc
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
    jaxact.get("PReLU", source="torch", alpha=np.float32([0.1, 0.2, 0.3, 0.4])),
    jaxact.get("Softmax", source="torch"),
    jaxact.get("hard_tanh", max_val=np.inf),
    jaxact.get("softmax", axis=(0, 1), where=np.array([True, False, True, True])),
    jaxact.get("step", surrogate="sigmoid"),
    jaxact.get("step", surrogate=jaxact.get("softplus", beta=2.0)),
]


@pytest.fixture(scope="module")
def keras():
    os.environ["KERAS_BACKEND"] = "jax"
    return importlib.import_module("keras")


def side_by_side(keras, layers):
    x = keras.Input((4,))
    return keras.Model(x, [layer(x) for layer in layers])


def save_and_load(keras, model, path):
    model.save(path)
    return keras.saving.load_model(path)


@pytest.mark.parametrize("way", ["file", "pickle", "clone"])
def test_each_kind_of_argument_comes_back(keras, way, tmp_path):
    model = side_by_side(keras, map(keras.layers.Activation, ACTIVATIONS))
    loaded = {
        "file": lambda: save_and_load(keras, model, tmp_path / "model.keras"),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
        "clone": lambda: keras.models.clone_model(model),
    }[way]()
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


def test_an_activation_still_acts_as_a_function():
    gelu = jaxact.gelu
    assert pickle.loads(pickle.dumps(gelu)) is copy.deepcopy(gelu) is gelu
    assert (gelu.__name__, repr(gelu)) == ("gelu", "<function jaxact.gelu>")
    assert inspect.getfullargspec(gelu).args == ["x", "approximate"]
    assert "gelu(" in pydoc.render_doc(gelu, renderer=pydoc.plaintext)
    assert "def gelu(" in inspect.getsource(gelu)


def test_an_activation_of_your_own_is_a_function_like_any_other(keras):
    mine = jaxact.activation(jaxact.soft_sign)
    config = keras.activations.serialize(mine)
    assert keras.activations.deserialize(config, {"soft_sign": mine}) is mine


def run(code, path):
    command = [sys.executable, "-c", f"path = {str(path)!r}\n{code}"]
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "imports",
    [
        "import keras, jaxact",
        "import jaxact, keras; jaxact.relu",
        "import jaxact.keras, keras",
    ],
)
def test_a_fresh_process_loads_it(keras, imports, tmp_path, request):
    model = side_by_side(keras, [keras.layers.Dense(4, fn) for fn in ACTIVATIONS])
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "arrays.npz", x=X, y=model(X))
    code = f"""
{imports}
import numpy as np
model = keras.saving.load_model(path + "/model.keras")
arrays = np.load(path + "/arrays.npz")
from contextlib import nullcontext
from jaxact import portable
with portable() if {request.config.option.portable} else nullcontext():  # as here
    np.testing.assert_array_equal(model(arrays["x"]), arrays["y"])
"""
    assert (result := run(code, tmp_path)).returncode == 0, result.stderr


@pytest.mark.slow
def test_keras_may_come_last_and_never_takes_its_own_function(tmp_path):
    code = """
from jaxact import gelu
import keras
keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, gelu)]).save(path)
assert keras.saving.load_model(path).layers[0].activation is gelu
"""
    path = tmp_path / "model.keras"
    assert (result := run(code, path)).returncode == 0, result.stderr
    unaware = run("import keras; keras.saving.load_model(path)", path)
    assert "first run `import jaxact.keras`" in unaware.stderr
