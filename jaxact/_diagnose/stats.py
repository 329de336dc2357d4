"""The statistics of one activation, as sums that add up over batches and devices."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np

from jaxact._diagnose import parts

DORMANT_THRESHOLD = 0.025  # The default of Sokar et al.
METRICS = (
    *("mean", "var", "mean_slope", "non_finite", "nan_slopes"),
    *("dead", "saturated", "dormant"),
)
# The rows of `moments`: the sums of y, |y| and the slope, of squares about the unit's
# mean, and of that mean's square. Only a sum over batches makes the last say anything.
OUTPUT, SIZE, SLOPE, SPREAD, SQUARE = range(5)
# The rows of `counts`. The non-finite entries are counted, not the finite, so that
# rounding cannot invent any. The last three sum √|y|, |slope|, and the true |slope| of
# the entries that lost theirs.
ALL, BROKEN, ALIVE, SATURATED, STUCK, ZERO, NAN_SLOPES, LOST_SLOPES = range(8)
ROOTS, KEPT_SIZE, LOST_SIZE = range(8, 11)


def ratio(top: Any, count: Any) -> Any:
    """top / count, and 0 where nothing was counted. For NumPy and JAX alike."""
    return top / (count + (count == 0).astype(count.dtype))


def shrinking(dtype: Any) -> int:
    """The power of 2 that keeps sums of squares of the largest numbers finite."""
    return int(np.finfo(dtype).maxexp) * 21 // 32


def _compiled(method: Callable[..., Any]) -> Callable[..., Any]:
    """Run it as one program, unless the sums are NumPy's."""
    compiled = jax.jit(method)

    @functools.wraps(method)
    def run(*stats: "ActivationStats") -> Any:
        on_host = all(isinstance(each.counts, np.ndarray) for each in stats)
        with np.errstate(all="ignore"):
            return (method if on_host else compiled)(*stats)

    return run


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class ActivationStats:
    """What `activation_stats` returns: a pytree whose properties work under `jit`.

    Its leaves are sums, so `lax.psum` gives the statistics of all devices together.

    Attributes:
        moments: Sums for each unit: in parts, at two scales, of five kinds. Each part
            holds what those before it would round away, over many merges or devices.
            The second scale serves where the first has overflowed.
        counts: Counts for each unit, in parts too.
        unit_shape: The sizes of the units' axes.
        dormant_threshold: The relative output up to which a unit is dormant.
    """

    moments: Any
    counts: Any
    unit_shape: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    dormant_threshold: float = dataclasses.field(metadata={"static": True})

    @property
    def _xp(self) -> Any:
        return self.counts.__array_namespace__()

    def _count(self, row: int) -> Any:
        return self.counts[..., row, :].sum(-2)

    def _total(self, row: int) -> Any:
        return self._count(row).sum(-1)

    def _moment(self, row: int) -> Any:
        return self.moments[..., row, :].sum(-3)

    @property
    def _finite(self) -> Any:
        """Each unit's count of finite outputs, with an axis for the two scales."""
        return (self._count(ALL) - self._count(BROKEN))[..., None, :]

    def _unit_means(self, row: int) -> Any:
        return ratio(self._moment(row), self._finite)

    def _mean(self, sums: Any) -> Any:
        return ratio(sums.sum(-1, keepdims=True), self._finite.sum(-1, keepdims=True))

    def _unscaled(self, compute: Callable[[], Any], power: int = 1) -> Any:
        """One result, from that at each scale."""
        with np.errstate(all="ignore"):
            both = compute()
            plain, shrunk = both[..., 0, :], both[..., 1, :]
            grown = self._xp.ldexp(shrunk, power * shrinking(shrunk.dtype))
            return self._xp.where(self._xp.isfinite(plain), plain, grown)

    @property
    def _between(self) -> Any:
        """The spread among the means of the batches that were added up."""
        moments = self._xp.moveaxis(self.moments, -4, 0)
        counts = self._xp.moveaxis(self.counts, -3, 0)[..., None, :, :]
        square, output = moments[..., SQUARE, :], moments[..., OUTPUT, :]
        count = counts[..., ALL, :] - counts[..., BROKEN, :]
        # With output = count · mean + rest, output² / count is mean · (output + rest)
        # and a negligible rest² / count.
        mean = ratio(output.sum(0), count.sum(0))
        rest = parts.minus(output, parts.times(count, mean))
        between = parts.minus(square, parts.times(output, mean)) - mean * rest
        error = parts.precision(square, output, count + 0 * output) * square.sum(0)
        return self._xp.where(between <= 4 * error, 0, between)

    def _share(self, mask: Any) -> Any:
        units = tuple(range(-len(self.unit_shape), 0))
        return mask.astype(self.counts.dtype).mean(units)

    def _shaped(self, mask: Any) -> Any:
        seen = mask & (self._count(ALL) > 0)
        return seen.reshape(*mask.shape[:-1], *self.unit_shape)

    @property
    def mean(self) -> Any:
        """The mean of the finite outputs."""
        return self._unscaled(lambda: self._mean(self._moment(OUTPUT)))[..., 0]

    @property
    @_compiled
    def var(self) -> Any:
        """The variance of the finite outputs."""

        def compute() -> Any:
            offsets = self._unit_means(OUTPUT) - self._mean(self._moment(OUTPUT))
            within = self._moment(SPREAD) + self._between
            return self._mean(within + self._finite * offsets**2)

        return self._unscaled(compute, 2)[..., 0]

    @property
    def mean_slope(self) -> Any:
        """The mean of the finite slopes at the finite outputs."""
        count = (self._finite - self._count(NAN_SLOPES)[..., None, :]).sum(
            -1, keepdims=True
        )
        return self._unscaled(
            lambda: ratio(self._moment(SLOPE).sum(-1, keepdims=True), count)
        )[..., 0]

    @property
    def usual_size(self) -> Any:
        """(mean √|y|)² over the finite outputs but 0, which few outliers move."""
        count = self._total(ALL) - self._total(BROKEN) - self._total(ZERO)
        return ratio(self._total(ROOTS), count) ** 2

    @property
    def non_finite(self) -> Any:
        """How many outputs are NaN or infinite."""
        return self._total(BROKEN)

    @property
    def nan_slopes(self) -> Any:
        """How many finite outputs have a slope that is NaN or infinite."""
        return self._total(NAN_SLOPES)

    @property
    def dead_mask(self) -> Any:
        """For each unit, whether its slope is zero on every example."""
        return self._shaped(self._count(ALIVE) == 0)

    @property
    def dormant_mask(self) -> Any:
        """For each unit, whether its mean |output| is small beside the layer's."""
        size = self._unscaled(lambda: self._unit_means(SIZE))
        mean = (size / size.shape[-1]).sum(-1, keepdims=True)
        small = size <= self.dormant_threshold * mean
        return self._shaped(small & (self._count(BROKEN) == 0))

    @property
    def dead(self) -> Any:
        """The share of units that are dead."""
        return self._share(self.dead_mask)

    @property
    def dormant(self) -> Any:
        """The share of units that are dormant."""
        return self._share(self.dormant_mask)

    @property
    def saturated(self) -> Any:
        """The share of entries in a bounded tail, with under 1% of the top slope."""
        return ratio(self._total(SATURATED), self._total(ALL))

    @property
    def stuck(self) -> Any:
        """The share of entries that are saturated, but for a rectifier's off side."""
        return ratio(self._total(STUCK), self._total(ALL))

    @property
    def zeros(self) -> Any:
        """The share of outputs that are exactly 0."""
        return ratio(self._total(ZERO), self._total(ALL))

    @property
    def examples(self) -> Any:
        """How many entries each unit has had; among experts, the busiest one's."""
        return self._count(ALL).max(-1)

    @property
    def firing_rate(self) -> Any:
        """For each unit, the share of its examples on which its slope is not zero."""
        rate = ratio(self._count(ALIVE), self._count(ALL))
        return rate.reshape(*rate.shape[:-1], *self.unit_shape)

    def to_dict(self, prefix: str = "") -> dict[str, Any]:
        """A flat dict for a logger: of Python numbers, or under `jit` of arrays."""
        values = {prefix + name: getattr(self, name) for name in METRICS}
        traced = isinstance(self.counts, jax.core.Tracer)
        return values if traced else {name: v.tolist() for name, v in values.items()}

    def merge(self, other: Self) -> Self:
        """The statistics of both batches together."""
        mine, theirs = ((s.counts.shape[:-3], s.unit_shape) for s in (self, other))
        if mine != theirs:
            raise ValueError(
                f"Cannot merge statistics of {self.counts.shape[-1]} and of "
                f"{other.counts.shape[-1]} units. Merge batches of the same layer."
            )
        if self.dormant_threshold != other.dormant_threshold:
            raise ValueError(
                f"Cannot merge across dormant thresholds {self.dormant_threshold} and "
                f"{other.dormant_threshold}. Use one value for every batch."
            )
        both: Self = self._merge(other)
        return both

    @_compiled
    def _merge(self, other: Self) -> Self:
        counts = _add(self.counts, other.counts, -3)
        moments = _add(self.moments, other.moments, -4)
        return dataclasses.replace(self, moments=moments, counts=counts)


def _add(a: Any, b: Any, axis: int) -> Any:
    """Add two sums that have their parts on this axis."""
    xp = a.__array_namespace__()
    terms = xp.moveaxis(xp.concat([a, b], axis=axis), axis, 0)
    return xp.moveaxis(parts.total(terms, parts.PARTS), 0, axis)
