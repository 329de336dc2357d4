"""Settle claims about compiled code, by running it on every finite input of a dtype."""

import bisect
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flint import arb
from jax import Array
from rich.console import Console
from rich.progress import track

from jaxact._core.naming import title
from jaxact._exact.functions import precision
from jaxact._exact.nodes import NotElementwise
from jaxact._exact.proof import Proof
from jaxact._jaxpr import positions, programs
from jaxact._probe.elementwise import on_any_array
from jaxact._probe.run import Domain, Mask, needs_x64, settings
from jaxact._probe.target import Target, lookup
from jaxact._verify.limit import Limit
from jaxact._verify.premises import higher_ranks

DTYPES = "float32", "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"
_CHUNK = 2**16  # inputs in one call: all of a 16-bit type, and few enough for the cache
_EXACT = 2200  # bits, which hold the difference of any two floats


def settle(
    claim: str, fn: Target, limits: Sequence[Limit], dtype: np.dtype, domain: Domain
) -> Proof:
    """Every claim includes that no value is NaN. It may raise `NotElementwise`."""
    inputs = _Inputs(dtype, domain)
    function = functools.partial(_checked, title(fn), lookup(fn))
    with settings(needs_x64(dtype)):
        assumptions = _opaque_calls(function, dtype)
        run, infinite_at = jax.jit(function), None
        for part in _with_progress(inputs.parts(), dtype):
            x = inputs.at(part)
            padded = x if x.size == inputs.size else np.resize(x, inputs.size)
            y = _comparable(np.asarray(run(padded))[: x.size])
            x = _comparable(x)
            least, greatest = float(y.min()), float(y.max())
            if failure := _failure(x, y, least, greatest, limits):
                return Proof(claim, "refuted", *failure, assumptions=assumptions)
            if infinite_at is None and (math.isinf(least) or math.isinf(greatest)):
                infinite_at = float(x[_plainest(x, np.isinf(y))])
    reason = f"It ran on all {len(inputs.numbers):,} inputs, under jax.jit."
    if infinite_at is not None:
        reason += f" Some values are infinite, such as that at x = {infinite_at!r}."
    return Proof(claim, "proved", reason, assumptions=assumptions)


class _Inputs:
    """The finite floats in a domain, numbered in rising order. +0 is number 0."""

    def __init__(self, dtype: np.dtype, domain: Domain) -> None:
        self._dtype, self._integer = dtype, np.dtype(f"int{8 * dtype.itemsize}")
        last = self._number(jnp.finfo(dtype).max)
        finite = range(-last - 1, last + 1)

        def value(number: int) -> float:
            return float(self.at(range(number, number + 1))[0])

        start = bisect.bisect_left(finite, domain[0], key=value)
        self.numbers = finite[start : bisect.bisect_right(finite, domain[1], key=value)]
        if not self.numbers:
            raise ValueError(f"`domain` holds no finite {dtype}: {domain}. Widen it.")
        self.size = min(len(self.numbers), _CHUNK)

    def _number(self, positive: Any) -> int:
        return int(np.array(positive, self._dtype).view(self._integer))

    def at(self, numbers: range) -> np.ndarray:
        signed = np.arange(numbers.start, numbers.stop, dtype=self._integer)
        # The bits of negative floats count the other way.
        signed[: max(-numbers.start, 0)] ^= np.iinfo(self._integer).max
        return signed.view(self._dtype)

    def parts(self) -> list[range]:
        """Runs that overlap, so that all neighbours meet. Those near ±1 are first."""
        steps, one = max(len(self.numbers) - 1, 1), self._number(1)
        starts = range(0, steps, _CHUNK - 1)
        parts = [self.numbers[start : start + _CHUNK] for start in starts]
        return sorted(parts, key=lambda part: abs(abs(part.start) - one))


def _with_progress(parts: list[range], dtype: np.dtype) -> Any:
    console, is_short = Console(stderr=True), len(parts) == 1
    return track(
        parts, f"all of {dtype}", console=console, transient=True, disable=is_short
    )


def _checked(name: str, fn: Callable[[Array], Any], x: Array) -> Array:
    try:
        y = jnp.asarray(fn(x))
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"{name} cannot be compiled for {x.dtype}: it raised "
            f"{type(error).__name__} ({str(error).partition(chr(10))[0]}). Write "
            "it with jax.numpy, and bind any other arguments to scalars."
        ) from error
    if jnp.iscomplexobj(y):
        raise ValueError(f"{name} returns {y.dtype}. Pass a function with real values.")
    return y


def _opaque_calls(fn: Callable[[Array], Array], dtype: np.dtype) -> tuple[str, ...]:
    """What must be assumed for `fn` to be elementwise."""
    trace = functools.cache(lambda rank: on_any_array(fn, rank, dtype))
    assumptions: dict[str, None] = {}
    for jaxpr in [trace(1), *map(trace, higher_ranks(trace))]:
        for eqn in positions.crossings(jaxpr):
            if (kind := programs.kind(eqn)) not in positions.OPAQUE:
                raise NotElementwise(positions.in_words(eqn))
            assumptions[f"its {kind} treats each entry alike, and on its own"] = None
    return tuple(assumptions)


def _comparable(array: np.ndarray) -> np.ndarray:
    """In a type that NumPy is fast in. Unlike XLA, it flushes no subnormal."""
    return array if array.dtype == np.float32 else array.astype(np.float64)


def _plainest(x: np.ndarray, chosen: Mask) -> int:
    """The index of the chosen input whose size is nearest to 1."""
    (indices,) = np.nonzero(chosen)
    return int(indices[np.argmin(abs(np.log(abs(x[indices]))))])


def _failure(
    x: np.ndarray, y: np.ndarray, least: float, greatest: float, limits: Sequence[Limit]
) -> tuple[str, float] | None:
    """The evidence against a claim on a run of neighbours, and its witness."""
    if math.isnan(greatest):
        at = float(x[_plainest(x, np.isnan(y))])
        return f"At x = {at!r} the value is NaN.", at
    for limit in limits:
        if limit.order == 0:
            if max(limit.sign * least, limit.sign * greatest) > limit.ceiling:
                i = _plainest(x, limit.sign * y.astype(np.float64) > limit.ceiling)
                at = float(x[i])
                return f"At x = {at!r} the value is {float(y[i])!r}.", at
        elif (steep := _too_steep(x, y * limit.sign, limit.ceiling)).any():
            i = _plainest(x, steep)
            pair = slice(i, i + 2)
            return _step(x[pair].tolist(), y[pair].tolist(), limit), float(x[i])
    return None


def _too_steep(x: np.ndarray, y: np.ndarray, ceiling: float) -> Mask:
    """Where the step to the next input rises faster than `ceiling`, exactly.

    Any longer step is a sum of these.
    """
    if ceiling == 0:
        return np.asarray(y[1:] > y[:-1])
    if _is_plainly_gentle(x, y, ceiling):
        return np.zeros(0, bool)
    y = y.astype(np.float64)
    # Neighbours are a power of 2 apart, so this product is not rounded.
    rise, allowed = np.diff(y), ceiling * np.diff(x.astype(np.float64))
    steep: Mask = ~(rise <= allowed)  # A step from inf to inf is NaN, and too steep.
    if (ties := rise == allowed).any():
        # What the rise lost in its rounding decides, by Knuth's sum of two floats.
        start = y[1:] - rise
        lost = (y[1:] - (rise + start)) + (start - y[:-1])
        steep |= ties & (lost > 0)
    return steep


def _is_plainly_gentle(x: np.ndarray, y: np.ndarray, ceiling: float) -> bool:
    """A quick test that clears nearly every run of float32."""
    least, greatest = sorted((float(y.min()), float(y.max())), key=abs)
    # Floats within a factor of 2 have an exact difference (Sterbenz's lemma).
    if x.size < 2 or not abs(greatest - least) <= abs(least):
        return False
    return float(np.diff(y).max()) <= ceiling * float(np.diff(x).min())


def _step(x: list[float], y: list[float], limit: Limit) -> str:
    words = f"From x = {x[0]!r} to {x[1]!r} the value goes from {y[0]!r} to {y[1]!r}"
    if limit.ceiling == 0 or x[0] == x[1] or not all(map(math.isfinite, y)):
        return f"{words}."
    with precision(_EXACT):
        slope = (arb(y[1]) - y[0]) / (x[1] - x[0])
        return f"{words}, which is a slope of {limit.shown(slope * limit.sign)}."
