"""`swap` against the model edited by hand, and `monitor` against the plain step.

Run `python -m tests.tools.benchmarks.rewrite`, with `steps` or `tracing` for one part.
The model is a Linen transformer with `jax.nn.gelu`. Calls are interleaved.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

import jaxact
from tests.tools.benchmarks.timing import machine, race


class Transformer(nn.Module):
    activation: object
    width: int
    depth: int

    @nn.compact
    def __call__(self, x):
        for _ in range(self.depth):
            x += nn.MultiHeadAttention(4)(nn.LayerNorm()(x))
            hidden = nn.Dense(4 * self.width)(nn.LayerNorm()(x))
            x += nn.Dense(self.width)(self.activation(hidden))
        return jnp.square(x).mean()


def build(width, depth, tokens):
    """The model, the same with jaxact.gelu, and their arguments."""
    model, edited = (Transformer(f, width, depth) for f in (jax.nn.gelu, jaxact.gelu))
    x = jax.random.normal(jax.random.key(0), (*tokens, width))
    shapes = jax.eval_shape(model.init, jax.random.key(0), x)
    noise = np.random.default_rng(0).standard_normal
    params = jax.tree.map(lambda v: jnp.float32(noise(v.shape) / width**0.5), shapes)
    return model.apply, edited.apply, (params, x)


def steps(width=384, depth=2, tokens=(8, 128)):
    model, edited, args = build(width, depth, tokens)
    functions = (
        jax.grad(edited),
        jax.grad(jaxact.swap(model)),
        jax.grad(model),
        jax.grad(jaxact.monitor(model), has_aux=True),
    )
    compiled = [jax.jit(f).lower(*args).compile() for f in functions]
    calls = [lambda f=f: jax.block_until_ready(f(*args)) for f in compiled]
    times = race(*calls, seconds=3)
    sizes = [f.memory_analysis().temp_size_in_bytes for f in compiled]
    for n, name in (1, "swap / by hand"), (3, "monitor / plain"):
        time_ratio, size_ratio = times[n] / times[n - 1], sizes[n] / sizes[n - 1]
        print(f"{name}: time {time_ratio:.3f}, memory {size_ratio:.3f}")
    print(f"the plain step takes {1e3 * times[2]:.0f} ms")


def tracing(depth=30):
    model, edited, args = build(32, depth, (2, 8))

    def seconds(f):
        start = time.process_time()
        jax.make_jaxpr(lambda *args: f(*args))(*args)
        return time.process_time() - start

    for name, wrap in ("forward", lambda f: f), ("gradient", jax.grad):
        pair = wrap(edited), wrap(jaxact.swap(model))
        first, *later = ([*map(seconds, pair)] for _ in range(4))
        plain, swapped = np.median(later, axis=0)
        print(
            f"tracing the {name}: {plain:.2f} s, and {swapped / plain:.2f} times that "
            f"with swap; {first[1] / first[0]:.2f} times at first"
        )


if __name__ == "__main__":
    print(machine())
    for part in sys.argv[1:] or ["steps", "tracing"]:
        {"steps": steps, "tracing": tracing}[part]()
