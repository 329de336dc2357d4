"""What `diagnose` returns."""

import dataclasses
import os
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from jaxact._diagnose.findings import Finding, find
from jaxact._diagnose.layer import LayerReport
from jaxact._render import Report, table

SHARES = ("dead", "saturated", "dormant")
_METRICS = ("mean", "var", "mean_slope", "non_finite", *SHARES)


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
