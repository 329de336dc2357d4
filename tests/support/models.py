"""Small models, built on either jaxact or jax.nn, for training steps."""

import functools
import types

import jax
import jax.numpy as jnp

JAX_NN = types.SimpleNamespace(
    **vars(jax.nn), swiglu=lambda gate, up: jax.nn.silu(gate) * up
)


def _weights(depth, dtype, seed, **shapes):
    keys = jax.random.split(jax.random.key(seed), len(shapes))
    return {
        name: jax.random.normal(key, (depth, *shape), dtype) * shape[0] ** -0.5
        for key, (name, shape) in zip(keys, shapes.items(), strict=True)
    }


def stack(layer, weights, x, scanned):
    if scanned:
        return jax.lax.scan(lambda x, w: (layer(w, x), None), x, weights)[0]
    for index in range(len(jax.tree.leaves(weights)[0])):
        x = layer({name: w[index] for name, w in weights.items()}, x)
    return x


def _norm(x):
    wide = x.astype("float32")
    scale = jax.lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + 1e-6)
    return (wide * scale).astype(x.dtype)


def feed_forward(lib, gated, w, x):
    h = _norm(x)
    up = h @ w["up"]
    return x + (lib.swiglu(h @ w["gate"], up) if gated else lib.gelu(up)) @ w["down"]


def block(lib, gated, w, x, heads=4):
    """A pre-norm causal transformer block."""
    batch, length, width = x.shape
    qkv = (_norm(x) @ w["qkv"]).reshape(batch, length, 3, heads, -1)
    q, k, v = jnp.moveaxis(qkv, 2, 0)
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * (width // heads) ** -0.5
    attention = lib.softmax(scores, where=jnp.tri(length, dtype=bool)[None, None])
    mixed = jnp.einsum("bhqk,bkhd->bqhd", attention, v).reshape(x.shape)
    return feed_forward(lib, gated, w, x + mixed @ w["out"])


def block_weights(depth, width, dtype="float32", seed=0):
    wide = (width, 4 * width)
    shapes = {"qkv": (width, 3 * width), "out": (width, width), "down": wide[::-1]}
    return _weights(depth, dtype, seed, up=wide, gate=wide, **shapes)


def dense_relu(lib, x, w, b):
    return lib.relu(x @ w + b[None])


def conv_relu(lib, x, w, b):
    layout = "NHWC", "HWIO", "NHWC"
    y = jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout)
    return lib.relu(y + b[None, None, None])


def cross_entropy(lib, logits):
    labels = jnp.arange(len(logits))[:, None] % logits.shape[-1]
    return -jnp.take_along_axis(lib.log_softmax(logits), labels, -1).mean()


def cross_entropy_step(lib, logits):
    return jax.value_and_grad(functools.partial(cross_entropy, lib))(logits)


def head_step(lib, hidden, embedding):
    """A language model's last layer and its loss."""
    return jax.value_and_grad(lambda h, w: cross_entropy(lib, h @ w), (0, 1))(
        hidden, embedding
    )


def attend(lib, q, k, v):
    """Causal attention on arrays of shape (batch, heads, tokens, width)."""
    scores = jnp.einsum("bhqd,bhkd->bhqk", q, k) * q.shape[-1] ** -0.5
    causal = jnp.tri(q.shape[2], dtype=bool)[None, None]
    return lib.softmax(scores, where=causal) @ v


def attention_step(lib, *qkv):
    return jax.grad(lambda qkv: jnp.square(attend(lib, *qkv)).sum())(qkv)


def temporary_bytes(compiled):
    return compiled.memory_analysis().temp_size_in_bytes


def kept(fn, *args):
    """The bytes that the backward pass keeps, in arrays of the first input's size."""
    residuals = jax.eval_shape(lambda *args: jax.vjp(fn, *args)[1], *args)
    sizes = [
        r.size * r.dtype.itemsize for r in jax.tree.leaves(residuals) if r.size > 1
    ]
    x = jax.tree.leaves(args)[0]
    return sum(sizes) / (x.size * x.dtype.itemsize)
