"""Time swiglu, snake and softmax with the parameters that models give them.

Ratios are speed-ups over the plain formula. The backward pass includes the gradient of
each learned parameter.
"""

import functools
from statistics import median

import jax
import jax.numpy as jnp
import numpy as np

import jaxact
from tests.tools.benchmarks.timing import machine, race

SHAPE, COLUMNS, ROWS = (1024, 1024), (1, 1024), (1024, 1)
DTYPES = "float32", "bfloat16"


def clipped_swiglu(gate, up, beta=1.0, limit=None, offset=0.0):
    gate, up = jnp.minimum(gate, limit), jnp.clip(up, -limit, limit)
    return gate * jax.nn.sigmoid(beta * gate) * (up + offset)


def swiglus(**params):
    return [functools.partial(f, **params) for f in (jaxact.swiglu, clipped_swiglu)]


def snake(x, alpha, beta=None):
    return x + jnp.sin(alpha * x) ** 2 / (alpha if beta is None else beta)


def with_sink(x, sink):
    return jaxact.softmax(x, sink=sink)


def joined(x, sink):
    return jax.nn.softmax(jnp.concatenate([x, sink], -1))[:, :-1]


def shifted(x, sink):
    top = jax.lax.stop_gradient(jnp.maximum(x.max(-1, keepdims=True), sink))
    e = jnp.exp(x - top)
    return e / (jnp.exp(sink - top) + e.sum(-1, keepdims=True))


# jaxact's function, the plain one, and the shapes of their arrays after the first.
CASES = {
    "swiglu of gpt-oss": (*swiglus(beta=1.702, limit=7.0, offset=1.0), [SHAPE]),
    "swiglu of DeepSeek-V4": (*swiglus(limit=10.0), [SHAPE]),
    "snake, alpha for each column": (jaxact.snake, snake, [COLUMNS]),
    "snake, alpha for each row": (jaxact.snake, snake, [ROWS]),
    "snake, alpha and beta for each column": (jaxact.snake, snake, [COLUMNS] * 2),
    "snake, alpha and beta for each row": (jaxact.snake, snake, [ROWS] * 2),
    "softmax with a sink, against a concatenation": (with_sink, joined, [ROWS]),
    "softmax with a sink, against a shifted sum": (with_sink, shifted, [ROWS]),
}


def forward(fn, _, *arrays):
    return fn(*arrays)


def both_passes(fn, cotangent, *arrays):
    y, pull_back = jax.vjp(fn, *arrays)
    return y, *pull_back(cotangent)


def speed_up(run, pair, shapes, dtype):
    compiled = [jax.jit(functools.partial(run, fn)) for fn in pair]
    rng = np.random.default_rng(0)

    def draw(shape):
        return rng.normal(0, 2, shape) if shape == SHAPE else rng.uniform(0.5, 2, shape)

    def trial():  # Where the buffers lie can change a time by a third.
        arrays = [jnp.array(draw(shape), dtype) for shape in (SHAPE, SHAPE, *shapes)]
        calls = (functools.partial(f, *arrays) for f in compiled)
        ours, theirs = race(*calls, seconds=0.05)
        return theirs / ours

    return median(trial() for _ in range(3))


def main():
    columns = [
        f"{dtype} {which}" for dtype in DTYPES for which in ("forward", "+backward")
    ]
    print(machine(), "\n\n| case |", " | ".join(columns), "|\n" + "|---" * 5 + "|")
    for label, (*pair, shapes) in CASES.items():
        row = [
            speed_up(run, pair, shapes, d)
            for d in DTYPES
            for run in (forward, both_passes)
        ]
        print(f"| {label} |", " | ".join(f"{r:.2f}" for r in row), "|", flush=True)


if __name__ == "__main__":
    main()
