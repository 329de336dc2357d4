"""Whole training steps, each on any library of activations and in any dtype.

A step is a loss, `loss(lib, weights, data)`, with the shapes of those two. A
library is jaxact, `JAX_NN` or `CAST_UP`.
"""

import dataclasses
import functools
import types
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from tests.support import models


def cast_up(fn):
    """What an expert writes today: `fn` in float32, recomputed by the backward pass."""

    def careful(*arrays, **options):
        def wide(*arrays):
            y = fn(*(x.astype("float32") for x in arrays), **options)
            return y.astype(arrays[0].dtype)

        return jax.checkpoint(wide)(*arrays)

    return careful


_USED = "tanh", "sigmoid", "gelu", "silu", "swiglu", "softmax", "log_softmax"
CAST_UP = types.SimpleNamespace(
    **{name: cast_up(getattr(models.JAX_NN, name)) for name in _USED}
)


def alone(fn):
    """A library whose one activation is named "it"."""
    return types.SimpleNamespace(it=fn)


@dataclasses.dataclass(frozen=True)
class Step:
    loss: Callable
    weights: list[dict[str, tuple[int, ...]]] | dict[str, tuple[int, ...]]
    data: tuple[int, ...]

    def on(self, lib):
        """The function that gives the loss, and its gradient in the weights."""
        return jax.jit(jax.value_and_grad(functools.partial(self.loss, lib)))

    def shapes(self, dtype):
        return jax.tree.map(
            lambda shape: jax.ShapeDtypeStruct(shape, dtype),
            [self.weights, self.data],
            is_leaf=lambda node: isinstance(node, tuple),
        )

    def temporary_bytes(self, lib, dtype="float32"):
        return models.temporary_bytes(self.on(lib).lower(*self.shapes(dtype)).compile())

    def arguments(self, dtype):
        """Standard normal data, and weights that keep its size."""
        rng = np.random.default_rng(0)

        def draw(like, scale):
            return jnp.asarray(scale * rng.standard_normal(like.shape, "f4"), dtype)

        def draw_weights(like):
            return draw(like, like.shape[-2:][0] ** -0.5)

        weights, data = self.shapes(dtype)
        return jax.tree.map(draw_weights, weights), draw(data, 1)


def _mean_square(y):
    return jnp.mean(jnp.square(y.astype("float32")))


def _dense(w, x):
    return x @ w["w"] + jnp.expand_dims(w["b"], range(x.ndim - 1))


def _dense_shapes(inputs, outputs):
    return {"w": (inputs, outputs), "b": (outputs,)}


def _network(act, layers, x):
    for w in layers[:-1]:
        x = act(_dense(w, x))
    return _dense(layers[-1], x)


def _network_shapes(inputs, width, depth, outputs):
    sizes = [inputs, *[width] * depth, outputs]
    return [*map(_dense_shapes, sizes, sizes[1:])]


def mlp(name, batch, width, depth, inputs=None):
    """`depth` hidden layers in a Python loop, and a linear one after them."""
    inputs = inputs or width

    def loss(lib, layers, x):
        return _mean_square(_network(getattr(lib, name), layers, x))

    return Step(loss, _network_shapes(inputs, width, depth, inputs), (batch, inputs))


def scanned_mlp(name, batch, width, depth):
    def loss(lib, layers, x):
        act = getattr(lib, name)
        return _mean_square(
            models.stack(lambda w, x: act(_dense(w, x)), layers, x, True)
        )

    layers = {"w": (depth, width, width), "b": (depth, width)}
    return Step(loss, layers, (batch, width))


def lstm(batch, width, length):
    def loss(lib, w, xs):
        def cell(state, x):
            h, c = state
            i, f, g, o = jnp.split(_dense(w, jnp.concatenate([x, h], -1)), 4, -1)
            c = lib.sigmoid(f) * c + lib.sigmoid(i) * lib.tanh(g)
            h = lib.sigmoid(o) * lib.tanh(c)
            return (h, c), h

        start = jnp.zeros_like(xs[0])
        return _mean_square(jax.lax.scan(cell, (start, start), xs)[1])

    return Step(loss, _dense_shapes(2 * width, 4 * width), (length, batch, width))


def neural_ode(name, batch, width, steps):
    """The midpoint rule, on a field of two hidden layers in 4 dimensions."""

    def loss(lib, layers, x):
        field = functools.partial(_network, getattr(lib, name), layers)

        def advance(x, _):
            return x + field(x + field(x) / (2 * steps)) / steps, None

        return _mean_square(jax.lax.scan(advance, x, length=steps)[0])

    return Step(loss, _network_shapes(4, width, 2, 4), (batch, 4))


def physics_informed(name, points, width, depth):
    """The residual of u'' + u = 0, whose step differentiates the activation thrice."""

    def loss(lib, layers, ts):
        def u(t):
            return _network(getattr(lib, name), layers, t[None])[0]

        return _mean_square(jax.vmap(jax.grad(jax.grad(u)))(ts) + jax.vmap(u)(ts))

    return Step(loss, _network_shapes(1, width, depth, 1), (points,))


def attention(batch, heads, length, width, depth=3, causal=True):
    """Layers of softmax(q @ k.mT) @ v in a Python loop. Each makes the next one's q."""

    def loss(lib, layers, q):
        where = jnp.tri(length, dtype=bool)[None, None] if causal else None
        for w in layers:
            q = lib.softmax(q @ w["k"].mT, where=where) @ w["v"]
        return _mean_square(q)

    shape = batch, heads, length, width
    return Step(loss, [{"k": shape, "v": shape}] * depth, shape)


def transformer(batch, length, width, depth, scanned, gated=False):
    """Pre-norm causal blocks of 4 heads, with gelu or, if `gated`, with swiglu."""

    def loss(lib, layers, x):
        block = functools.partial(models.block, lib, gated)
        return _mean_square(models.stack(block, layers, x, scanned))

    sizes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    if gated:
        sizes["gate"] = sizes["up"]
    layers = {name: (depth, a * width, b * width) for name, (a, b) in sizes.items()}
    return Step(loss, layers, (batch, length, width))
