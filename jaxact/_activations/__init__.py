"""The list of activations. Lookup, tests, benchmarks and the manual all read it."""

from jaxact._activations.exponential import celu, elu, exponential, selu, xielu
from jaxact._activations.gated import geglu, glu, reglu, sigmoid_glu, swiglu
from jaxact._activations.hard import (
    hard_sigmoid,
    hard_silu,
    hard_tanh,
    sparse_plus,
    sparse_sigmoid,
)
from jaxact._activations.inverses import logit, softplus_inverse
from jaxact._activations.periodic import snake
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
from jaxact._core.definition import Definition

swish = silu
hard_swish = hard_silu

__all__ = [
    "alpha_dropout",
    "celu",
    "clipped_gelu",
    "elu",
    "entmax",
    "exponential",
    "geglu",
    "gelu",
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
    "logit",
    "mish",
    "prelu",
    "quick_gelu",
    "reglu",
    "relu",
    "relu6",
    "rrelu",
    "selu",
    "sigmoid",
    "sigmoid_glu",
    "silu",
    "snake",
    "soft_cap",
    "soft_shrink",
    "soft_sign",
    "softmax",
    "softmin",
    "softplus",
    "softplus_inverse",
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
    "threshold",
    "xielu",
]

# By every name, aliases included.
DEFINITIONS: dict[str, Definition] = {n: globals()[n].definition for n in __all__}
RECORDS = [r for name, d in DEFINITIONS.items() if name == d.name for r in d.records]
