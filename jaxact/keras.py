"""Import this module to let Keras save and load models that use jaxact's activations.

Keras loads only what has been registered with it, so import it before either step.
"""

from collections.abc import Callable
from typing import Any

from jax import Array

from jaxact._activations import DEFINITIONS
from jaxact._core.configured import Configured
from jaxact._core.extras import needs_extra
from jaxact._lookup import get
from jaxact._sources import TorchSoftmax

with needs_extra(__name__, "keras"):
    from keras import saving  # type: ignore[import-untyped]

__all__: list[str] = []


class _Loader:
    """Stands for the classes that `get` returns, whose modules cannot import Keras."""

    @staticmethod
    def from_config(config: dict[str, Any]) -> Callable[..., Array]:
        return get(config["name"], **saving.deserialize_keras_object(config["params"]))


# As "jaxact>gelu". Under its bare name, ours would replace Keras's own gelu.
for _definition in DEFINITIONS.values():
    saving.register_keras_serializable("jaxact")(_definition.function)
for _class in Configured, TorchSoftmax:
    saving.get_custom_objects()[_class.__name__] = _Loader
