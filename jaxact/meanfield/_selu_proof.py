"""A proof of what Theorem 1 of Klambauer et al. (2017) rests on.

The map depends on its four arguments only through a unit's input, whose mean is
m = mean · omega and whose variance is v = var · tau. So the search is over (m, v).
"""

import dataclasses
import math
from typing import TYPE_CHECKING

from jaxact._activations.exponential import SELU_ALPHA, SELU_SCALE
from jaxact._exact.nodes import PI, Node, above, call, constant, variable
from jaxact._exact.proof import Proof
from jaxact.meanfield import _checks

if TYPE_CHECKING:
    from jaxact._exact.search import Outcome

# The theorem's domain, whose ends are decimals and so no floats.
_MEAN, _OMEGA = constant(1) / 10, constant(1) / 10
_LEAST_VAR, _MOST_VAR, _MOST_TAU = (
    constant(8) / 10,
    constant(15) / 10,
    constant(11) / 10,
)
_INPUTS = (-0.01 - 1e-15, 0.01 + 1e-15), (0.76 - 1e-15, 1.65 + 1e-15)  # m and v
_M, _V = variable("m"), variable("v")
_TOLERANCES = *[1e-6] * 4, 1e-3  # of the bounds on the moments, and of the rate
_WORK = 10**6


@dataclasses.dataclass(frozen=True, repr=False)
class SeluProof(Proof):
    """A `Proof` about selu's moment map, with the bounds that were found.

    Its `witness` is (mean, omega, var, tau), and its `interval` holds the ends of
    mean · omega and of var · tau.

    Attributes:
        rate: A layer shrinks the distance between two points (mean, var) to at most
            this share. It bounds the spectral norm of the map's Jacobian.
        mean: Bounds on the next layer's mean.
        var: Bounds on its variance.
    """

    rate: float = math.nan
    mean: tuple[float, float] = (math.nan, math.nan)
    var: tuple[float, float] = (math.nan, math.nan)


def prove_selu(alpha: float = SELU_ALPHA, scale: float = SELU_SCALE) -> SeluProof:
    """Prove or refute that selu with these constants is self-normalizing.

    The domain is that of Theorem 1 of Klambauer et al. (2017), arXiv:1706.02515: a mean
    and omega in [−0.1, 0.1], a variance in [0.8, 1.5], and tau in [0.95, 1.1]. The
    claim is that `moment_map` takes this domain into itself, and contracts. By Banach's
    theorem, each omega and tau then have one fixed point there, and it attracts.

    >>> from jaxact import meanfield
    >>> found = meanfield.prove_selu()
    >>> found.verdict, round(found.rate, 2)
    ('proved', 0.9)
    >>> meanfield.prove_selu(alpha=1.0, scale=1.0).verdict
    'refuted'
    """
    # This loads python-flint, which the rest of this package can do without.
    from jaxact._exact.search import Search

    alpha, scale = _checks.real("alpha", alpha), _checks.real("scale", scale)
    (mean, a, b), (var, c, d) = _moments(constant(alpha), constant(scale))
    # The norm grows with |omega| and tau, so they are the largest that give (m, v).
    tau = above(_V / _LEAST_VAR, _MOST_TAU, _MOST_TAU, _V / _LEAST_VAR)
    norm = _spectral_norm(a * _OMEGA, b * tau, c * _OMEGA, d * tau)

    # Each of these must stay below 0.
    excesses = {
        "the mean falls below -0.1": -mean - _MEAN,
        "the mean rises above 0.1": mean - _MEAN,
        "the variance falls below 0.8": _LEAST_VAR - var,
        "the variance rises above 1.5": var - _MOST_VAR,
        "the map does not contract": norm - 1,
    }
    found = {
        failure: Search(excess, 0, (_M, _V)).run(_INPUTS, tolerance=slack, work=_WORK)
        for (failure, excess), slack in zip(excesses.items(), _TOLERANCES, strict=True)
    }
    claim = f"selu with alpha = {alpha!r} and scale = {scale!r} is self-normalizing"
    return _conclude(claim, found)


def _moments(alpha: Node, scale: Node) -> list[tuple[Node, Node, Node]]:
    """The mean and variance of selu(z) for z ~ N(m, v), and their slopes in m and v.

    The slopes of E[g(z)] are E[g'(z)] and E[g''(z)] / 2.
    """
    m, v, width = _M, _V, (2 * _V) ** 0.5
    # E[e^(kz); z < 0] for k = 0, 1 and 2
    e0 = call("erfc", m / width) / 2
    e1 = call("exp", m + v / 2) * call("erfc", (m + v) / width) / 2
    e2 = call("exp", 2 * (m + v)) * call("erfc", (m + 2 * v) / width) / 2
    density = call("exp", -((m / width) ** 2)) / (width * PI**0.5)  # at 0
    positive = m * (1 - e0) + v * density  # E[z; z > 0]

    mean = scale * (positive + alpha * (e1 - e0))
    mean_m = scale * (1 - e0 + alpha * e1)
    mean_v = scale * (alpha * e1 + (1 - alpha) * density) / 2
    square = scale**2 * (m * positive + v * (1 - e0) + alpha**2 * (e2 - 2 * e1 + e0))
    square_m = 2 * scale**2 * (positive + alpha**2 * (e2 - e1))
    square_v = scale**2 * (1 - e0 + alpha**2 * (2 * e2 - e1))
    var = square - mean**2, square_m - 2 * mean * mean_m, square_v - 2 * mean * mean_v
    return [(mean, mean_m, mean_v), var]


def _spectral_norm(a: Node, b: Node, c: Node, d: Node) -> Node:
    """Of the matrix [[a, b], [c, d]]."""
    rotating, reflecting = (a + d) ** 2 + (b - c) ** 2, (a - d) ** 2 + (b + c) ** 2
    return (rotating**0.5 + reflecting**0.5) / 2


def _conclude(claim: str, found: "dict[str, Outcome]") -> SeluProof:
    # A little more than the bounds, for the rounding of these sums.
    e = [float(outcome.top) + 1e-15 for outcome in found.values()]
    mean, var, rate = (-0.1 - e[0], 0.1 + e[1]), (0.8 - e[2], 1.5 + e[3]), 1 + e[4]
    for failure, outcome in found.items():
        if (
            outcome.witness and outcome.reached > 1e-12
        ):  # more than _INPUTS' margin gives
            m, v = outcome.witness
            tau = min(v / 0.8, 1.1)
            at = tuple(round(x, 12) for x in (m / 0.1, 0.1, v / tau, tau))
            reason = f"At (mean, omega, var, tau) = {at}, {failure}."
            return SeluProof(claim, "refuted", reason, at, None, rate, mean, var)
    for failure, outcome in found.items():
        if not outcome.top < 0:
            reason = f"It was not ruled out that {failure}."
            part = outcome.resisted or _INPUTS
            return SeluProof(claim, "undecided", reason, None, part, rate, mean, var)
    reason = (
        f"The next mean is in {_outward(*mean)}, and the next variance in "
        f"{_outward(*var)}.\nThe map contracts at a rate of {rate + 5e-4:.3f} or less."
    )
    return SeluProof(claim, "proved", reason, None, None, rate, mean, var)


def _outward(low: float, high: float) -> str:
    return f"[{low - 5e-6:.5f}, {high + 5e-6:.5f}]"
