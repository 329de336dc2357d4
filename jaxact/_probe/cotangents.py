"""Whether a backward pass multiplies its cotangent by the slope, as it must.

A `custom_vjp` may do anything with it, and a cotangent of 1 shows none of that.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxact._jaxpr import programs, rules
from jaxact._probe.run import settings
from jaxact._probe.target import Activation

# Powers of 2, which scale without rounding. Each sign, above and below 1.
_UNEVEN = np.array([-2.0, 0.5, -0.25, 4.0, 1.0])
# The mildest first. Loss scaling goes up to 2^24, and a mean over a batch as far down.
_SCALES = 2.0 ** np.array([0, 4, -4, 8, -8, 12, -12, 16, -16, 20, -20, 24, -24])
_X = np.repeat(np.sinh(7 * np.sin(np.arange(64.0))), len(_UNEVEN))  # 0, and up to ±550


def revealing(fn: Activation, dtype: DTypeLike) -> tuple[float, ...]:
    """Cotangents of `dtype` to measure the slope with: none, unless 1 hides a fault."""

    @jax.jit
    def slopes(g: jax.Array) -> jax.Array:
        y, pull_back = jax.vjp(lambda x: jnp.asarray(fn(x)).astype(x.dtype), _X)
        return jnp.asarray(
            pull_back(jnp.resize(g, y.shape))[0] / jnp.resize(g, y.shape)
        )

    with settings(on_host=True):
        if not rules.has_custom_vjp(programs.trace(fn, _X)):
            return ()  # JAX transposes any other rule itself.
        jaxpr = programs.trace(slopes, _UNEVEN)
        info, inner = jnp.finfo(dtype), jnp.finfo(programs.narrowest_float(jaxpr))
        plain = np.asarray(slopes(np.ones_like(_UNEVEN)))
        size = np.median(np.nan_to_num(abs(plain), posinf=0))
        for g in np.outer(_SCALES, _UNEVEN):
            if not float(info.tiny) <= abs(g).min() < abs(g).max() <= float(info.max):
                continue
            scaled = np.asarray(slopes(g))
            # A narrow type inside may underflow, or overflow for loss scaling to see.
            slack = 1e-9 * size + float(inner.tiny) / abs(g).min()
            overflows = np.fmax(abs(plain), 1) * abs(g).max() > float(inner.max)
            if not (np.isclose(plain, scaled, 1e-6, slack, True) | overflows).all():
                return tuple(g.tolist())
    return ()
