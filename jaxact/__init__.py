"""Exact, fast activation functions for JAX, and tools to verify any activation.

Everything loads on first use, so that `jaxact --help` need not wait for JAX.
"""

import importlib
import sys
from typing import TYPE_CHECKING

__version__ = "0.3.0"

_SUBMODULES = ("arguments", "linen", "meanfield", "nnx", "plot", "testing")
# Every public name but the activations, by the module that defines it.
_MODULES = {
    "_core.activation": ["activation"],
    "_core.backend": ["portable"],
    "_core.claims": ["Claims"],
    "_core.derivatives": ["derivatives"],
    "_lookup": ["get", "names", "textbook"],
    "_exact.proof": ["Proof"],
    "_probe.scan": ["Accuracy", "Worst"],
    "_verify.audit": ["Audit", "audit"],
    "_verify.cost": ["Cost"],
    "_verify.describe": ["describe"],
    "_verify.description": ["Comparison", "Description"],
    "_verify.fault": ["Fault"],
    "_verify.prove": ["enclose", "prove"],
    "_rewrite.capture": ["Captured", "capture"],
    "_rewrite.swap": ["Changes", "swap"],
    "_diagnose.monitor": ["monitor"],
    "_diagnose.findings": ["Finding"],
    "_diagnose.layer": ["LayerReport"],
    "_diagnose.model": ["diagnose"],
    "_diagnose.report": ["Diagnosis"],
    "_diagnose.stats": ["ActivationStats"],
    "_diagnose.measure": ["activation_stats"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if TYPE_CHECKING:
    from jaxact import arguments as arguments
    from jaxact import linen as linen
    from jaxact import meanfield as meanfield
    from jaxact import nnx as nnx
    from jaxact import plot as plot
    from jaxact import testing as testing
    from jaxact._activations import *  # noqa: F403
    from jaxact._core.activation import activation as activation
    from jaxact._core.backend import portable as portable
    from jaxact._core.claims import Claims as Claims
    from jaxact._core.derivatives import derivatives as derivatives
    from jaxact._diagnose.findings import Finding as Finding
    from jaxact._diagnose.layer import LayerReport as LayerReport
    from jaxact._diagnose.measure import activation_stats as activation_stats
    from jaxact._diagnose.model import diagnose as diagnose
    from jaxact._diagnose.monitor import monitor as monitor
    from jaxact._diagnose.report import Diagnosis as Diagnosis
    from jaxact._diagnose.stats import ActivationStats as ActivationStats
    from jaxact._exact.proof import Proof as Proof
    from jaxact._lookup import get as get
    from jaxact._lookup import names as names
    from jaxact._lookup import textbook as textbook
    from jaxact._probe.scan import Accuracy as Accuracy
    from jaxact._probe.scan import Worst as Worst
    from jaxact._rewrite.capture import Captured as Captured
    from jaxact._rewrite.capture import capture as capture
    from jaxact._rewrite.swap import Changes as Changes
    from jaxact._rewrite.swap import swap as swap
    from jaxact._verify.audit import Audit as Audit
    from jaxact._verify.audit import audit as audit
    from jaxact._verify.cost import Cost as Cost
    from jaxact._verify.describe import describe as describe
    from jaxact._verify.description import Comparison as Comparison
    from jaxact._verify.description import Description as Description
    from jaxact._verify.fault import Fault as Fault
    from jaxact._verify.prove import enclose as enclose
    from jaxact._verify.prove import prove as prove
else:

    def _meet_keras() -> None:
        """If the program has imported Keras 3, let it load our activations."""
        if hasattr(sys.modules.get("keras"), "KerasTensor"):
            importlib.import_module("jaxact.keras")

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"jaxact.{name}")
        module = importlib.import_module(f"jaxact.{_HOMES.get(name, '_activations')}")
        if name == "__all__":
            return sorted([*module.__all__, *_HOMES])
        if name not in _HOMES and name not in module.__all__:
            raise AttributeError(f"module 'jaxact' has no attribute {name!r}")
        _meet_keras()
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), *_SUBMODULES, "__version__"]

    _meet_keras()
