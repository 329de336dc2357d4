"""Compare a function with its reference on many inputs, and keep the worst."""

import bisect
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

from jaxact._probe import cotangents, pieces
from jaxact._probe.curve import resolve
from jaxact._probe.pieces import CHUNK
from jaxact._probe.reference import Reference
from jaxact._probe.run import EVERYWHERE, Domain, needs_x64, orders, settings
from jaxact._probe.target import Target
from jaxact._probe.ulp import error_at, negligible, sweep_within, unverified

_SWEPT = {4: 2**20, 8: 2**16}  # Inputs to sample, by the size of a float in bytes.
_NOISE = 2.0**-20  # An estimate may seem to pass a record by this many ULP.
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
    """CHUNK inputs, with the results that are needed to judge a function on them."""

    x: Any
    actual: tuple[Any, ...]  # value and slope
    true: tuple[Any, ...]  # the rows of a `Reference`
    at_zero: tuple[Any, ...]  # the actual value and slope at 0


def _judge(chunk: Chunk) -> tuple[list[Array], list[Array]]:
    """The errors and the faults at each input, in the order of ERRORS and COUNTS."""
    _, slope, bend, *residuals = chunk.true
    dtype = chunk.x.dtype
    info, x = jnp.finfo(dtype), chunk.x.astype("float64")
    errors, nonfinite, unknown, judged = [], [], [], []
    for order, (actual, true) in enumerate(zip(chunk.actual, chunk.true, strict=False)):
        flushed = (abs(x) < negligible(dtype)) & (actual == chunk.at_zero[order])
        unknown.append(unverified(actual, true))
        judged.append(~flushed & ~unknown[-1])
        for rate in 0.0, (slope, bend)[order]:
            found = error_at(chunk.x, actual, true, rate, *residuals[order : order + 1])
            errors.append(jnp.where(judged[-1], found, 0))
        # Rounding may carry a result from just below the largest number to inf.
        overflows = abs(true) > float(info.max) * (1 - 16 * float(info.eps))
        overflows |= jnp.isnan(true)  # At a pole the formula has no value.
        nonfinite.append(jnp.isnan(actual) | (jnp.isinf(actual) & ~overflows))

    held = abs(slope) >= max(negligible(dtype), float(info.smallest_subnormal))
    crossing = abs(slope) < 2.0**-20 * abs(x * bend)  # 0 is a fair answer there.
    lost = judged[1] & (chunk.actual[1] == 0) & held & ~crossing
    return errors, [*nonfinite, lost, unknown[0] | unknown[1]]


judge = jax.jit(_judge)


@jax.jit
def _doubts(chunk: Chunk, records: Array) -> Array:
    """Where `_news` may find any, at a third of its cost. It underrates each ULP."""
    info, clear = jnp.finfo(chunk.x.dtype), True
    for actual, true, record in zip(
        chunk.actual, chunk.true, records[1::2], strict=False
    ):
        allowed = jnp.minimum(record + _NOISE, 8) * (float(info.eps) / 2) * abs(true)
        is_tiny = (abs(true) < negligible(chunk.x.dtype)) & (actual == 0)
        clear &= (abs(actual.astype("float64") - true) <= allowed) | is_tiny
    return jnp.logical_not(clear & (chunk.x.dtype == np.float32))


@jax.jit
def _news(chunk: Chunk, records: Array) -> Array:
    """Where there is a fault or a new worst error."""
    errors, faults = _judge(chunk)
    news = [e > record + _NOISE for e, record in zip(errors, records, strict=True)]
    return jnp.asarray(functools.reduce(jnp.logical_or, news + faults))


@functools.partial(jax.jit, static_argnums=1)
def _count_from(first: Array, dtype: np.dtype) -> Array:
    return (first + jnp.arange(CHUNK, dtype=first.dtype)).view(dtype)


def _filled(array: Any) -> Any:
    return array if array.size == CHUNK else np.resize(array, CHUNK)


def _judged(chunk: Chunk, size: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    found: Any = jax.tree.map(lambda a: np.asarray(a)[:size], judge(chunk))
    return found[0], found[1]


class Scanner:
    """A function, compiled once for any number of scans against its reference."""

    def __init__(
        self,
        fn: Target,
        reference: Reference,
        dtype: DTypeLike,
        domain: Domain = EVERYWHERE,
    ) -> None:
        self.dtype, self._reference, self._domain = np.dtype(dtype), reference, domain
        if self.dtype == np.float64 and not (
            reference.is_given or reference.formula.root
        ):
            raise ValueError(
                f"There is no exact rule for {reference.formula.obstacle}, so float64 "
                "could only be compared with itself. Pass a `reference` without it."
            )
        # With float64 on, a function's NumPy constants would widen what it computes.
        self._x64 = needs_x64(self.dtype)
        self._known, fn = Accuracy(), resolve(fn)
        self.cotangents = () if reference.is_surrogate else cotangents.revealing(fn)
        self._actual = jax.jit(orders(fn, 0, 1, cotangents=self.cotangents))
        with settings(self._x64):
            zeros = self._actual(np.zeros(CHUNK, self.dtype))
            self._at_zero = tuple(jnp.asarray(np.asarray(y)[0]) for y in zeros)

    def _chunk(self, x: Array | np.ndarray) -> Chunk:
        full = jnp.asarray(_filled(x))
        with jax.enable_x64(self._x64):
            actual = self._actual(full)
        reference = self._reference
        rows = reference.quickly if self.dtype == np.float32 else reference.exactly
        true = rows(np.asarray(x), np.asarray(actual[1])[: x.size])
        return Chunk(full, actual, tuple(map(_filled, true)), self._at_zero)

    def _confirmed(self, chunk: Chunk, suspects: np.ndarray) -> tuple[Chunk, bool]:
        """With exact values at these places, and whether the estimates were right."""
        x, slopes = (np.asarray(v)[suspects] for v in (chunk.x, chunk.actual[1]))
        true, exact = np.array(chunk.true), self._reference.exactly(x, slopes)[:3]
        were_right = pieces.agree(true[:, suspects], exact)
        true[:, suspects] = exact
        return chunk._replace(true=tuple(true)), were_right

    def _summarize(self, chunk: Chunk, size: int, records: list[float]) -> Accuracy:
        errors, faults = _judged(chunk, size)
        tops = np.array([e.argmax() for e in errors])
        is_new = [e.max() > r + _NOISE for e, r in zip(errors, records, strict=True)]
        if self.dtype == np.float32 and any(is_new):
            chunk, were_right = self._confirmed(chunk, tops[is_new])
            if not were_right:  # The estimates missed a narrow feature of the formula.
                news = np.asarray(_news(chunk, jnp.array(records)))[:size]
                chunk, _ = self._confirmed(chunk, np.flatnonzero(news))
            errors, faults = _judged(chunk, size)
            tops = tops if were_right else np.array([e.argmax() for e in errors])

        x, actual, true, _ = jax.tree.map(np.asarray, chunk)
        fields: dict[str, Any] = {"inputs": size, "witnesses": {}}
        for row, (name, e, i) in enumerate(zip(ERRORS, errors, tops, strict=True)):
            if is_new[row] and e[i] > records[row] + _NOISE:
                there = e[i], x[i], actual[row // 2][i], true[row // 2][i]
                fields[name] = Worst(*map(float, there))
        for name, fault in zip(COUNTS, faults, strict=True):
            if (where := x[:size][fault]).size:
                fields[name] = where.size
                fields["witnesses"][name] = float(where[abs(where).argmin()])
        return Accuracy(**fields)

    def prime(self) -> None:
        """Begin each later scan with a sample's worst errors, so that less is news."""
        found = self.sample()
        self._known = Accuracy(**{name: getattr(found, name) for name in ERRORS})

    def scan(self, parts: Iterable[Array | np.ndarray]) -> Accuracy:
        """Measure at each array of up to CHUNK finite inputs, which rise or fall."""
        total, quiet = self._known, 0
        records = [getattr(total, name).error for name in ERRORS]
        with settings():
            on_device = jnp.array(records)
            for x in parts:
                chunk = self._chunk(x)
                # Most of float32 holds nothing new. NumPy finds that out many times
                # faster than XLA reduces a mask on the CPU.
                tests = (
                    np.asarray(test(chunk, on_device)) for test in (_doubts, _news)
                )
                if not all(mask.any() for mask in tests):
                    quiet += x.size
                    continue
                total += self._summarize(chunk, x.size, records)
                records = [getattr(total, name).error for name in ERRORS]
                on_device = jnp.array(records)
        return total + Accuracy(inputs=quiet)

    def profile(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Each of the four errors at each of up to CHUNK inputs."""
        distinct, places = np.unique(x, return_inverse=True)
        with settings():
            errors, _ = _judged(self._chunk(distinct), distinct.size)
        return {name: e[places] for name, e in zip(ERRORS, errors, strict=True)}

    def sample(self) -> Accuracy:
        """Measure at every input of a 16-bit type, or at a sweep of a wider one."""
        if self.dtype.itemsize == 2:
            return self.patterns(0, 2**16)
        x = sweep_within(self.dtype, _SWEPT[self.dtype.itemsize], self._domain)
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
        finite = range(int(np.array(np.inf, self.dtype).view(unsigned)))
        least, most = self._domain

        def size(pattern: int) -> float:
            return float(unsigned.type(pattern).view(self.dtype))

        def parts() -> Iterator[Array | np.ndarray]:
            done = start
            for zero, near, far in (0, least, most), (sign, -most, -least):
                first = max(start, zero + bisect.bisect_left(finite, near, key=size))
                end = min(stop, zero + bisect.bisect_right(finite, far, key=size))
                for low in range(first, end, CHUNK):
                    high = min(low + CHUNK, end)
                    x = _count_from(unsigned.type(low), self.dtype)
                    yield x if high - low == CHUNK else np.asarray(x)[: high - low]
                    advance(high - done)
                    done = high
            advance(stop - done)

        return self.scan(parts())
