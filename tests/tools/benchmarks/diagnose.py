"""A repeated `diagnose` against the compiled forward pass of the same MLP.

Run `python -m tests.tools.benchmarks.diagnose`. The MLP has 4 layers of width 512, at
batch 256. Each figure is the median of interleaved calls. With `--pretrained`, and
`examples` on PYTHONPATH, it times the SmolLM2 example instead.
"""

import functools
import statistics
import sys
import time

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import nnx

import jaxact

WIDTH, BATCH, DEPTH, ROUNDS = 512, 256, 4, 40


def plain(activation):
    def model(params, x):
        for weights, bias in params:
            x = activation(x @ weights + bias)
        return x

    keys = jax.random.split(jax.random.key(0), DEPTH)
    init = jax.nn.initializers.he_normal()
    return model, [(init(key, (WIDTH, WIDTH)), jnp.zeros(WIDTH)) for key in keys]


def in_nnx(make_activation):
    rngs = nnx.Rngs(0)
    pairs = [
        (nnx.Linear(WIDTH, WIDTH, rngs=rngs), make_activation()) for _ in range(DEPTH)
    ]
    return lambda model, x: model(x), nnx.Sequential(*sum(pairs, ()))


def in_linen(wrap):
    model = nn.Sequential(
        [f for _ in range(DEPTH) for f in (nn.Dense(WIDTH), jaxact.relu)]
    )
    return wrap(model.apply), model.init(jax.random.key(0), jnp.zeros((1, WIDTH)))


CASES = {
    "plain, relu": lambda: plain(jaxact.relu),
    "plain, gelu": lambda: plain(jaxact.gelu),
    "plain, jax.nn.relu": lambda: plain(jax.nn.relu),
    "plain, jax.nn.gelu": lambda: plain(jax.nn.gelu),
    "NNX, relu": lambda: in_nnx(lambda: jaxact.relu),
    "NNX, PReLU(512)": lambda: in_nnx(lambda: jaxact.nnx.PReLU(WIDTH)),
    "NNX, Swish()": lambda: in_nnx(jaxact.nnx.Swish),
    "Linen, relu": lambda: in_linen(lambda apply: apply),
    "Linen under jit, relu": lambda: in_linen(jax.jit),
}


def medians(*calls):
    times = [[] for _ in calls]
    for _ in range(ROUNDS + 1):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            jax.block_until_ready(call())
            taken.append(time.perf_counter() - start)
    return [1e3 * statistics.median(taken[1:]) for taken in times]


def pretrained():
    import pretrained_smollm as smollm

    config, weights, tokens, real = smollm.load([*smollm.TEXTS])
    model = functools.partial(smollm.forward, config)

    def diagnose():
        jaxact.diagnose(model, weights, tokens, example_mask=real)

    start = time.perf_counter()
    compiled = jax.jit(model).lower(weights, tokens).compile()
    middle = time.perf_counter()
    diagnose()
    end = time.perf_counter()
    print(f"compiling {middle - start:.2f} s, first call {end - middle:.2f} s")
    forward, diagnosed = medians(lambda: compiled(weights, tokens), diagnose)
    print(f"forward {forward:.0f} ms, repeated call {diagnosed:.0f} ms")


def main():
    x = jax.random.normal(jax.random.key(1), (BATCH, WIDTH))
    print(f"{'model':22} {'forward':>9} {'diagnose':>9} {'ratio':>6}")
    for name, build in CASES.items():
        model, params = build()
        forward, diagnosed = medians(
            functools.partial(jax.jit(model), params, x),
            functools.partial(jaxact.diagnose, model, params, x),
        )
        ratio = diagnosed / forward
        print(f"{name:22} {forward:6.1f} ms {diagnosed:6.1f} ms {ratio:6.2f}")


if __name__ == "__main__":
    pretrained() if "--pretrained" in sys.argv else main()
