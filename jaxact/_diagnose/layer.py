"""The report on one layer."""

import dataclasses
from typing import Self

import numpy as np

from jaxact._diagnose.stats import ALL, LOST_SLOPES, ActivationStats


@dataclasses.dataclass(frozen=True, eq=False)
class LayerReport:
    """One execution of one activation.

    Attributes:
        key: Its number and its name, such as "3_tanh", by which `swap` selects it.
        activation: Its name, such as "relu"; "formula" if jaxact has none like it.
        owner: Whose code it is: "jaxact", "jax", another package, or "yours".
        place: The file and line of your code that calls it; empty if only a framework
            stands between `diagnose` and the activation.
        scope: The named scopes around it, such as a Linen or Keras module path. Without
            any, the path of the module whose weights make its units.
        iteration: Its index in each enclosing `scan` over layers, outermost first.
        shape: The shape of its output; in a merged report, on the first batch.
        dtype: That of its input.
        unit_axes: The axes of `shape` that count units.
        units_guessed: Whether those are a guess, because the program's structure does
            not settle them. The dead and dormant units rest on it.
        masked: Whether `example_mask` fitted it; None if there was no mask.
        examples: How many entries each unit has had.
        independent_examples: The same, with the pixels of one image counted once.
        min: The least finite output.
        max: The greatest.
        mean: The mean of the finite outputs.
        var: Their variance.
        mean_slope: The mean slope at those outputs.
        non_finite: How many outputs are NaN or infinite.
        nan_slopes: How many finite outputs have a slope that is NaN or infinite.
        dead: The share of units whose slope is zero on every example.
        saturated: The share of entries in a bounded tail, with a slope under 1% of the
            activation's largest.
        dormant: The share of units whose mean absolute output is at most
            `dormant_threshold` times the layer's.
        stats: The sums behind these numbers.
    """

    key: str
    activation: str
    owner: str
    place: str
    scope: str
    iteration: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: str
    unit_axes: tuple[int, ...]
    units_guessed: bool
    masked: bool | None
    independent_examples: int
    min: float
    max: float
    stats: ActivationStats = dataclasses.field(repr=False)
    _replacement: str = dataclasses.field(repr=False)  # The jaxact function like it.
    _can_swap: bool = dataclasses.field(repr=False)  # Whether `swap` puts that there.
    examples: int = dataclasses.field(init=False)
    mean: float = dataclasses.field(init=False)
    var: float = dataclasses.field(init=False)
    mean_slope: float = dataclasses.field(init=False)
    non_finite: int = dataclasses.field(init=False)
    nan_slopes: int = dataclasses.field(init=False)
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
    def _number(self) -> int:
        """Its index in the report, unless a branch that was not taken comes before."""
        return int(self.key.partition("_")[0])

    @property
    def lost_slopes(self) -> int:
        """How many slopes came out as 0, though the dtype holds the true one."""
        return int(self._count(LOST_SLOPES).sum())

    @property
    def firing_rate(self) -> np.ndarray:
        """For each unit, the share of its examples on which its slope is not zero."""
        return np.asarray(self.stats.firing_rate)

    @property
    def expert_examples(self) -> np.ndarray:
        """If the units have several axes, the examples at each index of the first."""
        shape = self.stats.unit_shape
        examples: np.ndarray = self._count(ALL).reshape(shape[0], -1).max(1).astype(int)
        return examples if len(shape) > 1 else examples[:0]

    def _count(self, row: int) -> np.ndarray:
        """One row of the counts, in the shape of the units."""
        counts: np.ndarray = self.stats.counts[:, row].sum(0)
        return counts.reshape(self.stats.unit_shape)

    @property
    def dead_units(self) -> np.ndarray:
        """The indices of the dead units. If they have several axes, a row for each."""
        return _indices(self.stats.dead_mask)

    @property
    def dormant_units(self) -> np.ndarray:
        """The indices of the dormant units, in the same way."""
        return _indices(self.stats.dormant_mask)

    @property
    def dead_experts(self) -> np.ndarray:
        """If the units have several axes, where on the first they are all dead."""
        dead = self.stats.dead_mask
        whole = dead.reshape(len(dead), -1).all(1)
        return np.flatnonzero(whole & (1 < len(dead) < dead.size))

    def _merge(self, other: Self) -> Self:
        return dataclasses.replace(
            self,
            masked=self.masked and other.masked,
            independent_examples=self.independent_examples + other.independent_examples,
            min=min(self.min, other.min),
            max=max(self.max, other.max),
            stats=self.stats.merge(other.stats),
        )


def _indices(mask: np.ndarray) -> np.ndarray:
    return np.argwhere(mask) if mask.ndim > 1 else np.flatnonzero(mask)
