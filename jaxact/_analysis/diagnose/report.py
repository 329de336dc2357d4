"""What `diagnose` returns."""

import dataclasses
import os
from typing import Any, Self

import numpy as np
from rich.console import Group, RenderableType
from rich.text import Text

from jaxact._analysis._render import Report, table
from jaxact._analysis.diagnose.findings import Finding, find
from jaxact._analysis.diagnose.stats import ActivationStats

SHARES = ("dead", "saturated", "dormant")
_METRICS = ("mean", "var", "mean_slope", "non_finite", *SHARES)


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


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Report):
    """The activations of one model. It prints as a table with findings.

    Attributes:
        layers: One entry for each execution of an activation, in execution order.
    """

    layers: tuple[LayerReport, ...]
    _outline: tuple[Any, ...]  # The model's activations, whether they ran or not.

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What looks wrong, each with its usual cure. Empty if nothing does."""
        return find(self.layers)

    def merge(self, *others: "Diagnosis") -> "Diagnosis":
        """The report on all the batches together.

        A layer in a branch that only some batches took is reported on those.
        """
        merged = {layer._position: layer for layer in self.layers}
        for other in others:
            if other._outline != self._outline:
                raise ValueError(
                    "Cannot merge reports whose activations differ. Merge reports of "
                    "the same model, called in the same way on each batch."
                )
            for layer in other.layers:
                seen = merged.get(layer._position)
                merged[layer._position] = seen._merge(layer) if seen else layer
        layers = tuple(merged[position] for position in sorted(merged))
        return dataclasses.replace(self, layers=layers)

    def to_dict(self, prefix: str = "") -> dict[str, Any]:
        """A flat dict of Python numbers for a logger, with keys like "0_relu/dead"."""
        return {f"{prefix}layers": len(self.layers)} | {
            f"{prefix}{n}_{layer.activation}/{metric}": getattr(layer, metric)
            for n, layer in enumerate(self.layers)
            for metric in _METRICS
        }

    def __rich__(self) -> RenderableType:
        findings = [Text(f"\n{finding}") for finding in self.findings]
        if not self.layers:
            return Group(*findings)
        lines = [_cells(n, layer) for n, layer in enumerate(self.layers)]
        finite = not any(layer.non_finite for layer in self.layers)
        headers = [name for name in lines[0] if not (finite and name == "NaN/inf")]
        rows = table(*headers)
        for column in rows.columns[headers.index("mean") :]:
            column.justify = "right"
        for cells in lines:
            rows.add_row(*(Text(cells[name]) for name in headers))
        return Group(rows, *findings or [Text("\nNo findings.")])


def _cells(number: int, layer: LayerReport) -> dict[str, str]:
    place = f"{os.path.basename(layer.place)} {layer.scope}".strip()
    return {
        "#": str(number),
        "activation": layer.activation,
        "place": place + "".join(f"[{index}]" for index in layer.iteration),
        "shape": "×".join(map(str, layer.shape)),
        "mean": f"{layer.mean:.3g}",
        "var": f"{layer.var:.3g}",
        "slope": f"{layer.mean_slope:.3g}",
        "NaN/inf": f"{layer.non_finite:,}",
    } | {share: f"{getattr(layer, share):.1%}" for share in SHARES}
