"""Functions with a custom rule, to plant faults in. A comment names a line."""

import linecache

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient


def with_slope(value, slope):
    fn = jax.custom_jvp(lambda x: value(x))
    fn.defjvp(lambda x, t: (value(*x), slope(*x).astype(t[0].dtype) * t[0]))
    return fn


def with_backward(rule, forward=jnp.tanh):
    """tanh, whose backward pass is rule(slope, cotangent)."""
    fn = jax.custom_vjp(lambda x: jnp.tanh(x))
    fn.defvjp(lambda x: (forward(x), x), lambda x, g: (rule(jnp.cosh(x) ** -2, g),))
    return fn


def clip_at_10(slope, g):
    return slope * jnp.clip(g, -10, 10)  # the clip


two_values = with_backward(jnp.multiply, forward=jax.nn.sigmoid)


@jax.custom_vjp
def spike(x):
    return (x > 0).astype(x.dtype)


def _overflowing_surrogate(x, g):
    e = jnp.exp(-x)  # the exp
    return (g * e / (1 + e) ** 2,)  # the surrogate


spike.defvjp(lambda x: (spike(x), x), _overflowing_surrogate)


def quantized(x):
    return x + stop_gradient(jnp.clip(jnp.round(x), -8, 7) - x)


def safe_log(x):
    return jnp.log(jnp.maximum(x, jnp.finfo(x.dtype).tiny))


def comment(file, line):
    return linecache.getline(file, line).partition("# ")[2].strip()
