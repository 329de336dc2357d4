"""Time several functions against each other in one interleaved run."""

import os
import platform
import random
import statistics
import time

import jax

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then,
# chance decides which contestant pays for fresh pages on every call.
bytearray(31 * 2**20)


def race(*calls, seconds=0.2, pause=0.0):
    """The median time of each call in seconds, after about `seconds` on each.

    Short bursts alternate in random order, so that drift in the machine and the state
    of the allocator fall on all alike. A `pause` before each burst lets another
    library's threads stop spinning.
    """

    def burst(call, repeats):
        start = time.perf_counter()
        for _ in range(repeats):
            result = call()
            for array in result if isinstance(result, tuple) else (result,):
                if isinstance(array, jax.Array):
                    array.block_until_ready()
            del result, array
        return (time.perf_counter() - start) / repeats

    for call in calls:
        burst(call, 2)
    slowest = max(burst(call, 2) for call in calls)
    repeats = max(1, min(200, int(seconds / 15 / slowest)))
    samples = [[] for _ in calls]
    order = list(range(len(calls)))
    for _ in range(max(7, min(15, int(seconds / slowest)))):
        random.shuffle(order)
        for index in order:
            if pause:
                time.sleep(pause)
                burst(calls[index], 1)
            samples[index].append(burst(calls[index], repeats))
    return [statistics.median(times) for times in samples]


def machine():
    device = jax.devices()[0].device_kind
    flags = os.environ.get("XLA_FLAGS", "no XLA flags")
    return (
        f"JAX {jax.__version__}, Python {platform.python_version()}, {device}, "
        f"{platform.machine()}, {os.cpu_count()} cores, {flags}"
    )


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
