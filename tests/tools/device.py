"""Measure accuracy and whole training steps on the device that JAX finds.

It prints tables for the manual, and fails if a promise does not hold there. The
reference is always computed on the CPU, since a TPU has no true float64.
"""

import argparse
import functools

import jax
import numpy as np

import jaxact
from jaxact._probe.run import value_and_slope
from jaxact._probe.ulp import error, sweep
from tests.activations.test_simplex import flat_rows, hard_rows
from tests.backends import simulated
from tests.support.catalogue import ELEMENTWISE, wide
from tests.support.measure import SIZE, against_float64
from tests.tools.benchmarks import training
from tests.tools.benchmarks.timing import machine, print_header, print_row

DTYPES = "float32", "bfloat16", "float16"
NARROW_BOUNDS = 0.6, 1


def on_this_device(fn, x):
    """A runner: it yields the results that `fn(x)` may have on a device."""
    yield [*map(np.asarray, jax.tree.leaves(jax.jit(fn)(x)))]


def simulating(device):
    return functools.partial(simulated.runs, device)


@functools.cache
def _with_slope(record):  # One function for each record, so that it compiles once.
    return functools.partial(value_and_slope, record)


def _broken_promises(record, y, slope):
    """The last inputs were the ends of the domain, the seams and NaN."""
    claims = record.claims

    def held(numbers):
        return wide(np.array(numbers, y.dtype))

    count = 3 + len(claims.seams)
    limits, slopes = wide(y[-count:][:2]), wide(slope[-count:-1])
    low, high = held(claims.range) if claims.monotonic else (-np.inf, np.inf)
    kept = {
        "a limit": np.array_equal(limits, held(claims.limits)),
        "a stated slope": np.array_equal(
            slopes, held([*claims.slopes, *claims.seams.values()])
        ),
        "NaN": np.isnan(wide(y[-1])),
        "the range": not ((wide(y) < low) | (wide(y) > high)).any(),
    }
    return {promise for promise, is_kept in kept.items() if not is_kept}


def elementwise(record, dtype, runner):
    """The worst errors of the value and the slope, and the promises that are broken."""
    claims = record.claims
    x = sweep(dtype, SIZE, claims.seams)
    special = np.array([*claims.domain, *claims.seams, np.nan], dtype)
    results = list(runner(_with_slope(record), np.concatenate([x, special])))
    worst, broken = np.zeros(2), set()
    with jax.default_device(jax.devices("cpu")[0]), jax.enable_x64(True):
        for y, slope in results:
            swept = y[: len(x)], slope[: len(x)]
            found = against_float64(record, x, actual=swept)
            worst = np.maximum(worst, [errors.max() for errors in found])
            broken |= _broken_promises(record, y, slope)
    return worst, broken | _broken_bound(worst, dtype)


def _broken_bound(worst, dtype):
    holds = (
        dtype == "float32" or np.less_equal(worst, NARROW_BOUNDS[: len(worst)]).all()
    )
    return set() if holds else {"the bound"}


def _along(fn, axis):
    return lambda x: fn(x, axis)


_ROWWISE = {
    name: [_along(getattr(jaxact, name), axis) for axis in (0, 1)]
    for name in ("softmax", "log_softmax")
}


def rowwise(name, dtype, runner, lengths=(32, 1000, 70_000)):
    """The worst error along either axis, less what the distance from the top allows."""
    worst = 0
    for length in lengths:
        rows = [hard_rows(length, "float32"), flat_rows(19, length)]
        x = np.concatenate(rows).astype(dtype)
        d = wide(x) - wide(x).max(1, keepdims=True)
        ranked = np.sort(d, 1)
        true = d - np.log1p(np.exp(ranked[:, :-1]).sum(1, keepdims=True))
        if name == "softmax":
            true, allowed = np.exp(true), -d
        else:
            allowed = np.where(d == 0, -ranked[:, -2:-1], 0)
        down, along = _ROWWISE[name]
        results = [y for (y,) in runner(along, x)]
        results += [y.T for (y,) in runner(down, np.ascontiguousarray(x.T))]
        with jax.default_device(jax.devices("cpu")[0]), jax.enable_x64(True):
            found = np.max([error(y, true) for y in results], 0)
        worst = max(worst, (found - allowed if dtype == "float32" else found).max())
    return [worst], _broken_bound([worst], dtype)


def accuracy(runners):
    """Print the worst function in each dtype, and return each broken promise."""
    elementwise_checks = {
        r.label: functools.partial(elementwise, r) for r in ELEMENTWISE
    }
    groups = {"elementwise": elementwise_checks}
    groups |= {f"`{n}`": {n: functools.partial(rowwise, n)} for n in _ROWWISE}
    failures = []
    print_header("device", "functions", *DTYPES)
    for device, runner in runners.items():
        for group, checks in groups.items():
            cells = []
            for dtype in DTYPES:
                found = {label: check(dtype, runner) for label, check in checks.items()}
                worst = np.max([errors for errors, _ in found.values()], 0)
                cells.append(", ".join(f"{value:.4g}" for value in worst.round(2)))
                failures += [
                    f"{device}, {label}, {dtype}: {sorted(broken)} does not hold, {e}"
                    for label, (e, broken) in found.items()
                    if broken
                ]
            print_row(device, group, *cells)
    return failures


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.tools.device", description=__doc__
    )
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--accuracy", action="store_true", help="time nothing")
    only.add_argument("--simulate", action="store_true", help="simulate accelerators")
    args = parser.parse_args()
    print(machine())
    if args.simulate:
        runners = {device: simulating(device) for device in simulated.DEVICES}
    else:
        runners = {jax.devices()[0].device_kind: on_this_device}
    failures = accuracy(runners)
    if not (args.accuracy or args.simulate):
        training.report(training.for_this_device())
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
