"""Train a small transformer in bfloat16 with jaxact and with jax.nn, on the same seeds.

It predicts the next byte of the documentation that ships with Python.
"""

import argparse
import contextlib
import functools
from pydoc_data.topics import topics

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxact
from tests.support import models
from tests.tools.benchmarks.timing import machine

TEXT = np.frombuffer(" ".join("".join(topics.values()).split()).encode(), np.uint8)
DEPTH, WIDTH, LENGTH, BATCH = 2, 64, 64, 16
SEEDS, STEPS, WINDOW = 5, 600, 100
OPTIMIZER = optax.adam(3e-3)


def loss(lib, params, tokens):
    params = jax.tree.map(lambda p: p.astype(jnp.bfloat16), params)
    x = params["tokens"][tokens[:, :-1]] + params["places"]
    x = models.stack(
        functools.partial(models.block, lib, False), params["blocks"], x, True
    )
    log_p = lib.log_softmax(x @ params["head"])
    return -jnp.take_along_axis(log_p, tokens[:, 1:, None], -1).astype("float32").mean()


def train(lib, seed):
    """The loss at each step. The weights and the optimizer stay in float32."""
    keys = jax.random.split(jax.random.key(seed), 3)
    params = {
        "blocks": models.block_weights(DEPTH, WIDTH, seed=seed),
        "tokens": jax.random.normal(keys[0], (256, WIDTH)),
        "places": jax.random.normal(keys[1], (LENGTH, WIDTH)),
        "head": jnp.zeros((WIDTH, 256)),
    }
    starts = jax.random.randint(keys[2], (STEPS, BATCH, 1), 0, TEXT.size - LENGTH)

    def step(state, tokens):
        params, moments = state
        value, gradients = jax.value_and_grad(loss, 1)(lib, params, tokens)
        updates, moments = OPTIMIZER.update(gradients, moments)
        return (optax.apply_updates(params, updates), moments), value

    batches = jnp.asarray(TEXT, "int32")[starts + jnp.arange(LENGTH + 1)]
    return jax.lax.scan(step, (params, OPTIMIZER.init(params)), batches)[1]


def curves(lib):
    run = jax.jit(functools.partial(train, lib))
    return (
        np.array([run(seed) for seed in range(SEEDS)])
        .reshape(SEEDS, -1, WINDOW)
        .mean(2)
    )


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.tools.benchmarks.loss_curves", description=__doc__
    )
    parser.add_argument("--portable", action="store_true", help="the portable form")
    with (
        jaxact.portable() if parser.parse_args().portable else contextlib.nullcontext()
    ):
        ours, theirs = curves(jaxact), curves(models.JAX_NN)
    gap, spread = abs(ours - theirs).max(0), np.ptp(theirs, axis=0)
    print(machine(), end="\n\n")
    print(
        "| steps | jaxact | `jax.nn` | largest gap on one seed | spread of the seeds |"
    )
    print("|---" * 5 + "|")
    for k, row in enumerate(
        zip(ours.mean(0), theirs.mean(0), gap, spread, strict=True)
    ):
        cells = " | ".join(f"{value:.4f}" for value in row)
        print(f"| {k * WINDOW + 1} to {(k + 1) * WINDOW} | {cells} |")
    if (gap > spread).any():
        raise SystemExit("The curves differ by more than the seeds do.")


main()
