"""Time each activation beside jax.nn, a plain x * 1.5 and, if installed, torch.

Ratios are speed-ups: above 1, jaxact is faster. Where jax.nn lacks a function, the
plain formula stands in. "Cast up" is the same in float32, inside jax.checkpoint.
"""

import argparse
import functools
import importlib.util
import itertools
from statistics import geometric_mean, median

import jax
import jax.numpy as jnp
import numpy as np

from jaxact._activations import RECORDS
from tests.support.steps import cast_up
from tests.tools.benchmarks.peers import jax_peer, torch_peer
from tests.tools.benchmarks.timing import machine, race

CORE = ("sigmoid", "tanh", "elu", "selu", "softmax", "log_softmax")
SMOOTH = ("celu", "softplus", "log_sigmoid", "silu", "mish", "gelu")
GROUPS = {"core": CORE, "smooth": SMOOTH, "curved": CORE + SMOOTH}
TRIALS = 3
PASSES = ("forward", "+backward")


def floor(*inputs):
    return functools.reduce(jnp.multiply, inputs) * 1.5


def jax_call(fn, backward, mode):
    """A function that takes the inputs, and returns the call to time."""

    def both(cotangent, *inputs):
        y, pull_back = jax.vjp(fn, *inputs)
        return y, *pull_back(cotangent)

    call = both if backward else fn
    call = jax.jit(call) if mode == "jit" else call

    def bind(inputs):
        cotangent = [jnp.sin(fn(*inputs))] if backward else []
        return functools.partial(call, *cotangent, *inputs)

    return bind


def torch_call(module, x, backward):
    import torch

    x = torch.tensor(np.asarray(x, np.float64)).to(getattr(torch, x.dtype.name))
    if not backward:
        return functools.partial(module, x)
    cotangent = torch.sin(module(x))
    x.requires_grad_()
    return lambda: torch.autograd.grad(module(x), x, cotangent)


def draw(record, rng, shape):
    """Inputs of an ordinary size, inside the function's domain."""
    low, high = record.claims.domain
    if np.isinf([low, high]).all():
        return 2 * rng.standard_normal(shape, np.float32)
    return rng.uniform(max(low, -4) + 0.01, min(high, 4) - 0.01, shape)


def measure(record, shape, dtype, backward, mode, use_torch):
    """jaxact's time in seconds, and its speed-up over each peer."""
    rng = np.random.default_rng(0)
    data = [draw(record, rng, shape) for _ in record.definition.inputs]
    key = [jax.random.key(0)] if record.kind == "random" else []
    ours = functools.partial(record.func, *key, **record.keywords)
    peers = {"jaxact": ours, "jax.nn": jax_peer(record), "floor": floor}
    peers["cast up"] = peers["jax.nn"] and cast_up(peers["jax.nn"])
    # The floor is always compiled: beside an eager call it is the bare jitted call.
    calls = {
        name: jax_call(fn, backward, "jit" if fn is floor else mode)
        for name, fn in peers.items()
        if fn
    }
    module = use_torch and mode == "jit" and torch_peer(record)

    def trial():
        inputs = [jnp.array(x, dtype) for x in data]
        bound = {name: bind(inputs) for name, bind in calls.items()}
        times = dict(zip(bound, race(*bound.values(), seconds=0.05), strict=True))
        found = {name: time / times["jaxact"] for name, time in times.items()}
        if module:
            pair = bound["jaxact"], torch_call(module, *inputs, backward)
            mine, theirs = race(*pair, seconds=0.04, pause=0.01)
            found["torch"] = theirs / mine
        return found | {"jaxact": times["jaxact"]}

    # Where the buffers lie can change a time by a third, so they are renewed.
    trials = [trial() for _ in range(TRIALS)]
    ratios = {name: median(t[name] for t in trials) for name in trials[0]}
    return ratios.pop("jaxact"), ratios


def print_row(label, *cells):
    print(label.ljust(24), *(cell.rjust(26) for cell in cells), flush=True)


def report(records, shape, mode, dtypes, use_torch):
    peers = ["jax.nn", "cast up", "floor"]
    if use_torch and mode == "jit":
        peers.append("torch")
    columns = list(itertools.product(dtypes, PASSES))
    print(f"\nShape {shape}, {mode}. Each cell is µs: speed-up over {', '.join(peers)}")
    print_row("function", *map(" ".join, columns))
    cells = []
    for record in records:
        row = []
        for dtype, which in columns:
            backward = which != "forward"
            with jax.enable_x64(dtype == "float64"):
                time, ratios = measure(record, shape, dtype, backward, mode, use_torch)
            cells.append((record, f"{record.label} {dtype} {which}", ratios))
            shown = (f"{ratios[p]:.2f}" if p in ratios else "-" for p in peers)
            row.append(f"{time * 1e6:.0f}: " + " ".join(shown))
        print_row(record.label, *row)
        jax.clear_caches()
    rivals = [peer for peer in peers if peer != "floor"]
    for (group, names), peer in itertools.product(GROUPS.items(), rivals):
        found = [
            (r[peer], label) for c, label, r in cells if c.name in names and peer in r
        ]
        if found and set(names) <= {record.name for record in records}:
            mean, (least, where) = geometric_mean(r for r, _ in found), min(found)
            print(f"{group} over {peer}: mean {mean:.2f}, least {least:.2f} ({where})")


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.tools.benchmarks", description=__doc__
    )
    parser.add_argument("names", nargs="*", help=f"functions, or one of {list(GROUPS)}")
    shapes = ["1x64", "128x128", "1024x1024", "4096x4096"]
    parser.add_argument("--shapes", nargs="+", default=shapes)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    modes = ["jit", "eager"]
    parser.add_argument("--modes", nargs="+", default=modes, choices=modes)
    parser.add_argument("--no-torch", action="store_true")
    args = parser.parse_args()

    names = [n for name in args.names for n in GROUPS.get(name, [name])]
    if unknown := set(names) - {record.name for record in RECORDS}:
        parser.error(f"no such activation: {', '.join(unknown)}")
    records = [r for r in RECORDS if r.name in names or not names]
    use_torch = not args.no_torch and bool(importlib.util.find_spec("torch"))
    print(machine())
    for shape, mode in itertools.product(args.shapes, args.modes):
        report(records, tuple(map(int, shape.split("x"))), mode, args.dtypes, use_torch)


main()
