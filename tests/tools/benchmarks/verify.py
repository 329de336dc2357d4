"""Time the tools that verify an activation. `--exhaustive` adds a minute or two."""

import contextlib
import sys
import time

import jax
import jax.numpy as jnp

import jaxact
from jaxact import meanfield, testing
from tests.tools.benchmarks.timing import machine

FUNCTIONS = {
    "`gelu`": "gelu",
    "`jax.nn.silu`": jax.nn.silu,
    "a plain mish": lambda x: x * jnp.tanh(jnp.log(1 + jnp.exp(x))),
    "`snake`": "snake",
}
TOOLS = {
    "`describe`": jaxact.describe,
    "`audit`": jaxact.audit,
    "`audit`, float64": lambda fn: jaxact.audit(fn, dtypes="float64"),
    "`check_activation`": testing.check_activation,
    "`enclose`, slope": lambda fn: jaxact.enclose(fn, 1),
    "`prove`, Lipschitz": lambda fn: jaxact.prove(fn, lipschitz=2),
}


def seconds(call, *args, **options):
    start = time.perf_counter()
    with contextlib.suppress(AssertionError):  # A plain mish fails its check.
        call(*args, **options)
    return f"{time.perf_counter() - start:.2f}"


def main():
    jaxact.describe("relu")  # This loads every library.
    print(machine(), "\n\n| seconds |", " | ".join(FUNCTIONS), "|\n" + "|---" * 5 + "|")
    for label, tool in TOOLS.items():
        cells = (seconds(tool, fn) for fn in FUNCTIONS.values())
        print(f"| {label} |", " | ".join(cells), "|", flush=True)
    print("\nprove_selu:", seconds(meanfield.prove_selu))
    print("undecided:", seconds(jaxact.prove, "squareplus", monotonic=True))
    for fn in ("gelu", jax.nn.gelu) * ("--exhaustive" in sys.argv):
        print(fn, seconds(jaxact.audit, fn, dtypes="float32", exhaustive=True))


if __name__ == "__main__":
    main()
