"""Run the portable form on a CPU, with each result moved by a device's own error.

The errors are the worst that JAX documents for float32, in ULP:
https://docs.jax.dev/en/latest/accuracy.html. A division gets that of a reciprocal, and
on a GPU the 2 ULP of its full-range instruction.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxact
from jaxact._jaxpr import programs

OPERATIONS = "exp", "div", "log", "log1p", "sqrt", "rsqrt", "sin", "cos"
DEVICES = {
    "NVIDIA GPU": (2, 2, 1, 1, 1, 2, 1.5, 2),
    "TPU v2 to v5e": (116, 198, 4030.5, 4034, 3, 2.5, 3.5, 3.5),
    "TPU v5p": (109.5, 40, 62, 63, 3, 2.5, 3.5, 3.5),
    "TPU v6e and 7x": (65, 1.5, 2.5, 3, 2, 1.5, 3.5, 3.5),
}
PATTERNS = 16  # The first four inexact operations move in every mix of directions.


def _is_exact(kind, operands):
    """Every device is taken to get e^0, log 1 and a division by a power of 2 right."""
    if kind == "div":
        return abs(jnp.frexp(operands[1])[0]) == 0.5
    return operands[0] == (1 if kind in ("log", "sqrt", "rsqrt") else 0)


def _moved(y, ulps):
    fraction, exponent = jnp.frexp(y)
    moved = jnp.ldexp(fraction + ulps * 2.0**-24, exponent)
    return jnp.where(jnp.isfinite(y) & (y != 0), moved, y)


def _run(fn, errors, pattern, *args):
    with jaxact.portable():
        jaxpr = programs.trace(fn, *args)
    count = 0

    def inexactly(eqn, operands):
        nonlocal count
        results, kind = programs.bind(eqn, operands), programs.kind(eqn)
        if kind not in OPERATIONS or results[0].dtype != np.float32:
            return results
        if programs.is_literal(eqn.invars[-1]):  # The compiler works this out.
            return results
        direction = jnp.where((pattern >> count % 4) & 1, 1.0, -1.0).astype("float32")
        count += 1
        moved = _moved(results[0], direction * errors[OPERATIONS.index(kind)])
        return [jnp.where(_is_exact(kind, operands), results[0], moved)]

    return programs.evaluate(
        jaxpr, [*jaxpr.consts, *args], programs.inlining(inexactly)
    )


@functools.cache
def _compiled(fn):
    return jax.jit(functools.partial(_run, fn))


def runs(device, fn, *args):
    """The flat results of `fn(*args)` on a device, for each mix of directions."""
    errors = np.array(DEVICES[device], np.float32)
    for pattern in range(PATTERNS):
        yield [*map(np.asarray, _compiled(fn)(errors, np.int32(pattern), *args))]
