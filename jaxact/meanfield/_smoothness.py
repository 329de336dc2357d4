"""Finds the jumps and kinks that automatic differentiation passes over in silence."""

import math

from jaxact.meanfield._gaussian import sample
from jaxact.meanfield._target import Curve

_FAULTS = (
    "jumps, or has a slope that is not its derivative. Use a continuous activation.",
    "has a kink, where its curvature is infinite. Use dks, or a smooth activation.",
)


def require_continuous(caller: str, f: Curve) -> None:
    """Refuse ``f`` unless each derivative that it carries integrates to the last.

    By Stein's lemma E[g(x) z] = σ E[g′(x)] for a continuous g, and a jump adds its
    height times the density there. The Gaussians are off centre, so that mirrored
    jumps do not cancel.
    """
    tolerance = min(max(1e-8, 100 * f.epsilon), 0.05)
    for mean, std in (0.3, 1.0), (-0.7, 4.0):
        s = sample(f, mean, std**2)
        for g, slope, fault in zip(s.values, s.values[1:], _FAULTS, strict=False):
            gap = s.expect(g * s.z) - std * s.expect(slope)
            if abs(gap) > tolerance * math.sqrt(s.expect(g * g)):
                raise ValueError(f"{caller}: {f.name} {fault}")
