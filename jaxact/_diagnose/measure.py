"""Reduce an activation's input, output and slope to a few numbers for each unit."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core import inputs
from jaxact._core.precision import working_dtype
from jaxact._diagnose import masks, parts, stats
from jaxact._diagnose.passes import reduce_all
from jaxact._diagnose.stats import DORMANT_THRESHOLD, ActivationStats, ratio
from jaxact._diagnose.tails import Tails, find_tails
from jaxact._jaxpr import programs
from jaxact._jaxpr.fingerprint import Key, fingerprint
from jaxact._probe.elementwise import is_elementwise, shortened
from jaxact._probe.run import value_and_slope
from jaxact._probe.target import Activation, Target, lookup

UnitAxis = int | tuple[int, ...]
_STEEPEST = 2.0**64  # A steeper slope counts as this, so that their sum is finite.


class Summary(NamedTuple):
    """Each unit's numbers for one batch. None overflows while the outputs are finite.

    Attributes:
        means: Of y, |y| and the slope, over the finite outputs.
        spread: The sum of squares about the mean, in units of `_unit(means[SIZE])`.
        counts: As in `ActivationStats`.
    """

    means: Any
    spread: Any
    counts: Any
    low: Any
    high: Any

    def pooled(self, rank: int) -> "Summary":
        """One summary of the batches on the first axis. The units have `rank` axes."""
        xp = self.counts.__array_namespace__()
        means, counts = (
            xp.moveaxis(v, -rank - 1, 0) for v in (self.means, self.counts)
        )
        finite = counts[stats.ALL] - counts[stats.BROKEN]
        low = xp.where(finite > 0, self.low, xp.inf).min(0)
        high = xp.where(finite > 0, self.high, -xp.inf).max(0)
        if len(finite) == 1:
            return Summary(self.means[0], self.spread[0], self.counts[0], low, high)
        # As offsets from a batch's own means, equal means stay equal. The difference
        # of two halves cannot overflow.
        fullest = xp.argmax(finite, axis=0, keepdims=True)[None]
        first = xp.take_along_axis(means, fullest, axis=1)
        shares = ratio(finite, finite.sum(0, keepdims=True))[None]
        mean = first + 2 * (shares * (means / 2 - first / 2)).sum(1, keepdims=True)
        unit = _unit(mean[stats.SIZE])
        offsets = (means[stats.OUTPUT] / 2 - mean[stats.OUTPUT] / 2) / unit * 2
        within = self.spread * (_unit(means[stats.SIZE]) / unit) ** 2
        spread = (within + finite * offsets**2).sum(0)
        mean = xp.moveaxis(mean[:, 0], 0, -rank - 1)
        return Summary(mean, spread, self.counts.sum(0), low, high)

    def stats(self, threshold: float, length: int = parts.PARTS) -> ActivationStats:
        """As sums of `length` parts, in this summary's dtype."""
        unit_shape = self.low.shape
        means, spread, counts = (v.reshape(-1, self.low.size) for v in self[:3])
        xp = self.counts.__array_namespace__()
        scales = [[1], [2.0 ** -stats.shrinking(self.spread.dtype)]]
        y, size, slope = (means[n : n + 1] for n in range(3))
        y, unit, size, slope = (
            v * xp.asarray(scales, v.dtype) for v in (y, _unit(size), size, slope)
        )
        counts = parts.total(counts[None], length)
        n = (counts[:, stats.ALL] - counts[:, stats.BROKEN])[:, None]
        output = parts.total(parts.times(n, y), length)
        square = parts.total(parts.times(output, y), length)
        others = xp.stack([n.sum(0) * size, n.sum(0) * slope, spread * unit * unit])
        others = xp.moveaxis(parts.total(others[None], length), 1, 0)
        moments = xp.stack([output, *others, square], axis=-2)
        return ActivationStats(moments, counts, unit_shape, threshold)


def _unit(size: Any) -> Any:
    """A scale of 1 or more, after which a unit's squares cannot overflow."""
    return (size * 2.0**-16).clip(1)


def check_options(function: str, unit_axis: object, dormant_threshold: Any) -> float:
    """Refuse bad options, and return the threshold as a number."""
    axes = unit_axis if isinstance(unit_axis, tuple) else (unit_axis,)
    if not axes or any(type(axis) is not int for axis in axes):
        raise ValueError(
            f"{function}: `unit_axis` must be an int or a tuple of them, got "
            f"{unit_axis!r}."
        )
    if not isinstance(dormant_threshold, int | float) or not 0 <= dormant_threshold < 1:
        raise ValueError(
            f"{function}: `dormant_threshold` must be a Python number in [0, 1), got "
            f"{dormant_threshold!r}."
        )
    return float(dormant_threshold)


def resolve_units(
    subject: str, shape: tuple[int, ...], unit_axis: UnitAxis
) -> tuple[int, ...]:
    """The units' axes in rising order."""
    rank = max(len(shape), 1)
    axes = unit_axis if isinstance(unit_axis, tuple) else (unit_axis,)
    units = sorted({axis % rank for axis in axes if -rank <= axis < rank})
    if len(units) < len(axes):
        raise ValueError(
            f"unit_axis={unit_axis} does not fit {subject}, of shape {shape}. Name "
            f"each axis once, from {-rank} to {rank - 1}."
        )
    if not math.prod(shape):
        raise ValueError(
            f"Nothing to measure in {subject}, of shape {shape}. Pass at least one "
            "example."
        )
    return tuple(units)


@functools.partial(jax.jit, static_argnames="units")
def summarize(
    x: Array,
    y: Array,
    slope: Array,
    tails: Tails,
    units: tuple[int, ...],
    mask: Array | None,
    true_slope: Array | None = None,
) -> Summary:
    """The arrays have one layout. Each result keeps the units' axes, at its end."""
    work = working_dtype(y.dtype if jnp.issubdtype(y.dtype, jnp.floating) else x.dtype)
    x, y, slope = (jnp.atleast_1d(v.astype(work)) for v in (x, y, slope))
    examples = tuple(n for n in range(y.ndim) if n not in units)
    count = math.prod(y.shape[n] for n in examples)

    real = jnp.ones_like(y, bool) if mask is None else jnp.ones_like(y, bool) & mask
    finite = real & jnp.isfinite(y)
    sloped = finite & jnp.isfinite(slope)
    saturated = real & Tails(*(v.astype(work) for v in tails)).hold(x, slope)
    true = jnp.zeros_like(y) if true_slope is None else true_slope.astype(work)
    lost = finite & (slope == 0) & (true != 0)
    # A function with one flat tail is a rectifier, and that tail is its off side.
    has_two_tails = jnp.isfinite(tails.left) & jnp.isfinite(tails.right)
    flags = {
        stats.ALL: real,
        stats.BROKEN: real & ~finite,
        # relu's slope at NaN is 0, but such a unit is broken rather than dead.
        stats.ALIVE: real & ((slope != 0) | jnp.isnan(y)),
        stats.SATURATED: saturated,
        stats.STUCK: saturated
        & (y != 0)
        & jax.lax.broadcast_to_rank(has_two_tails, y.ndim),
        stats.ZERO: real & (y == 0),
        stats.NAN_SLOPES: finite & ~sloped,
        stats.LOST_SLOPES: lost,
    }
    kept = jnp.where(finite, y, 0)
    # Shrunk by a power of 2 first, the terms cannot overflow their sum.
    shrink = 2.0 ** -count.bit_length()
    shrunk = [v * shrink for v in (kept, abs(kept), jnp.where(sloped, slope, 0))]
    sizes = jnp.where(sloped, abs(slope), 0), jnp.where(lost, abs(true), 0)
    counted = [flags[row].astype(work) for row in sorted(flags)]
    counted += [jnp.sqrt(abs(kept)), *(jnp.fmin(v, _STEEPEST) for v in sizes)]
    extremes = [jnp.where(finite, v, -jnp.inf) for v in (-y, y)]
    *sums, least, high = reduce_all(examples, [*shrunk, *counted], extremes)
    counts = jnp.stack(sums[len(shrunk) :])
    share = (counts[stats.ALL] - counts[stats.BROKEN]) * shrink
    means = [ratio(total, share) for total in sums[: len(shrunk)]]
    center, unit = (jnp.expand_dims(v, examples) for v in (means[0], _unit(means[1])))
    offsets = jnp.where(finite, y / unit - center / unit, 0)
    (spread,) = reduce_all(examples, [offsets**2])
    return Summary(jnp.stack(means), spread, counts, -least, high)


def activation_stats(
    activation: Target,
    x: ArrayLike,
    *,
    unit_axis: UnitAxis = -1,
    dormant_threshold: float = DORMANT_THRESHOLD,
    example_mask: ArrayLike | None = None,
) -> ActivationStats:
    """The statistics that `diagnose` reports, as a pure function to use under `jit`.

    No gradient flows through the result.

    Args:
        activation: Any differentiable elementwise function of one array, or a name. It
            may close over parameters, traced ones too. For a gated unit, pass the
            gate's activation and the gate.
        x: Its input.
        unit_axis: The axis or axes of the units. Every other axis counts examples.
        dormant_threshold: A unit is dormant if its mean absolute output is at most
            this share of the layer's.
        example_mask: False for the examples to leave out, such as padding. It has the
            shape of the first axes of examples.

    >>> x = jnp.array([[-1.0, 2.0], [-3.0, -4.0]])
    >>> stats = jax.jit(lambda x: jaxact.activation_stats(jaxact.relu, x))(x)
    >>> print(stats.dead, stats.saturated, stats.dead_mask)
    0.5 0.75 [ True False]
    """
    name = "activation_stats"
    activation = lookup(activation)
    threshold = check_options(name, unit_axis, dormant_threshold)
    x = inputs.as_float(inputs.as_parameter(name, "x", x))
    x = jax.lax.stop_gradient(x.astype(x.dtype))  # The cast drops a weak type.
    units = resolve_units("the input", x.shape, unit_axis)
    if (mask := masks.as_mask(name, example_mask)) is not None:
        if (fit := masks.fit(mask.shape, x.shape, units)) is None:
            raise ValueError(
                f"{name}: an `example_mask` of shape {mask.shape} does not fit an "
                f"input of shape {x.shape}. Give it the shape of the first axes of "
                "examples."
            )
        mask = fit.apply(mask)
    if not is_elementwise(activation, x):
        raise ValueError(
            f"{name}: `activation` must be elementwise, but it combines entries or "
            "changes the shape. For a gated unit, pass the gate's activation and the "
            "gate. For a whole model, use jaxact.diagnose."
        )
    slope = programs.trace(functools.partial(value_and_slope, activation), x)
    if any(isinstance(value, jax.core.Tracer) for value in (x, *slope.consts)):
        return _stats(Key(None, activation), x, mask, units, threshold)
    # An eager call compiles once for each function, judged by what it computes now.
    key = Key(fingerprint(slope), activation)
    found: ActivationStats = _compiled_stats(key, x, mask, units, threshold)
    return found


def _stats(
    key: Key, x: Array, mask: Array | None, units: tuple[int, ...], threshold: float
) -> ActivationStats:
    f: Activation = key.alive
    tails = find_tails(f, shortened(f, x, 1))
    summary: Summary = jax.lax.stop_gradient(
        summarize(x, *value_and_slope(f, x), tails, units, mask)
    )
    return summary.stats(threshold)


_compiled_stats = jax.jit(_stats, static_argnums=(0, 3, 4))
