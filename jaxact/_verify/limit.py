"""Each claim that `prove` takes, as one-sided limits on the value or the slope."""

import math
import sys
from typing import NamedTuple

from flint import arb

from jaxact._exact.functions import precision
from jaxact._probe.run import Domain, ends

_DIGITS = 7  # of a figure in the evidence


class Limit(NamedTuple):
    """sign · (the derivative of this order) is at most `ceiling`."""

    order: int
    sign: int
    ceiling: float

    @property
    def bound(self) -> float:
        """As the claim gave it."""
        return self.sign * self.ceiling + 0.0

    def __str__(self) -> str:
        side = "at most" if self.sign > 0 else "at least"
        return f"the {('value', 'slope')[self.order]} is {side} {self.bound!r}"

    def shown(self, reached: arb) -> str:
        """The value or slope that took it to `reached`, so that the breach is seen."""
        with precision(64):
            is_close = math.isclose(reached, self.ceiling, rel_tol=10 ** (2 - _DIGITS))
            if not is_close or self.ceiling == 0:
                return _figure(reached * self.sign, _DIGITS)
            direction = "+" if self.sign > 0 else "-"
            return f"{self.bound!r} {direction} {_figure(reached - self.ceiling, 2)}"


def _figure(y: arb, digits: int) -> str:
    """It may be past the ends of float64."""
    if y.is_zero() or sys.float_info.min < abs(float(y)) < math.inf:
        return f"{float(y):.{digits}g}"
    return str(y.mid().str(digits, radius=False))


def interval(ends: Domain) -> str:
    return f"[{ends[0]!r}, {ends[1]!r}]"


def claims(
    bounds: tuple[float, float] | None, monotonic: object, lipschitz: float | None
) -> dict[str, list[Limit]]:
    """Each claim in words, with the limits that make it up."""
    found = {}
    if bounds is not None:
        low, high = ends("range", bounds)
        words = f"stays in {interval((low, high))}"
        found[words] = [Limit(0, -1, -low), Limit(0, 1, high)]
    if monotonic is True or monotonic == "increasing":
        found["never falls"] = [Limit(1, -1, 0)]
    elif monotonic == "decreasing":
        found["never rises"] = [Limit(1, 1, 0)]
    elif monotonic is not None:
        raise ValueError(
            f'`monotonic` must be True, "increasing" or "decreasing", got '
            f"{monotonic!r}. To show that it is neither, have each direction refuted."
        )
    if lipschitz is not None:
        if not 0 <= (most := float(lipschitz)) < math.inf:
            raise ValueError(f"`lipschitz` must be finite and at least 0, got {most}.")
        found[f"is {most!r}-Lipschitz"] = [Limit(1, 1, most), Limit(1, -1, most)]
    if not found:
        raise TypeError("Give something to prove: `range`, `monotonic` or `lipschitz`.")
    return found
