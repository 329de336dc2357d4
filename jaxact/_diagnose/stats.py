"""The statistics of one activation on one input, as sums that merge over batches."""

import dataclasses
import functools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core import inputs
from jaxact._core.precision import working_dtype
from jaxact._diagnose.tails import Tails, find_tails
from jaxact._jaxpr import programs
from jaxact._jaxpr.fingerprint import Key, fingerprint
from jaxact._probe.elementwise import is_elementwise, shortened
from jaxact._probe.run import value_and_slope
from jaxact._probe.target import Activation, Target, lookup

DORMANT_THRESHOLD = 0.025  # The default of Sokar et al.
# The rows of `ActivationStats.sums`. All but the first four count entries.
# The non-finite ones are counted, not the finite, so that rounding cannot invent any.
_OUTPUT, _SIZE, _SLOPE, _SPREAD, _ALL, _BROKEN, _ALIVE, _SATURATED, _ZERO = range(9)


def _ratio(top: Any, count: Any) -> Any:
    """top / count, and 0 where nothing was counted. For NumPy and JAX alike."""
    return top / count.clip(1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class ActivationStats:
    """What `activation_stats` returns: a pytree whose properties work under `jit`.

    Attributes:
        sums: A few running sums for each unit, from which the properties derive.
        dormant_threshold: The relative output up to which a unit is dormant.
    """

    sums: Any
    dormant_threshold: float = dataclasses.field(metadata={"static": True})

    @property
    def _finite(self) -> Any:
        return self.sums[..., _ALL, :] - self.sums[..., _BROKEN, :]

    def _total(self, row: int) -> Any:
        return self.sums[..., row, :].sum(-1)

    def _unit_means(self, row: int) -> Any:
        return _ratio(self.sums[..., row, :], self._finite)

    def _share(self, mask: Any) -> Any:
        return mask.astype(self.sums.dtype).mean(-1)

    @property
    def mean(self) -> Any:
        """The mean of the finite outputs."""
        return _ratio(self._total(_OUTPUT), self._finite.sum(-1))

    @property
    def var(self) -> Any:
        """The variance of the finite outputs."""
        offsets = self._unit_means(_OUTPUT) - self.mean[..., None]
        between = (self._finite * offsets**2).sum(-1)
        return _ratio(self._total(_SPREAD) + between, self._finite.sum(-1))

    @property
    def mean_slope(self) -> Any:
        """The mean slope at the finite outputs."""
        return _ratio(self._total(_SLOPE), self._finite.sum(-1))

    @property
    def non_finite(self) -> Any:
        """How many outputs are NaN or infinite."""
        return self._total(_BROKEN)

    @property
    def dead_mask(self) -> Any:
        """For each unit, whether its slope is zero on every example."""
        return self.sums[..., _ALIVE, :] == 0

    @property
    def dormant_mask(self) -> Any:
        """For each unit, whether its mean |output| is small beside the layer's."""
        size = self._unit_means(_SIZE)
        small = size <= self.dormant_threshold * size.mean(-1, keepdims=True)
        return small & (self.sums[..., _BROKEN, :] == 0)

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
        return self._total(_SATURATED) / self._total(_ALL)

    @property
    def zeros(self) -> Any:
        """The share of outputs that are exactly 0."""
        return self._total(_ZERO) / self._total(_ALL)

    @property
    def examples(self) -> Any:
        """How many entries each unit has had."""
        return self.sums[..., _ALL, 0]

    def merge(self, other: Self) -> Self:
        """The statistics of both batches together."""
        if self.sums.shape != other.sums.shape:
            raise ValueError(
                f"Cannot merge statistics of {self.sums.shape[-1]} and of "
                f"{other.sums.shape[-1]} units. Merge batches of the same layer."
            )
        if self.dormant_threshold != other.dormant_threshold:
            raise ValueError(
                f"Cannot merge across dormant thresholds {self.dormant_threshold} and "
                f"{other.dormant_threshold}. Use one value for every batch."
            )
        xp = (sums := self.sums + other.sums).__array_namespace__()
        n, m = self._finite, other._finite
        gap = self._unit_means(_OUTPUT) - other._unit_means(_OUTPUT)
        rows = list(xp.moveaxis(sums, -2, 0))
        rows[_SPREAD] = rows[_SPREAD] + gap**2 * _ratio(n * m, n + m)  # Chan's update.
        return dataclasses.replace(self, sums=xp.stack(rows, axis=-2))


def check_options(function: str, unit_axis: object, dormant_threshold: Any) -> float:
    """Refuse bad options, and return the threshold as a number."""
    if type(unit_axis) is not int:
        raise ValueError(f"{function}: `unit_axis` must be an int, got {unit_axis!r}.")
    if not isinstance(dormant_threshold, int | float) or not 0 <= dormant_threshold < 1:
        raise ValueError(
            f"{function}: `dormant_threshold` must be a Python number in [0, 1), got "
            f"{dormant_threshold!r}."
        )
    return float(dormant_threshold)


def check_shape(subject: str, shape: tuple[int, ...], unit_axis: int) -> None:
    rank = max(len(shape), 1)
    if not -rank <= unit_axis < rank:
        raise ValueError(
            f"unit_axis={unit_axis} does not fit {subject}, of shape {shape}. Name an "
            f"axis from {-rank} to {rank - 1}."
        )
    if not math.prod(shape):
        raise ValueError(
            f"Nothing to measure in {subject}, of shape {shape}. Pass at least one "
            "example."
        )


def reduce(x: Array, y: Array, slope: Array, tails: Tails, unit_axis: int) -> Array:
    """The sums of each unit, from the input, output and slope in one layout."""
    work = working_dtype(y.dtype if jnp.issubdtype(y.dtype, jnp.floating) else x.dtype)
    x, y, slope = (jnp.atleast_1d(v.astype(work)) for v in (x, y, slope))
    saturated = Tails(*(v.astype(work) for v in tails)).hold(x, slope)
    examples = tuple(a for a in range(y.ndim) if a != unit_axis % y.ndim)
    finite = jnp.isfinite(y)

    def total(values: Array) -> Array:
        return jnp.sum(values.astype(work), examples, keepdims=True)

    kept = jnp.where(finite, y, 0)
    rows = {
        _OUTPUT: total(kept),
        _SIZE: total(jnp.abs(kept)),
        _SLOPE: total(jnp.where(finite, slope, 0)),
        _BROKEN: total(~finite),
        # relu's slope at NaN is 0, but such a unit is broken rather than dead.
        _ALIVE: total((slope != 0) | jnp.isnan(y)),
        _SATURATED: total(saturated),
        _ZERO: total(y == 0),
    }
    rows[_ALL] = jnp.full_like(rows[_ZERO], y.size // rows[_ZERO].size)
    center = _ratio(rows[_OUTPUT], rows[_ALL] - rows[_BROKEN])
    rows[_SPREAD] = total(jnp.where(finite, y - center, 0) ** 2)
    return jnp.stack([rows[n].squeeze(examples) for n in sorted(rows)])


def activation_stats(
    activation: Target,
    x: ArrayLike,
    *,
    unit_axis: int = -1,
    dormant_threshold: float = DORMANT_THRESHOLD,
) -> ActivationStats:
    """The statistics that `diagnose` reports, as a pure function to use under `jit`.

    No gradient flows through the result.

    Args:
        activation: Any differentiable elementwise function of one array, or a name. It
            may close over parameters, traced ones too. For a gated unit, pass the
            gate's activation and the gate.
        x: Its input.
        unit_axis: The axis of the units. Every other axis counts examples.
        dormant_threshold: A unit is dormant if its mean absolute output is at most
            this share of the layer's.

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
    check_shape("the input", x.shape, unit_axis)
    if not is_elementwise(activation, x):
        raise ValueError(
            f"{name}: `activation` must be elementwise, but it combines entries or "
            "changes the shape. For a gated unit, pass the gate's activation and the "
            "gate. For a whole model, use jaxact.diagnose."
        )
    slope = programs.trace(functools.partial(value_and_slope, activation), x)
    if any(isinstance(value, jax.core.Tracer) for value in (x, *slope.consts)):
        return ActivationStats(_sums(activation, x, unit_axis), threshold)
    # An eager call compiles once for each function, judged by what it computes now.
    key = Key(fingerprint(slope), activation)
    return ActivationStats(_compiled_sums(key, x, unit_axis), threshold)


def _sums(f: Activation, x: Array, unit_axis: int) -> Array:
    tails = find_tails(f, shortened(f, x, 1))
    return jax.lax.stop_gradient(reduce(x, *value_and_slope(f, x), tails, unit_axis))


@functools.partial(jax.jit, static_argnums=(0, 2))
def _compiled_sums(key: Key, x: Array, unit_axis: int) -> Array:
    return _sums(key.alive, x, unit_axis)
