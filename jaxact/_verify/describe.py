"""Measure an activation against the textbook ideal."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, overload

import jax

from jaxact import meanfield
from jaxact._probe import limits, shape
from jaxact._probe.breaks import survey
from jaxact._probe.curve import curve
from jaxact._probe.formula import formula
from jaxact._probe.landmarks import landmarks
from jaxact._probe.run import settings
from jaxact._probe.target import Activation, Target, lookup, titled
from jaxact._verify import description, verdicts
from jaxact._verify.description import Comparison, Cost, Description

T = TypeVar("T")
_CHEAP = 16  # Operations per element: about what a piecewise quadratic takes.
_MAX_JUMPS = 1000  # Each is integrated anew in every layer.


@overload
def describe(fn: Target, /) -> Description: ...
@overload
def describe(*fns: Target, **named: Target) -> Comparison: ...
def describe(*fns: Target, **named: Target) -> Description | Comparison:
    """Measure the mathematical properties of an activation, or compare several.

    Everything comes from samples, so it is evidence. For a proof, see `prove`.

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
    exact = formula(lookup(fn))
    s = survey(f, *landmarks(exact.root))
    ends, slopes = limits.tails(f, exact)
    left, right = (tail.limit for tail in slopes)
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
        "differentiable": description.breaks(s.jumps, s.kinks),
        "zero_centered": verdicts.off_center(moments) if moments else no_moments,
        "non_saturating": verdicts.saturation((left, right), ("left", "right")),
        "self_normalizing": verdicts.drift(point) if point else no_point,
        "cheap": description.operations(cost) if cost[1] or cost[0] > _CHEAP else None,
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
