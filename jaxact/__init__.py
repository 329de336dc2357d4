"""Exact, fast activation functions for JAX, and tools to verify any activation.

Everything loads on first use, so that `jaxact --help` need not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING

_SUBMODULES = ("linen", "meanfield", "nnx", "plot", "testing")
_TOOLS = {
    "activation_stats": "diagnose",
    "audit": "audit",
    "describe": "describe",
    "diagnose": "diagnose",
}

if TYPE_CHECKING:
    from jaxact import linen as linen
    from jaxact import meanfield as meanfield
    from jaxact import nnx as nnx
    from jaxact import plot as plot
    from jaxact import testing as testing
    from jaxact._activations import *  # noqa: F403
    from jaxact._analysis.audit import audit as audit
    from jaxact._analysis.describe import describe as describe
    from jaxact._analysis.diagnose import activation_stats as activation_stats
    from jaxact._analysis.diagnose import diagnose as diagnose
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"jaxact.{name}")
        activations = importlib.import_module("jaxact._activations")
        if name == "__all__":
            return sorted([*activations.__all__, *_TOOLS])
        if name in _TOOLS:
            module = importlib.import_module(f"jaxact._analysis.{_TOOLS[name]}")
        elif name in activations.__all__:
            module = activations
        else:
            raise AttributeError(f"module 'jaxact' has no attribute {name!r}")
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return __getattr__("__all__")
