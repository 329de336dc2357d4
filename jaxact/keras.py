"""Importing this module lets Keras load models that use jaxact's activations.

jaxact imports it by itself whenever it finds that the program has imported Keras.
"""

from collections.abc import Callable
from typing import Any

from jax import Array

from jaxact._core.configured import BuiltIn, Configured
from jaxact._core.extras import needs_extra
from jaxact._lookup import find, get
from jaxact._sources import TORCH_LAYOUTS

with needs_extra(__name__, "keras"):
    from keras import saving  # type: ignore[import-untyped]

__all__: list[str] = []


class _Loader:
    """Stands for the classes that `get` returns, whose modules cannot import Keras."""

    @staticmethod
    def from_config(config: dict[str, Any]) -> Callable[..., Array]:
        if not (config["params"] or config["source"]):
            return find(config["name"])[0].function  # `get` would ask for an argument.
        params = saving.deserialize_keras_object(config["params"])
        return get(config["name"], source=config["source"], **params)


for _class in BuiltIn, Configured, *TORCH_LAYOUTS:
    saving.register_keras_serializable("jaxact")(_class)
    saving.get_custom_objects()[saving.get_registered_name(_class)] = _Loader
