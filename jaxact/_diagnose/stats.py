"""The statistics of one activation, as sums that add up over batches and devices."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np

DORMANT_THRESHOLD = 0.025  # The default of Sokar et al.
METRICS = (
    *("mean", "var", "mean_slope", "non_finite", "nan_slopes"),
    *("dead", "saturated", "dormant"),
)
# The rows of `moments`: the sums of y, |y| and the slope, of squares about the unit's
# mean, and of that mean's square. Only a sum over devices makes the last say anything.
OUTPUT, SIZE, SLOPE, SPREAD, SQUARE = range(5)
# The rows of `counts`. The non-finite entries are counted, not the finite, so that
# rounding cannot invent any. A stuck entry is saturated and not 0. ROOTS sums √|y|.
ALL, BROKEN, ALIVE, SATURATED, STUCK, ZERO, NAN_SLOPES, LOST_SLOPES, ROOTS = range(9)
_COARSE_BITS = 12


def ratio(top: Any, count: Any) -> Any:
    """top / count, and 0 where nothing was counted. For NumPy and JAX alike."""
    return top / (count + (count == 0).astype(count.dtype))


def shrinking(dtype: Any) -> int:
    """The power of 2 that keeps sums of squares of the largest numbers finite."""
    return int(np.finfo(dtype).maxexp) * 21 // 32


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class ActivationStats:
    """What `activation_stats` returns: a pytree whose properties work under `jit`.

    Its leaves are sums, so `lax.psum` gives the statistics of all devices together.

    Attributes:
        moments: Sums for each unit: in two parts, at two scales, of five kinds. The
            second part holds what the first would round away in a long run of merges.
            The second scale serves where the first has overflowed.
        counts: Counts for each unit, in two parts.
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
        """The spread among the means of batches that were added and not merged."""
        square = self._moment(SQUARE)
        between = square - self._moment(OUTPUT) * self._unit_means(OUTPUT)
        return self._xp.where(
            between <= 4 * np.finfo(square.dtype).eps * square, 0, between
        )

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
        """The share of entries that are saturated with an output other than 0."""
        return ratio(self._total(STUCK), self._total(ALL))

    @property
    def zeros(self) -> Any:
        """The share of outputs that are exactly 0."""
        return ratio(self._total(ZERO), self._total(ALL))

    @property
    def examples(self) -> Any:
        """How many entries each unit has had."""
        return self._count(ALL)[..., 0]

    def to_dict(self, prefix: str = "") -> dict[str, Any]:
        """A flat dict for a logger: of Python numbers, or under `jit` of arrays."""
        values = {prefix + name: getattr(self, name) for name in METRICS}
        traced = isinstance(self.counts, jax.core.Tracer)
        return values if traced else {name: v.tolist() for name, v in values.items()}

    def merge(self, other: Self) -> Self:
        """The statistics of both batches together."""
        if (self.counts.shape, self.unit_shape) != (
            other.counts.shape,
            other.unit_shape,
        ):
            raise ValueError(
                f"Cannot merge statistics of {self.counts.shape[-1]} and of "
                f"{other.counts.shape[-1]} units. Merge batches of the same layer."
            )
        if self.dormant_threshold != other.dormant_threshold:
            raise ValueError(
                f"Cannot merge across dormant thresholds {self.dormant_threshold} and "
                f"{other.dormant_threshold}. Use one value for every batch."
            )
        on_host = isinstance(self.counts + other.counts, np.ndarray)
        merge: Any = ActivationStats._merge if on_host else _compiled_merge
        both: Self = merge(self, other)
        return both

    def _merge(self, other: Self) -> Self:
        with np.errstate(all="ignore"):
            counts = _add(self.counts, other.counts, -3)
            moments = _add(self.moments, other.moments, -4)
            both = dataclasses.replace(self, moments=moments, counts=counts)
            n, m = self._finite, other._finite
            gap = self._unit_means(OUTPUT) - other._unit_means(OUTPUT)
            # Chan's update, which subtracts no two sums of squares.
            between = gap**2 * n * ratio(m, n + m) + self._between + other._between
            square = both._moment(OUTPUT) * both._unit_means(OUTPUT)
            xp = both._xp
            rows = list(xp.moveaxis(moments, -2, 0))
            rows[SPREAD] = rows[SPREAD] + xp.stack([0 * between, between], axis=-3)
            rows[SQUARE] = xp.stack([square, 0 * square], axis=-3)
        return dataclasses.replace(both, moments=xp.stack(rows, axis=-2))


_compiled_merge = jax.jit(ActivationStats._merge)


def _add(a: Any, b: Any, axis: int) -> Any:
    """Add two-part sums. The first part keeps few bits, so the second stays small."""
    xp = (a + b).__array_namespace__()
    (a, a_rest), (b, b_rest) = xp.moveaxis(a, axis, 0), xp.moveaxis(b, axis, 0)
    fraction, exponent = xp.frexp(a + b + a_rest + b_rest)
    coarse = xp.ldexp(xp.round(fraction * 2**_COARSE_BITS), exponent - _COARSE_BITS)
    rest = xp.where(abs(a) > abs(b), a - coarse + b, b - coarse + a)
    return xp.stack([coarse, rest + (a_rest + b_rest)], axis=axis)
