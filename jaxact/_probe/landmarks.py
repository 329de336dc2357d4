"""Places that a function's formula says are worth a look, however far out or narrow."""

from typing import NamedTuple

from jaxact._exact.nodes import Node
from jaxact._exact.search import Search, seams

_NEAR, _FAR = 1000.0, 2.0**128  # The ends of a plain survey, and of float32.
_MOST_SEAMS = 16  # on each side
_WORK = 10_000  # for each extreme


class Landmarks(NamedTuple):
    """The seams past ±1000, and the extremes of the value and of the slope."""

    seams: list[float]
    peaks: list[float]


def landmarks(root: Node | None) -> Landmarks:
    if root is None:
        return Landmarks([], [])
    far = [
        x
        for sign in (-1, 1)
        for x in seams(root, sign * _NEAR, sign * _FAR, _MOST_SEAMS)
    ]
    searches = (Search(root * sign, order) for sign in (-1, 1) for order in (0, 1))
    found = (
        s.run(((-_FAR, _FAR),), tolerance=1e-9, work=_WORK).witness for s in searches
    )
    return Landmarks(far, [x for at in found for x in at or () if abs(x) < _FAR])
