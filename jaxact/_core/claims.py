"""What an activation says about itself. The tests, lookup and the manual read it."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

INF = math.inf


@dataclasses.dataclass(frozen=True, kw_only=True)
class Claims:
    """What an activation promises. `jaxact.testing.check_claims` measures each field.

    Every field is optional, and one that is left out claims nothing.

    Attributes:
        params: The arguments, beyond the defaults, that the claims are made for.
        formula: Its definition, for people.
        textbook: The same as plain code, `textbook(m, x, ...)`, where `m` supplies exp,
            log, sqrt, sin, tanh, erf, where, sum and pi.
        domain: The least and the greatest input at which it is defined. The other
            claims hold there, and `limits` and `slopes` are those at its two ends.
        range: A lower and an upper bound of the value.
        limits: The values at -inf and +inf.
        slopes: The slopes at -inf and +inf.
        monotonic: Whether it never decreases.
        symmetry: "odd" if f(-x) = -f(x), and "even" if f(-x) = f(x).
        zero_centered: Whether its mean under N(0, 1) is within 1% of a deviation of 0.
        self_normalizing: Whether depth draws the mean to about 0 and the variance to
            about 1.
        jumps: The slope it reports at each discontinuity, by position.
        kinks: The same for each place where only the slope is discontinuous.
        joins: The same for each place where two pieces meet with one slope.
        bounds: The largest error of the value, the slope and the second derivative in
            float32. The value is in ULP, and the derivatives are in units.
        value_in_units: The value is in units too, because an inner expression rounds.
    """

    params: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    formula: str = ""
    textbook: Callable[..., Any] | None = None
    domain: tuple[float, float] = (-INF, INF)
    range: tuple[float, float] | None = None
    limits: tuple[float, float] | None = None
    slopes: tuple[float, float] | None = None
    monotonic: bool | None = None
    symmetry: Literal["odd", "even"] | None = None
    zero_centered: bool | None = None
    self_normalizing: bool | None = None
    jumps: Mapping[float, float] = dataclasses.field(default_factory=dict)
    kinks: Mapping[float, float] = dataclasses.field(default_factory=dict)
    joins: Mapping[float, float] = dataclasses.field(default_factory=dict)
    bounds: tuple[float, float, float] | None = None
    value_in_units: bool = False

    def __post_init__(self) -> None:
        if self.symmetry not in (None, "odd", "even"):
            raise ValueError(
                f'`symmetry` must be "odd" or "even", got {self.symmetry!r}.'
            )
        sizes = {"domain": 2, "range": 2, "limits": 2, "slopes": 2, "bounds": 3}
        for name, size in sizes.items():
            value = getattr(self, name)
            if value is not None and np.shape(value) != (size,):
                raise ValueError(f"`{name}` must hold {size} numbers, got {value!r}.")
        for name, ends in ("domain", self.domain), ("range", self.range):
            if ends and not ends[0] <= ends[1]:
                raise ValueError(f"`{name}` must be (low, high), got {ends}.")

    @property
    def seams(self) -> dict[float, float]:
        """The stated slope at each place where two pieces meet."""
        return {**self.jumps, **self.kinks, **self.joins}


def rising(low: float, high: float, **others: Any) -> Claims:
    """The claims of a function that never falls, from its limits at -inf and +inf."""
    defaults: dict[str, Any] = {"zero_centered": False, "self_normalizing": False}
    defaults["range"] = ends = low, high
    return Claims(limits=ends, monotonic=True, **defaults | others)
