"""Measure an activation against the textbook ideal."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, overload

from jaxact import meanfield
from jaxact._probe import limits, shape
from jaxact._probe.curve import curve, resolve
from jaxact._probe.formula import formula
from jaxact._probe.landmarks import landmarks
from jaxact._probe.run import settings
from jaxact._probe.target import Target, titled
from jaxact._verify import description, verdicts
from jaxact._verify.cost import cost
from jaxact._verify.description import Comparison, Description

T = TypeVar("T")
_CHEAP = 16  # Operations per element: about what a piecewise quadratic takes.
_MAX_JUMPS = 1000  # Each is integrated anew in every layer.


@overload
def describe(fn: Target, /) -> Description: ...
@overload
def describe(*fns: Target, **named: Target) -> Comparison: ...
def describe(*fns: Target, **named: Target) -> Description | Comparison:
    """Measure the mathematical properties of an activation, or compare several.

    The range, the limits and the breaks come from its exact formula where that settles
    them. Whatever rests on samples is marked so. For a proof, see `prove`.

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
    root = formula(resolve(fn)).root
    s, extremes, has_exact_breaks = landmarks(f, root)
    ends, slopes = limits.tails(f, root)
    (low, is_low_exact), (high, is_high_exact) = (
        shape.supremum(f, s, ends, sign, extremes[sign]) for sign in (-1, 1)
    )
    left, right = (tail.limit for tail in slopes)
    zones = shape.dead_zones(f, s)
    symmetry, asymmetry = shape.symmetry(f, s)
    moments, no_moments = _attempt(meanfield.moments, fn)
    point, no_point = (
        _attempt(meanfield.fixed_point, fn)
        if len(s.jumps) <= _MAX_JUMPS
        else (None, f"not followed through depth: it has over {_MAX_JUMPS:,} jumps")
    )
    count = cost(resolve(fn))
    is_cheap = count.flops <= _CHEAP and not count.transcendentals

    against = {
        "monotonic": shape.turn(f, s),
        "linear": shape.bend(f, s),
        "differentiable": description.breaks(s.jumps, s.kinks),
        "zero_centered": verdicts.off_center(moments) if moments else no_moments,
        "non_saturating": verdicts.saturation((left, right), ("left", "right")),
        "self_normalizing": verdicts.drift(point) if point else no_point,
        "cheap": None if is_cheap else description.operations(count),
    }
    holds: dict[str, Any] = {key: witness is None for key, witness in against.items()}
    is_exact = {
        "range": is_low_exact and is_high_exact,
        "limits": all(tail.is_exact for tail in ends),
        "slopes": all(tail.is_exact for tail in slopes),
        "kinks": has_exact_breaks,
        "jumps": has_exact_breaks,
        # For these three a witness settles it, and the lack of one does not.
        "monotonic": not holds["monotonic"],
        "linear": not holds["linear"],
        "symmetry": symmetry is None,
        "dead_zones": False,
    }
    return Description(
        name=name,
        range=(low, high),
        limits=(ends[0].limit, ends[1].limit),
        slopes=(left, right),
        symmetry=symmetry,
        kinks=s.kinks,
        jumps=s.jumps,
        mean=moments.mean if moments else math.nan,
        saturates_left=left == 0,
        saturates_right=right == 0,
        dead_zones=zones,
        dead_mass=math.fsum(_above(a) - _above(b) for a, b in zones),
        gain=_attempt(meanfield.gain, fn)[0] or math.nan,
        fixed_point=point,
        cost=count,
        witnesses={k: w for k, w in (against | {"symmetry": asymmetry}).items() if w},
        sampled=tuple(key for key, is_sure in is_exact.items() if not is_sure),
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
