"""Measure an activation against the textbook ideal."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, overload

import jax
from rich.console import RenderableType

from jaxact import meanfield
from jaxact._analysis import _cards, shape, verdicts
from jaxact._analysis._render import Report
from jaxact._analysis._subject import settings, titled
from jaxact._analysis.breaks import survey
from jaxact._analysis.shape import Interval, Symmetry
from jaxact.meanfield._target import Activation, Target, curve, lookup

T = TypeVar("T")
_CHEAP = 16  # Operations per element: about what a piecewise quadratic takes.
_MAX_JUMPS = 1000  # Each is integrated anew in every layer.


class Cost(NamedTuple):
    """XLA's count of operations for one float32 value."""

    flops: float
    transcendentals: float


@dataclasses.dataclass(frozen=True, repr=False)
class Description(Report):
    """What `describe` measured. The manual defines each property.

    Attributes:
        name: What the function is called.
        range: The infimum and the supremum.
        limits: The limits of the value at -inf and +inf; NaN where there is none.
        slopes: The same for the slope.
        monotonic: It never falls, or never rises.
        linear: It is a straight line.
        symmetry: "odd", "even" or None.
        kinks: Where the slope is discontinuous and the value is not.
        jumps: Where the value is discontinuous.
        differentiable: It has no kink and no jump.
        mean: The mean of its output under N(0, 1); NaN if that diverges.
        zero_centered: That mean is within 1% of a standard deviation of 0.
        saturates_left: The slope tends to 0 at -inf.
        saturates_right: The slope tends to 0 at +inf.
        non_saturating: It keeps a slope on at least one side.
        dead_zones: The intervals on which the slope is exactly 0.
        dead_mass: Their probability under N(0, 1).
        gain: `meanfield.gain`; NaN if there is none.
        fixed_point: `meanfield.fixed_point`; None if there is none.
        self_normalizing: That point attracts, and is near mean 0 and variance 1.
        cost: The operations for one value.
        cheap: They are at most 16, none of them transcendental.
        witnesses: The evidence for each verdict that is False or None, by its name.
    """

    name: str
    range: Interval
    limits: tuple[float, float]
    slopes: tuple[float, float]
    monotonic: bool
    linear: bool
    symmetry: Symmetry | None
    kinks: tuple[float, ...]
    jumps: tuple[float, ...]
    differentiable: bool
    mean: float
    zero_centered: bool
    saturates_left: bool
    saturates_right: bool
    non_saturating: bool
    dead_zones: tuple[Interval, ...]
    dead_mass: float
    gain: float
    fixed_point: meanfield.FixedPoint | None = dataclasses.field(compare=False)
    self_normalizing: bool
    cost: Cost
    cheap: bool
    witnesses: Mapping[str, str] = dataclasses.field(hash=False)

    def __rich__(self) -> RenderableType:
        return _cards.card(self)


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Report):
    """Several descriptions, shown as one table. Index it by position or by name."""

    descriptions: tuple[Description, ...]

    def __iter__(self) -> Iterator[Description]:
        return iter(self.descriptions)

    def __len__(self) -> int:
        return len(self.descriptions)

    def __getitem__(self, key: int | str) -> Description:
        if isinstance(key, str):
            return {d.name: d for d in self}[key]
        return self.descriptions[key]

    def __rich__(self) -> RenderableType:
        return _cards.comparison(self.descriptions)


@overload
def describe(fn: Target, /) -> Description: ...
@overload
def describe(*fns: Target, **named: Target) -> Comparison: ...
def describe(*fns: Target, **named: Target) -> Description | Comparison:
    """Measure the mathematical properties of an activation, or compare several.

    Everything comes from running the function in float64. It is evidence, not proof.

    Args:
        fns: Elementwise JAX callables, or registered names.
        named: More of them, to be shown under their keywords.

    Returns:
        A `Description` for one positional argument, and otherwise a `Comparison`.

    >>> found = jaxact.describe(lambda x: jnp.clip(x, -1, 2.5))
    >>> found.range, found.kinks, found.zero_centered
    ((-1.0, 2.5), (-1.0, 2.5), False)
    """
    with settings():
        found = tuple(_describe(name, fn) for name, fn in titled(fns, named))
    return found[0] if len(fns) == 1 and not named else Comparison(found)


def _describe(name: str, fn: Target) -> Description:
    f = curve(fn, 1)
    s = survey(f)
    ends = shape.tails(f, 0)
    left, right = (tail.limit for tail in shape.tails(f, 1))
    zones = shape.dead_zones(f, s)
    symmetry, asymmetry = shape.symmetry(f, s)
    moments, no_moments = _attempt(meanfield.moments, fn)
    point, no_point = (
        _attempt(meanfield.fixed_point, fn)
        if len(s.jumps) <= _MAX_JUMPS
        else (None, f"not followed through depth: it has over {_MAX_JUMPS:,} jumps")
    )
    cost = _cost(lookup(fn))

    against = {
        "monotonic": shape.turn(f, s),
        "linear": shape.bend(f, s),
        "differentiable": _cards.breaks(s.jumps, s.kinks),
        "zero_centered": verdicts.off_center(moments) if moments else no_moments,
        "non_saturating": verdicts.saturation((left, right), ("left", "right")),
        "self_normalizing": verdicts.drift(point) if point else no_point,
        "cheap": _cards.operations(cost) if cost[1] or cost[0] > _CHEAP else None,
    }
    holds: dict[str, Any] = {key: witness is None for key, witness in against.items()}
    return Description(
        name=name,
        range=shape.value_range(f, s, ends),
        limits=(ends[0].limit, ends[1].limit),
        slopes=(left, right),
        symmetry=symmetry,
        kinks=s.kinks,
        jumps=s.jumps,
        mean=moments.mean if moments else math.nan,
        saturates_left=left == 0,
        saturates_right=right == 0,
        dead_zones=zones,
        dead_mass=math.fsum(_above(low) - _above(high) for low, high in zones),
        gain=_attempt(meanfield.gain, fn)[0] or math.nan,
        fixed_point=point,
        cost=cost,
        witnesses={k: w for k, w in (against | {"symmetry": asymmetry}).items() if w},
        **holds,
    )


def _above(x: float) -> float:
    return math.erfc(x / math.sqrt(2)) / 2


def _attempt(measure: Callable[[Target], T], fn: Target) -> tuple[T | None, str | None]:
    """The result, or else why there is none, as when an integral diverges."""
    try:
        return measure(fn), None
    except ValueError as error:
        return None, str(error)


def _cost(fn: Activation) -> Cost:
    size = 1024
    with settings(x64=False):
        lowered = jax.jit(lambda x: fn(x)).lower(
            jax.ShapeDtypeStruct((size,), "float32")
        )
        counts: Any = lowered.compile().cost_analysis() or {}
    return Cost(*(round(max(counts.get(key, 0), 0) / size, 1) for key in Cost._fields))
