"""Time and memory of whole training steps, beside jax.nn as it is and cast up.

A cell of speed-ups is over those two. A cell of memory is jaxact's, and then theirs.
"""

import argparse
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean, median

import jax

import jaxact
from tests.support import models, steps
from tests.tools.benchmarks.timing import machine, print_header, print_row, race

DTYPES = "float32", "bfloat16"
LIBS = jaxact, models.JAX_NN, steps.CAST_UP
TRIALS = 3

SMALL = {
    **{
        f"small MLP, {name}, batch {batch}": steps.mlp(name, batch, 64, 3)
        for name in ("tanh", "gelu", "silu")
        for batch in (32, 256)
    },
    "LSTM": steps.lstm(32, 64, 32),
    "neural ODE, tanh": steps.neural_ode("tanh", 64, 64, 10),
    "physics-informed, tanh": steps.physics_informed("tanh", 128, 64, 3),
}
# Other sizes and functions, which show whether the small steps were merely tuned to.
OTHERS = {
    "MLP, tanh, 100 × 48": steps.mlp("tanh", 100, 48, 2, inputs=17),
    "MLP, gelu, 64 × 80": steps.mlp("gelu", 64, 80, 4),
    "MLP, silu, 128 × 96": steps.mlp("silu", 128, 96, 2, inputs=8),
    "LSTM, 48 × 56": steps.lstm(48, 56, 20),
    "neural ODE, silu": steps.neural_ode("silu", 200, 64, 8),
    "neural ODE, gelu": steps.neural_ode("gelu", 32, 72, 16),
    "physics-informed, gelu": steps.physics_informed("gelu", 256, 48, 3),
    "physics-informed, silu": steps.physics_informed("silu", 64, 64, 2),
}


def large(mlp, attention, transformer):
    return {
        "large MLP, tanh": steps.mlp("tanh", *mlp),
        "large MLP, gelu": steps.mlp("gelu", *mlp),
        "large MLP, silu": steps.mlp("silu", *mlp),
        "large MLP, gelu, scanned": steps.scanned_mlp("gelu", *mlp),
        "attention": steps.attention(*attention, causal=False),
        "attention, masked": steps.attention(*attention),
        "transformer, gelu": steps.transformer(*transformer, scanned=False),
        "transformer, swiglu, scanned": steps.transformer(*transformer, True, True),
    }


FOR_CPUS = SMALL | large((4096, 64, 10), (2, 4, 512, 32), (8, 128, 128, 4))
FOR_ACCELERATORS = {
    "small MLP, gelu": SMALL["small MLP, gelu, batch 256"],
    "LSTM": steps.lstm(256, 512, 32),
    "neural ODE, tanh": steps.neural_ode("tanh", 4096, 256, 10),
    **large((4096, 1024, 4), (4, 10, 640, 64), (8, 1024, 512, 4)),
}


def mebibytes(sizes):
    def rounded(size):
        return f"{size:,.0f}" if size >= 10 else f"{size:.2g}"

    return " / ".join(rounded(size / 2**20) for size in sizes)


def speed_ups(step, programs, dtype):
    def trial():  # Where the buffers lie can change a time by a third.
        arguments = step.arguments(dtype)
        calls = (functools.partial(program, *arguments) for program in programs)
        ours, *others = race(*calls, seconds=0.1)
        return [time / ours for time in others]

    trials = [trial() for _ in range(TRIALS)]
    return [median(ratios) for ratios in zip(*trials, strict=True)]


def report(cases):
    columns = "speed-up", "MiB"
    print_header("step", *(f"{d}: {c}" for d in DTYPES for c in columns))
    over_jax_nn = {dtype: [] for dtype in DTYPES}
    for label, step in cases.items():
        lowered = {
            dtype: [step.on(lib).lower(*step.shapes(dtype)) for lib in LIBS]
            for dtype in DTYPES
        }
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            jobs = jax.tree.map(lambda program: pool.submit(program.compile), lowered)
        cells = []
        for dtype in DTYPES:
            programs = [job.result() for job in jobs[dtype]]
            ratios = speed_ups(step, programs, dtype)
            over_jax_nn[dtype].append(ratios[0])
            cells.append(" / ".join(f"{ratio:.2f}" for ratio in ratios))
            cells.append(mebibytes(map(models.temporary_bytes, programs)))
        print_row(label, *cells)
    print()
    for dtype, ratios in over_jax_nn.items():
        mean, least = geometric_mean(ratios), min(ratios)
        print(f"{dtype} over jax.nn: mean {mean:.2f}, least {least:.2f}")


def for_this_device():
    return FOR_CPUS if jax.default_backend() == "cpu" else FOR_ACCELERATORS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m tests.tools.benchmarks.training", description=__doc__
    )
    parser.add_argument("--small", action="store_true", help="more small steps, only")
    print(machine())
    report(SMALL | OTHERS if parser.parse_args().small else for_this_device())
