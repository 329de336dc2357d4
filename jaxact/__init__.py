"""Exact, fast activation functions for JAX, and tools to verify any activation."""

import importlib
from typing import TYPE_CHECKING

from jaxact._activations.exponential import celu, elu, exponential, selu, xielu
from jaxact._activations.gated import geglu, glu, reglu, swiglu
from jaxact._activations.hard import (
    hard_sigmoid,
    hard_silu,
    hard_tanh,
    sparse_plus,
    sparse_sigmoid,
)
from jaxact._activations.rectifiers import leaky_relu, prelu, relu, relu6, squared_relu
from jaxact._activations.self_gated import clipped_gelu, gelu, mish, quick_gelu, silu
from jaxact._activations.shrinks import hard_shrink, soft_shrink, tanh_shrink, threshold
from jaxact._activations.sigmoidal import laplace, sigmoid, soft_cap, soft_sign, tanh
from jaxact._activations.simplex import log_softmax, softmax, softmin
from jaxact._activations.softplus import (
    log_sigmoid,
    softplus,
    sqrt_softplus,
    squareplus,
)
from jaxact._activations.sparse import entmax, sparsemax
from jaxact._activations.step import identity, step
from jaxact._activations.stochastic import alpha_dropout, gumbel_softmax, rrelu
from jaxact._core.lookup import get, names, textbook

swish = silu
hard_swish = hard_silu

# These load on first use: each submodule, and each name with the module that holds it.
_SUBMODULES = ("linen", "meanfield", "nnx", "plot", "testing")
_LAZY: dict[str, str] = {
    "activation_stats": "jaxact._analysis.diagnose",
    "audit": "jaxact._analysis.audit",
    "describe": "jaxact._analysis.describe",
    "diagnose": "jaxact._analysis.diagnose",
}

if TYPE_CHECKING:
    from jaxact import linen as linen
    from jaxact import meanfield as meanfield
    from jaxact import plot as plot
    from jaxact import testing as testing
    from jaxact import nnx as nnx
    from jaxact._analysis.audit import audit
    from jaxact._analysis.describe import describe
    from jaxact._analysis.diagnose import activation_stats, diagnose
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"jaxact.{name}")
        if name in _LAZY:
            return getattr(importlib.import_module(_LAZY[name]), name)
        raise AttributeError(f"module 'jaxact' has no attribute {name!r}")


__all__ = [
    "activation_stats",
    "alpha_dropout",
    "audit",
    "celu",
    "clipped_gelu",
    "describe",
    "diagnose",
    "elu",
    "entmax",
    "exponential",
    "geglu",
    "gelu",
    "get",
    "glu",
    "gumbel_softmax",
    "hard_shrink",
    "hard_sigmoid",
    "hard_silu",
    "hard_swish",
    "hard_tanh",
    "identity",
    "laplace",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "mish",
    "names",
    "prelu",
    "quick_gelu",
    "reglu",
    "relu",
    "relu6",
    "rrelu",
    "selu",
    "sigmoid",
    "silu",
    "soft_cap",
    "soft_shrink",
    "soft_sign",
    "softmax",
    "softmin",
    "softplus",
    "sparse_plus",
    "sparse_sigmoid",
    "sparsemax",
    "sqrt_softplus",
    "squared_relu",
    "squareplus",
    "step",
    "swiglu",
    "swish",
    "tanh",
    "tanh_shrink",
    "textbook",
    "threshold",
    "xielu",
]
