"""Gains, initializers and self-normalization for any elementwise activation.

Each function takes a JAX callable or a registered name, and integrates it against a
Gaussian in float64. Results are deterministic and cached, and are available while
tracing.
"""

from jaxact.meanfield._fixed_point import FixedPoint, fixed_point, moment_map
from jaxact.meanfield._moments import (
    Moments,
    gain,
    initializer,
    moments,
    variance_slope,
)

__all__ = [
    "FixedPoint",
    "Moments",
    "fixed_point",
    "gain",
    "initializer",
    "moment_map",
    "moments",
    "variance_slope",
]
