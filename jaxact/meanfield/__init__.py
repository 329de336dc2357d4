"""Gains, initializers and self-normalization for any elementwise activation.

Each function takes a JAX callable or a registered name, and integrates it against a
Gaussian in float64. Results are deterministic and cached, and are available while
tracing.
"""

from jaxact.meanfield._depth import EdgeOfChaos, Propagation, edge_of_chaos, propagate
from jaxact.meanfield._fixed_point import FixedPoint, fixed_point, moment_map
from jaxact.meanfield._kernel_shaping import dks, tat
from jaxact.meanfield._moments import (
    Moments,
    gain,
    initializer,
    moments,
    variance_slope,
)
from jaxact.meanfield._self_normalizing import (
    SeluConstants,
    self_normalizing,
    solve_selu,
)
from jaxact.meanfield._selu_proof import SeluProof, prove_selu
from jaxact.meanfield._shaped import Shaped

__all__ = [
    "EdgeOfChaos",
    "FixedPoint",
    "Moments",
    "Propagation",
    "SeluConstants",
    "SeluProof",
    "Shaped",
    "dks",
    "edge_of_chaos",
    "fixed_point",
    "gain",
    "initializer",
    "moment_map",
    "moments",
    "propagate",
    "prove_selu",
    "self_normalizing",
    "solve_selu",
    "tat",
    "variance_slope",
]
