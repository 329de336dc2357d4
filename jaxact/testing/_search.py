"""Look for a counterexample: first in a fixed sweep, then with hypothesis."""

import math
from collections.abc import Callable
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from jaxact._probe.run import Domain, Floats, settings
from jaxact._probe.ulp import sweep
from jaxact.testing import strategies

Probe = Callable[[Floats], str | None]  # What is wrong at these inputs, if anything.


def inputs(dtype: np.dtype, domain: Domain, size: int = 2**17) -> Floats:
    """The sweep of `dtype` within `domain`, in float64.

    A wide type also gets short decimals and binary fractions, as a fault at a single
    point tends to lie at one of those.
    """
    low, high = domain
    strategies.floats(dtype, low, high)  # Refuses an empty domain.
    with settings():
        short = np.r_[np.arange(-2000, 2001) / 100, np.arange(-1024, 1025) / 64]
        powers = 2.0 ** np.arange(11, 128)
        whole = np.r_[-1024:1025, powers, -powers]
        between = np.linspace(low, high, 1025) if math.isfinite(high - low) else domain
        more = np.r_[short, whole, between].astype(dtype)
        x = np.union1d(sweep(dtype, size).astype(np.float64), more.astype(np.float64))
    return np.asarray(x[np.isfinite(x) & (low <= x) & (x <= high)] + 0.0)


def simplest(x: Floats, among: np.ndarray) -> int:
    """The index of the marked input with the fewest bits, and then the smallest."""
    marked = np.flatnonzero(among)
    size = abs(x[marked])
    mantissa, exponent = np.frexp(size)
    digits = (mantissa * 2.0**53).astype(np.int64)
    bits = np.where(size == 0, 0, 53 - np.log2(np.maximum(digits & -digits, 1)))
    return int(marked[np.lexsort((size, bits + abs(exponent)))[0]])


def show(x: float, dtype: np.dtype) -> str:
    """`x` with the fewest digits that identify it in `dtype`."""
    with np.errstate(over="ignore"):
        texts = (f"{x:.{digits}g}" for digits in range(5, 18))
        return next((t for t in texts if dtype.type(float(t)) == dtype.type(x)), "nan")


def expected(true: float) -> str:
    return f"{true:.7g}" if math.isfinite(true) else "a finite number"


def require(name: str, fault: str | None) -> None:
    """Fail with the fault, if there is one."""
    __tracebackhide__ = True
    if fault is not None:
        raise AssertionError(f"{name} {fault}")


def explore(name: str, probe: Probe, strategy: st.SearchStrategy[np.ndarray]) -> None:
    """Let hypothesis try arrays from `strategy`, and shrink one that fails."""
    __tracebackhide__ = True

    @hypothesis.settings(
        deadline=None,  # The first call compiles.
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def holds(x: Any) -> None:
        with np.errstate(all="ignore"):
            require(name, probe(x.astype(np.float64)))

    holds()


def search(name: str, probe: Probe, x: Floats, dtype: np.dtype, domain: Domain) -> None:
    """Probe the ascending inputs `x`, and then ascending ones from hypothesis."""
    __tracebackhide__ = True
    with np.errstate(all="ignore"):
        require(name, probe(x))
    explore(name, lambda x: probe(np.sort(x)), strategies.arrays(dtype, 8, *domain))
