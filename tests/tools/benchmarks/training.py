"""Time, compiled memory and compile time of whole training steps, against jax.nn."""

import functools
import subprocess
import sys
import time

import jax

import jaxact
from jaxact._activations import RECORDS
from tests.support import models
from tests.tools.benchmarks.peers import jax_peer
from tests.tools.benchmarks.timing import machine, race

DEFAULT = ("relu", "tanh", "elu", "silu", "mish", "gelu")
FORMS = {"scanned": True, "unrolled": False}


def build(make, argument):
    """Return a call of the compiled step, its temporary MiB and its time to compile."""
    times = []
    for _ in range(2):
        step, args = make(argument)
        jax.clear_caches()
        start = time.perf_counter()
        compiled = step.lower(*args).compile()
        times.append(time.perf_counter() - start)
    size = models.temporary_bytes(compiled) / 2**20
    return functools.partial(compiled, *args), size, min(times)


def compare(label, make, ours, theirs):
    calls, sizes, waits = zip(build(make, ours), build(make, theirs), strict=True)
    mine, other = race(*calls, seconds=0.6)
    print(
        f"| {label} | {mine * 1e3:.1f} | {other / mine:.2f} "
        f"| {sizes[0]:.1f} | {sizes[1]:.1f} | {waits[0] / waits[1]:.2f} |",
        flush=True,
    )


def import_time():
    """Seconds to import jaxact and its activations, once JAX is imported."""
    code = (
        "import time, jax; start = time.perf_counter(); from jaxact import gelu; "
        "print(time.perf_counter() - start)"
    )
    command = [sys.executable, "-c", code]
    return min(float(subprocess.check_output(command)) for _ in range(3))


def main(names):
    print(machine(), f"; loading jaxact takes {import_time() * 1e3:.0f} ms", sep="")
    print()
    print("| step | ms | speed-up | MiB | MiB with jax.nn | compile time ratio |")
    print("|---" * 6 + "|")
    for record in (r for r in RECORDS if r.name in (names or DEFAULT)):
        pair = record, jax_peer(record)
        for form, scanned in FORMS.items():
            make = functools.partial(models.mlp_step, scanned=scanned)
            compare(f"MLP, {record.label}, {form}", make, *pair)
        if record.label in ("tanh", "gelu"):
            compare(f"physics-informed, {record.label}", models.physics_step, *pair)
    parts = {
        "transformer, gelu": (models.block, False),
        "transformer, SwiGLU": (models.block, True),
        "SwiGLU block": (models.feed_forward, True),
    }
    for label, (layer, gated) in ({} if names else parts).items():
        for form, scanned in FORMS.items():
            options = {"layer": layer, "gated": gated, "scanned": scanned}
            make = functools.partial(models.block_step, **options)
            compare(f"{label}, {form}", make, jaxact, models.JAX_NN)


main(sys.argv[1:])
