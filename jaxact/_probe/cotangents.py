"""Whether a backward pass multiplies its cotangent by the slope, as it must.

A `custom_vjp` may do anything with it, and a cotangent of 1 shows none of that.
"""

import jax
import numpy as np

from jaxact._jaxpr import programs
from jaxact._probe.run import orders, settings
from jaxact._probe.target import Activation

# Powers of 2, which scale without rounding. Each sign, large and small.
UNEVEN = -2.0, 0.5, -0.25, 4.0, 1.0
_X = np.repeat(np.sinh(7 * np.sin(np.arange(64.0))), len(UNEVEN))  # 0, and up to ±550


def revealing(fn: Activation) -> tuple[float, ...]:
    """Cotangents to measure the slope with: none, unless 1 would hide a fault."""
    with settings(on_host=True):
        kinds = map(programs.kind, programs.equations(programs.trace(fn, _X)))
        if "custom_vjp_call" not in kinds:  # JAX transposes any other rule itself.
            return ()
        plain, uneven = (
            jax.jit(orders(fn, 1, cotangents=g))(_X)[0] for g in ((), UNEVEN)
        )
    size = np.nanmedian(np.abs(np.r_[plain, 0]))
    same = np.allclose(plain, uneven, 1e-6, 1e-9 * size, equal_nan=True)
    return () if same else UNEVEN
