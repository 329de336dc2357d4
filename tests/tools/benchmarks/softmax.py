"""Time the softmaxes where models use them, as speed-ups over jax.nn."""

import functools
from statistics import geometric_mean, median

import jax
import jax.numpy as jnp
import numpy as np

import jaxact
from tests.support import models
from tests.tools.benchmarks.timing import machine, race

LENGTHS = 10, 200, 1000, 50_000
ENTRIES = 1_200_000
DTYPES = "float32", "bfloat16"


def with_backward(lib, x, cotangent):
    y, pull_back = jax.vjp(lib.softmax, x)
    return y, *pull_back(cotangent)


def cases():
    """The label, the function of a library and arrays, and the arrays' shapes."""
    for n in LENGTHS:
        shape = ENTRIES // n, n
        yield f"cross-entropy step, {n:,} classes", models.cross_entropy_step, [shape]
    for n in LENGTHS:
        yield (
            f"softmax, rows of {n:,}",
            lambda lib, x: lib.softmax(x),
            [(ENTRIES // n, n)],
        )
    for n in LENGTHS:
        label = f"softmax with backward, rows of {n:,}"
        yield label, with_backward, [(ENTRIES // n, n)] * 2
    for n in 10, 200, 6001:
        shape = 4, n, ENTRIES // n // 4
        yield (
            f"softmax, middle axis of {n:,}",
            lambda lib, x: lib.softmax(x, 1),
            [shape],
        )
    for n in 96, 384:
        shape = 4 * 384**2 // n**2, 2, n, 32
        yield f"masked attention step, {n} tokens", models.attention_step, [shape] * 3


def speed_up(fn, shapes, dtype):
    compiled = [jax.jit(functools.partial(fn, lib)) for lib in (jaxact, jax.nn)]
    rng = np.random.default_rng(0)

    def trial():  # Where the buffers lie can change a time by a third.
        arrays = [jnp.array(2 * rng.standard_normal(s, "f4"), dtype) for s in shapes]
        ours, theirs = race(
            *(functools.partial(f, *arrays) for f in compiled), seconds=0.08
        )
        return theirs / ours

    return median(trial() for _ in range(5))


def main():
    print(machine(), "\n\n| case |", " | ".join(DTYPES), "|\n|---|---|---|")
    found = []
    for label, fn, shapes in cases():
        row = [speed_up(fn, shapes, dtype) for dtype in DTYPES]
        print(f"| {label} |", " | ".join(f"{r:.2f}" for r in row), "|", flush=True)
        found += row
    print(f"\nGeometric mean {geometric_mean(found):.2f}, least {min(found):.2f}")


if __name__ == "__main__":
    main()
