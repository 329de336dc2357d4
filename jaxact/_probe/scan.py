"""Compare a function with its reference on many inputs, and keep the worst."""

import bisect
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxact._probe import cotangents, pieces, untraced
from jaxact._probe.curve import resolve
from jaxact._probe.judge import Truth, is_negligible, is_surely_within, judge
from jaxact._probe.pieces import CHUNK
from jaxact._probe.reference import Reference
from jaxact._probe.run import EVERYWHERE, Domain, needs_x64, orders, results, settings
from jaxact._probe.target import Target
from jaxact._probe.ulp import every_within, sweep_within

_SWEPT = {4: 2**20, 8: 2**16}  # Inputs to sample, by the size of a float in bytes.
_NOISE = 2.0**-20  # An estimate may seem to pass a record by this many ULP.
ORDERS = ("value", "slope")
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
        slope_ulp: The slope's worst error in ULP; NaN if there is no slope to measure.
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
    """CHUNK inputs, with the results that are needed to judge a function on them.

    Without a slope, each of the last three holds the value alone.
    """

    x: Any
    actual: Sequence[Any]  # the value, the slope, and the value under grad
    true: Sequence[Truth]  # the value and the slope
    at_zero: Sequence[Any]  # `actual` at 0


class _Found(NamedTuple):
    """For each input. The keys are those of ERRORS and COUNTS that can be measured."""

    actual: list[Any]  # The value is the worse of the two.
    errors: dict[str, Any]
    faults: dict[str, Any]


@jax.jit
def _judge(chunk: Chunk, may_flush: Any) -> _Found:
    actual = list(chunk.actual[: len(chunk.true)])
    for other in chunk.actual[2:]:
        off = [
            abs(y.astype("float64") - chunk.true[0].result) for y in (actual[0], other)
        ]
        actual[0] = jnp.where((off[1] > off[0]) | jnp.isnan(other), other, actual[0])
    errors: dict[str, Any] = {}
    faults = {"unverified": jnp.zeros(chunk.x.shape, bool)}
    for order, (y, truth) in enumerate(zip(actual, chunk.true, strict=True)):
        what = ORDERS[order]
        verdict = judge(chunk.x, y, truth, chunk.at_zero[order], may_flush)
        errors |= {f"{what}_ulp": verdict.ulp, f"{what}_units": verdict.units}
        faults[f"nonfinite_{what}s"] = verdict.is_nonfinite
        faults["unverified"] |= verdict.is_unverified
        if what == "slope":
            faults["lost_slopes"] = verdict.is_lost
    return _Found(actual, errors, faults)


@jax.jit
def _doubts(chunk: Chunk, records: Array) -> Array:
    """Where `_news` may find any."""
    is_clear = jnp.ones(chunk.x.shape, bool)
    for row, actual in enumerate(chunk.actual):
        order = row % 2  # The third is a value again.
        record = records[ERRORS.index(f"{ORDERS[order]}_units")]
        is_clear &= is_surely_within(actual, chunk.true[order].result, record + _NOISE)
    return ~is_clear


def _news(chunk: Chunk, records: Array) -> Array:
    """Where there is a fault or a new worst error."""
    return jnp.asarray(_any_news(chunk, is_negligible(np.asarray(chunk.x)), records))


@jax.jit
def _any_news(chunk: Chunk, may_flush: Array, records: Array) -> Array:
    _, errors, faults = _judge(chunk, may_flush)
    news = [e > records[ERRORS.index(name)] + _NOISE for name, e in errors.items()]
    return jnp.asarray(functools.reduce(jnp.logical_or, [*news, *faults.values()]))


@functools.partial(jax.jit, static_argnums=1)
def _count_from(first: Array, dtype: np.dtype) -> Array:
    return (first + jnp.arange(CHUNK, dtype=first.dtype)).view(dtype)


def _filled(array: Any) -> Any:
    return array if np.shape(array) in ((), (CHUNK,)) else np.resize(array, CHUNK)


def _judged(chunk: Chunk, size: int) -> _Found:
    whole = _judge(chunk, is_negligible(np.asarray(chunk.x)))
    found: _Found = jax.tree.map(lambda a: np.asarray(a)[:size], whole)
    return found


def _records(found: Accuracy) -> Array:
    return jnp.array([getattr(found, name).error for name in ERRORS])


class Scanner:
    """A function, compiled once for any number of scans against its reference.

    Attributes:
        is_traced: Whether JAX can trace it. If not, it runs on NumPy arrays.
        has_slope: Whether its slope is measured too.
        cotangents: Those that show a fault in its backward pass, if it has one.
    """

    def __init__(
        self,
        fn: Target,
        reference: Reference,
        dtype: DTypeLike,
        domain: Domain = EVERYWHERE,
    ) -> None:
        self.dtype, self._reference, self._domain = np.dtype(dtype), reference, domain
        if self.dtype == np.float64 and not (reference.is_given or reference.root):
            raise ValueError(
                f"There is no exact rule for {reference.obstacle}, so float64 "
                "could only be compared with itself. Pass a `reference` without it."
            )
        # With float64 on, a function's NumPy constants would widen what it computes.
        self._x64, self._known = needs_x64(self.dtype), Accuracy()
        self.is_traced = not (reference.is_given and untraced.obstacle(fn))
        self.has_slope = self.is_traced and reference.has_slope
        self.cotangents: tuple[float, ...] = ()
        self._actual: Callable[[Any], Sequence[Any]]
        if self.has_slope:
            if not reference.is_surrogate:
                self.cotangents = cotangents.revealing(resolve(fn), self.dtype)
            self._actual = jax.jit(results(resolve(fn), self.cotangents))
        elif self.is_traced:
            self._actual = jax.jit(orders(resolve(fn), 0))
        else:
            run = untraced.runner(fn, self.dtype)
            self._actual = lambda x: [run(x)]
        with settings(self._x64):
            zeros = self._actual(np.zeros(CHUNK, self.dtype))
            self._at_zero = [jnp.asarray(np.asarray(y)[0]) for y in zeros]

    def _truth(self, x: Any, actual: Sequence[Any], quickly: bool) -> list[Truth]:
        source = self._reference.quickly if quickly else self._reference.exactly
        if self.has_slope:
            return source(np.asarray(x), np.asarray(actual[1])[: x.size])
        return source(np.asarray(x), np.zeros(x.size))[:1]

    def _chunk(self, x: Array | np.ndarray) -> Chunk:
        full = jnp.asarray(_filled(x))
        with jax.enable_x64(self._x64):
            actual = self._actual(full)
        true = self._truth(x, actual, quickly=self.dtype == np.float32)
        return Chunk(full, actual, jax.tree.map(_filled, true), self._at_zero)

    def _confirmed(self, chunk: Chunk, suspects: np.ndarray) -> tuple[Chunk, bool]:
        """With exact values at these places, and whether the estimates were right."""
        x, *actual = (np.asarray(v)[suspects] for v in (chunk.x, *chunk.actual))
        exact = np.array([t[:2] for t in self._truth(x, actual, quickly=False)])
        true = np.array([t[:2] for t in chunk.true])
        were_right = pieces.agree(true[:, 0, suspects], exact[:, 0])
        true[..., suspects] = exact
        return chunk._replace(true=[Truth(*rows) for rows in true]), were_right

    def _summarize(self, chunk: Chunk, size: int, known: Accuracy) -> Accuracy:
        def tops(found: _Found) -> dict[str, int]:
            """The place of each error that is a new record."""
            return {
                name: int(errors.argmax())
                for name, errors in found.errors.items()
                if errors.max() > getattr(known, name).error + _NOISE
            }

        places = tops(found := _judged(chunk, size))
        if self.dtype == np.float32 and places:
            chunk, were_right = self._confirmed(chunk, np.array([*places.values()]))
            if not were_right:  # The estimates missed a narrow feature of the formula.
                news = np.asarray(_news(chunk, _records(known)))[:size]
                chunk, _ = self._confirmed(chunk, np.flatnonzero(news))
            found = _judged(chunk, size)
            places = places if were_right else tops(found)

        x = np.asarray(chunk.x)[:size].astype(np.float64)
        fields: dict[str, Any] = {"inputs": size, "witnesses": {}}
        for name, i in places.items():
            order = ERRORS.index(name) // 2
            true = np.asarray(chunk.true[order].result)[i]
            there = found.errors[name][i], x[i], found.actual[order][i], true
            fields[name] = Worst(*map(float, there))
        for name, fault in found.faults.items():
            if (where := x[fault]).size:
                fields[name] = where.size
                fields["witnesses"][name] = float(where[abs(where).argmin()])
        return Accuracy(**fields)

    def prime(self) -> None:
        """Begin each later scan with a sample's worst errors, so that less is news."""
        found = self.sample()
        self._known = Accuracy(**{name: getattr(found, name) for name in ERRORS})

    def scan(self, parts: Iterable[Array | np.ndarray]) -> Accuracy:
        """Measure at each array of up to CHUNK finite inputs.

        Those of float32 must rise or fall.
        """
        total, quiet = self._known, 0
        with settings():
            records = _records(total)
            for x in parts:
                chunk = self._chunk(x)
                # Most of float32 holds nothing new. NumPy finds that out many times
                # faster than XLA reduces a mask on the CPU.
                tests = (np.asarray(test(chunk, records)) for test in (_doubts, _news))
                if self.dtype == np.float32 and not all(mask.any() for mask in tests):
                    quiet += x.size
                    continue
                total += self._summarize(chunk, x.size, total)
                records = _records(total)
        return total + Accuracy(inputs=quiet)

    def profile(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Each error at each of up to CHUNK inputs, or NaN if it is unverified."""
        distinct, places = np.unique(x, return_inverse=True)
        with settings():
            _, errors, faults = _judged(self._chunk(distinct), distinct.size)
        return dict.fromkeys(ERRORS, np.full(x.shape, np.nan)) | {
            name: np.where(faults["unverified"] & (e == 0), np.nan, e)[places]
            for name, e in errors.items()
        }

    def sample(self) -> Accuracy:
        """Measure at every input of a narrow type, or at a sweep of a wide one."""
        if self.dtype.itemsize <= 2:
            x = every_within(self.dtype, self._domain)
        else:
            x = sweep_within(self.dtype, _SWEPT[self.dtype.itemsize], self._domain)
        if self.dtype == np.float32:
            with settings():
                self._reference.prepare(x)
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
