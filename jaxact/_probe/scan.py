"""Compare a function with a float64 reference on many inputs, and keep the worst."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxact._probe.curve import resolve
from jaxact._probe.run import batches, needs_x64, orders, settings
from jaxact._probe.target import Target
from jaxact._probe.ulp import error_at, negligible, sweep, unverified

CHUNK = 2**16  # Inputs per call: all of a 16-bit type, and small enough for the cache.
ERRORS = ("value_ulp", "value_units", "slope_ulp", "slope_units")
COUNTS = ("nonfinite_values", "nonfinite_slopes", "lost_slopes", "unverified")


class Worst(NamedTuple):
    """The largest error, the input that causes it, and the two results there."""

    error: float = 0.0
    x: float = math.nan
    actual: float = math.nan
    expected: float = math.nan


@dataclasses.dataclass(frozen=True)
class Accuracy:
    """How a function did on some finite inputs of one dtype.

    Attributes:
        inputs: How many were tried.
        value_ulp: The value's worst error in ULP. A wrong NaN is an error of inf.
        value_units: The same in units, which allow for the rounding of the input.
        slope_ulp: The slope's worst error in ULP.
        slope_units: The same in units.
        nonfinite_values: How many values are NaN, or infinite with no true overflow.
        nonfinite_slopes: The same for slopes.
        lost_slopes: How many slopes are 0 although the dtype holds the true one.
        unverified: At how many inputs the reference gave no number to compare with.
        witnesses: For each count above 0, by name, its input nearest to 0.
    """

    inputs: int = 0
    value_ulp: Worst = Worst()  # noqa: RUF009
    value_units: Worst = Worst()  # noqa: RUF009
    slope_ulp: Worst = Worst()  # noqa: RUF009
    slope_units: Worst = Worst()  # noqa: RUF009
    nonfinite_values: int = 0
    nonfinite_slopes: int = 0
    lost_slopes: int = 0
    unverified: int = 0
    witnesses: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def __add__(self, other: "Accuracy") -> "Accuracy":
        """The result for both sets of inputs. Of equal errors the first is kept."""
        a, b = vars(self), vars(other)
        found = self.witnesses, other.witnesses
        return Accuracy(
            **{n: a[n] + b[n] for n in ("inputs", *COUNTS)},
            **{n: max(a[n], b[n], key=lambda worst: worst.error) for n in ERRORS},
            witnesses={
                n: min((w[n] for w in found if n in w), key=abs)
                for n in COUNTS
                if a[n] + b[n]
            },
        )

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Accuracy":
        """Read back what `to_dict` of an audit holds for one dtype."""
        return cls(**{**fields, **{n: Worst(**fields[n]) for n in ERRORS}})


class Chunk(NamedTuple):
    """Inputs, with the results that are needed to judge a function on them."""

    x: Array
    actual: tuple[Array, ...]  # value and slope
    true: tuple[Array, ...]  # the same, from the reference
    at_zero: tuple[Array, ...]  # the actual value and slope at 0


def _judge(chunk: Chunk, curvature: Array | None) -> tuple[list[Array], list[Array]]:
    """The errors and the faults at each input, in the order of ERRORS and COUNTS.

    Without the true second derivative they can only come out larger.
    """
    slope, bend = chunk.true[1], 0.0 if curvature is None else curvature
    dtype = chunk.x.dtype
    info, x = jnp.finfo(dtype), chunk.x.astype("float64")
    errors, nonfinite, unknown, judged = [], [], [], []
    for order, (actual, true) in enumerate(zip(chunk.actual, chunk.true, strict=True)):
        flushed = (abs(x) < negligible(dtype)) & (actual == chunk.at_zero[order])
        unknown.append(unverified(actual, true))
        judged.append(~flushed & ~unknown[-1])
        for rate in 0.0, (slope, bend)[order]:
            found = error_at(chunk.x, actual, true, rate)
            errors.append(jnp.where(judged[-1], found, 0))
        # Rounding may carry a result from just below the largest number to inf.
        overflows = abs(true) > float(info.max) * (1 - 16 * float(info.eps))
        nonfinite.append(jnp.isnan(actual) | (jnp.isinf(actual) & ~overflows))

    held = abs(slope) >= max(negligible(dtype), float(info.smallest_subnormal))
    crossing = abs(slope) < 2.0**-20 * abs(x * bend)  # 0 is a fair answer there.
    lost = judged[1] & (chunk.actual[1] == 0) & held & ~crossing
    return errors, [*nonfinite, lost, unknown[0] | unknown[1]]


judge = jax.jit(_judge)


@jax.jit
def _news(chunk: Chunk, curvature: Array | None, records: Array) -> Array:
    """Where there is a fault or a new worst error."""
    errors, faults = _judge(chunk, curvature)
    news = [e > record for e, record in zip(errors, records, strict=True)]
    return jnp.asarray(functools.reduce(jnp.logical_or, news + faults))


@functools.partial(jax.jit, static_argnums=1)
def _count_from(first: Array, dtype: np.dtype) -> Array:
    return (first + jnp.arange(CHUNK, dtype=first.dtype)).view(dtype)


def _summarize(chunk: Chunk, curvature: Array, size: int) -> Accuracy:
    judged = judge(chunk, curvature)
    errors, faults = jax.tree.map(lambda a: np.asarray(a)[:size], judged)
    x, actual, true, _ = jax.tree.map(np.asarray, chunk)
    fields: dict[str, Any] = {"inputs": size, "witnesses": {}}
    for row, (name, e) in enumerate(zip(ERRORS, errors, strict=True)):
        if e[i := e.argmax()] > 0:
            there = e[i], x[i], actual[row // 2][i], true[row // 2][i]
            fields[name] = Worst(*map(float, there))
    for name, fault in zip(COUNTS, faults, strict=True):
        if (where := x[:size][fault]).size:
            fields[name] = where.size
            fields["witnesses"][name] = float(where[abs(where).argmin()])
    return Accuracy(**fields)


class Scanner:
    """A function and its reference, compiled once for any number of scans.

    The two are separate programs. In one, XLA could skip the rounding between them,
    and float64 would have to be on for both, which changes what the function computes.
    """

    def __init__(self, fn: Target, reference: Target | None, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self._x64 = needs_x64(self.dtype)
        fn = resolve(fn)
        true = fn if reference is None else resolve(reference)
        self._actual = jax.jit(orders(fn, 0, 1))
        self._true = jax.jit(lambda x: orders(true, 0, 1)(x.astype("float64")))
        self._curvature = jax.jit(lambda x: orders(true, 2)(x.astype("float64"))[0])
        with settings(self._x64):
            zeros = self._actual(np.zeros(CHUNK, self.dtype))
            self._at_zero = tuple(jnp.asarray(np.asarray(y)[0]) for y in zeros)

    def _chunk(self, x: Array | np.ndarray) -> Chunk:
        full = jnp.asarray(x if x.size == CHUNK else batches(np.asarray(x), CHUNK)[0])
        with jax.enable_x64(self._x64):
            actual = self._actual(full)
        return Chunk(full, actual, self._true(full), self._at_zero)

    def scan(self, parts: Iterable[Array | np.ndarray]) -> Accuracy:
        """Measure at each array of up to CHUNK finite inputs.

        Most of float32 holds nothing new, so each step is taken only if the cheaper
        one before it cannot rule out a fault or a new worst error.
        """
        total, quiet = Accuracy(), 0
        with settings():
            records = jnp.zeros(len(ERRORS))
            for x in parts:
                chunk = self._chunk(x)
                # NumPy reduces a mask many times faster than XLA does on the CPU.
                if np.asarray(_news(chunk, None, records)).any():
                    curvature = self._curvature(chunk.x)
                    if np.asarray(_news(chunk, curvature, records)).any():
                        total += _summarize(chunk, curvature, x.size)
                        records = jnp.array([getattr(total, n).error for n in ERRORS])
                        continue
                quiet += x.size
        return total + Accuracy(inputs=quiet)

    def profile(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Each of the four errors at each of up to CHUNK inputs."""
        with settings():
            chunk = self._chunk(x)
            errors, _ = judge(chunk, self._curvature(chunk.x))
        return {n: np.asarray(e)[: x.size] for n, e in zip(ERRORS, errors, strict=True)}

    def sample(self) -> Accuracy:
        """Measure at every input of a 16-bit type, or at a sweep of float32."""
        if self.dtype.itemsize == 2:
            return self.patterns(0, 2**16)
        x = sweep(self.dtype, 2**20)
        return self.scan(x[i : i + CHUNK] for i in range(0, x.size, CHUNK))

    def patterns(
        self, start: int, stop: int, advance: Callable[[int], None] = lambda _: None
    ) -> Accuracy:
        """Measure at the finite inputs whose bit patterns are in range(start, stop).

        Results for separate ranges add up with `+`. `advance` is told how many more
        patterns are done.
        """
        unsigned = np.dtype(f"uint{8 * self.dtype.itemsize}")
        sign = 2 ** (8 * self.dtype.itemsize - 1)
        inf = int(np.array(np.inf, self.dtype).view(unsigned))

        def parts() -> Iterator[Array | np.ndarray]:
            done = start
            for zero in 0, sign:
                end = min(stop, zero + inf)
                for low in range(max(start, zero), end, CHUNK):
                    high = min(low + CHUNK, end)
                    x = _count_from(unsigned.type(low), self.dtype)
                    yield x if high - low == CHUNK else np.asarray(x)[: high - low]
                    advance(high - done)
                    done = high
            advance(stop - done)

        return self.scan(parts())
