"""Cut the line into panels, and tell whether a polynomial fits a function on each.

A panel is sampled at 16 Gauss–Lobatto nodes. These include both ends, so a jump has
nowhere to hide between a panel's last node and its edge, as it has in the open rules
that SciPy uses.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import legendre

from jaxact._probe.run import Floats

_DEGREE = 15
_HIGHEST = [0] * _DEGREE + [1]  # That Legendre polynomial, by its coefficients.
NODES = np.r_[-1.0, legendre.legroots(legendre.legder(_HIGHEST)).real, 1.0]
WEIGHTS = 1 / (len(NODES) * _DEGREE * legendre.legval(NODES, _HIGHEST) ** 2)
# Maps samples to their three highest Legendre coefficients: what a lower degree
# fails to fit. One coefficient alone vanishes for some positions of a kink.
_MISFIT = np.linalg.inv(legendre.legvander(NODES, _DEGREE))[-3:].T

# The first edges, for positive x. They cover the places where activations have their
# features, and close in on 0, so that the commonest kink needs no refinement. None is a
# round number, where a formula such as sin(x) / x may be undefined.
EDGES = 1.0137 * np.r_[np.arange(0.25, 8, 0.25), 2 ** np.arange(3, 12, 0.25)]
NEAR_ZERO = 1.0137 * 16.0 ** -np.arange(1, 13)


def nodes(edges: Floats) -> Floats:
    """One row of nodes for each pair of neighbours along the last axis."""
    low, high = edges[..., :-1].reshape(-1, 1), edges[..., 1:].reshape(-1, 1)
    return np.asarray(low * (1 - NODES) / 2 + high * (1 + NODES) / 2)


def misfit(values: Floats) -> Floats:
    """How far the values at each panel's nodes are from a smooth polynomial."""
    return np.asarray(abs(values @ _MISFIT).sum(axis=-1))


# The nodes of the first panels from about -1000 to 1000, which a survey covers.
_SURVEYED = np.r_[NEAR_ZERO[:4], EDGES[EDGES < 1100]]
SURVEY = nodes(np.union1d(-_SURVEYED, _SURVEYED))
NONE = SURVEY[:0]
# Those from there to 2³², for a function that has no formula to say where to look.
_FARTHER = _SURVEYED.max() * 2.0 ** np.arange(23)
FAR = nodes(np.array([-_FARTHER[::-1], _FARTHER]))


def around(places: Sequence[float]) -> Floats:
    """The nodes of a panel around each place, which reaches about 1% to each side."""
    return nodes(np.sort(np.outer(places, (0.9871, 1.0137))))
