"""Refuse the jumps and kinks that automatic differentiation passes over in silence."""

import numpy as np

from jaxact._probe.breaks import survey
from jaxact._probe.curve import Curve
from jaxact._probe.run import settings
from jaxact._probe.secants import wrong_slopes

_REACH = 25.0  # The Gaussians in question have no mass to speak of beyond this.


def require_continuous(caller: str, f: Curve) -> None:
    """Refuse `f` if it jumps, or if it carries a second derivative and has a kink."""
    with settings():
        found = survey(f)
        wrong, _ = wrong_slopes(f, f, np.linspace(-_REACH, _REACH, 400))
    if wrong.any() or any(abs(x) < _REACH for x in found.jumps):
        raise ValueError(
            f"{caller}: {f.name} jumps, or has a slope that is not its derivative. Use "
            "a continuous activation."
        )
    if len(f.size) > 2 and any(abs(x) < _REACH for x in found.kinks):
        raise ValueError(
            f"{caller}: {f.name} has a kink, where its curvature is infinite. Use dks, "
            "or a smooth activation."
        )
