"""What a function's formula says of its shape, and where that is worth sampling."""

from typing import NamedTuple

from jaxact._exact.nodes import Node
from jaxact._exact.search import Search
from jaxact._probe import panels
from jaxact._probe.breaks import Survey, survey
from jaxact._probe.curve import Curve
from jaxact._probe.rounding import scale
from jaxact._probe.seams import LARGEST, breaks, seams

_NEAR, _FAR = 1000.0, 2.0**128  # The ends of a plain survey, and of float32.
_FAR_SEAMS = 8  # on each side, if there are too many to find them all
_WORK = 10_000  # for each extreme
TOLERANCE = 1e-9  # An extreme that is known this closely counts as exact.


class Extreme(NamedTuple):
    """The greatest of sign · f over float64 is from `reached` to `bound`."""

    reached: float = -float("inf")
    bound: float = float("inf")


class Landmarks(NamedTuple):
    """A survey, with the `Extreme` for each sign, and whether its breaks are exact."""

    survey: Survey
    extremes: dict[int, Extreme]
    has_exact_breaks: bool


def landmarks(f: Curve, root: Node | None) -> Landmarks:
    """Survey a curve that carries its slope, guided by its formula if it has one."""
    if root is None:
        return Landmarks(survey(f, panels.FAR), {-1: Extreme(), 1: Extreme()}, False)
    extremes, peaks = {}, []
    for sign in -1, 1:
        value, slope = (
            Search(root * sign, order).run(
                ((-end, end),), tolerance=TOLERANCE, work=_WORK
            )
            for order, end in enumerate((LARGEST, _FAR))
        )
        extremes[sign] = Extreme(float(value.reached), float(value.top))
        peaks += [*(value.witness or ()), *(slope.witness or ())]

    found = seams(root)
    exact, places = breaks(root, found, scale(f)), found.places
    if exact is None:
        sides = (seams(root, sign * _NEAR, sign * _FAR, _FAR_SEAMS) for sign in (-1, 1))
        places = [x for side in sides for x in side.places]
    far = panels.around([x for x in places if _NEAR < abs(x) < _FAR])
    sampled = survey(f, far, [x for x in peaks + places if abs(x) < _FAR])
    if exact is not None:
        sampled = sampled._replace(**exact._asdict())
    return Landmarks(sampled, extremes, exact is not None)
