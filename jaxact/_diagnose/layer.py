"""The report on one layer."""

import dataclasses
from typing import Self

import numpy as np

from jaxact._diagnose.stats import ActivationStats


@dataclasses.dataclass(frozen=True, eq=False)
class LayerReport:
    """One execution of one activation.

    Attributes:
        activation: Its name, such as "relu".
        place: The file and line of your code that calls it; empty if only a framework
            stands between `diagnose` and the activation.
        scope: The named scopes around it, such as Linen's module path.
        iteration: Its index in each enclosing `scan`, outermost first.
        shape: The shape of its output; in a merged report, on the first batch.
        examples: How many entries each unit has had.
        mean: The mean of the finite outputs.
        var: Their variance.
        mean_slope: The mean slope at those outputs.
        non_finite: How many outputs are NaN or infinite.
        dead: The share of units whose slope is zero on every example.
        saturated: The share of entries in a bounded tail, with a slope under 1% of the
            activation's largest.
        dormant: The share of units whose mean absolute output is at most
            `dormant_threshold` times the layer's.
        stats: The sums behind these numbers.
    """

    activation: str
    place: str
    scope: str
    iteration: tuple[int, ...]
    shape: tuple[int, ...]
    stats: ActivationStats = dataclasses.field(repr=False)
    _position: tuple[int, ...] = dataclasses.field(repr=False)
    examples: int = dataclasses.field(init=False)
    mean: float = dataclasses.field(init=False)
    var: float = dataclasses.field(init=False)
    mean_slope: float = dataclasses.field(init=False)
    non_finite: int = dataclasses.field(init=False)
    dead: float = dataclasses.field(init=False)
    saturated: float = dataclasses.field(init=False)
    dormant: float = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        with np.errstate(all="ignore"):  # The sums of a diverged model overflow.
            for field in dataclasses.fields(self):
                if not field.init:
                    number = int if field.type is int else float
                    value = number(getattr(self.stats, field.name))
                    object.__setattr__(self, field.name, value)

    @property
    def dead_units(self) -> np.ndarray:
        """The indices of the dead units."""
        return np.flatnonzero(self.stats.dead_mask)

    @property
    def dormant_units(self) -> np.ndarray:
        """The indices of the dormant units."""
        return np.flatnonzero(self.stats.dormant_mask)

    def _merge(self, other: Self) -> Self:
        with np.errstate(all="ignore"):
            return dataclasses.replace(self, stats=self.stats.merge(other.stats))
