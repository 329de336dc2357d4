"""What `diagnose` returns."""

import dataclasses
import os
from typing import Any

from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.text import Text

from jaxact._diagnose.faults import Fault
from jaxact._diagnose.findings import Finding, find
from jaxact._diagnose.layer import LayerReport
from jaxact._diagnose.stats import METRICS
from jaxact._render import WIDTH, Report, table
from jaxact._rewrite.layers import Skipped, summary

SHARES = ("dead", "saturated", "dormant")
_METRICS = (*METRICS, "min", "max", "lost_slopes")
_RARE = ("NaN/inf", "NaN slopes", "lost slopes")  # These columns show only if needed.


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Report):
    """The activations of one model. It prints as a table with findings.

    Attributes:
        layers: One entry for each execution of an activation, in execution order.
        skipped: The non-linear functions that are no layers, such as a norm's square.
    """

    layers: tuple[LayerReport, ...]
    skipped: tuple[Skipped, ...]
    _keys: tuple[str, ...]  # Those of the model's layers, whether they ran or not.
    _faults: tuple[Fault, ...]
    _width = 2 * WIDTH

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What looks wrong, each with its usual cure. Empty if nothing does."""
        return find(self.layers, self._faults)

    def merge(self, *others: "Diagnosis") -> "Diagnosis":
        """The report on all the batches together.

        A layer in a branch that only some batches took is reported on those.
        """
        merged = {layer.key: layer for layer in self.layers}
        for other in others:
            if other._keys != self._keys:
                raise ValueError(
                    "Cannot merge reports whose activations differ. Merge reports of "
                    "the same model, called in the same way on each batch."
                )
            for layer in other.layers:
                seen = merged.get(layer.key)
                merged[layer.key] = seen._merge(layer) if seen else layer
        layers = tuple(merged[key] for key in self._keys if key in merged)
        faults = dict.fromkeys(v for r in (self, *others) for v in r._faults)
        return dataclasses.replace(self, layers=layers, _faults=tuple(faults))

    def to_dict(self, prefix: str = "") -> dict[str, Any]:
        """A flat dict of Python numbers for a logger, with keys like "0_relu/dead"."""
        return {f"{prefix}layers": len(self.layers)} | {
            f"{prefix}{layer.key}/{metric}": getattr(layer, metric)
            for layer in self.layers
            for metric in _METRICS
        }

    def __rich__(self) -> RenderableType:
        notes = [*self._notes(), *map(str, self.findings or ["No findings."])]
        texts = [Constrain(Text(f"\n{note}"), WIDTH) for note in notes]
        if not self.layers:
            return Group(*texts)
        lines = [*map(_cells, self.layers)]
        headers = [
            name
            for name in lines[0]
            if name not in _RARE or any(cells[name] != "0" for cells in lines)
        ]
        rows = table(*headers)
        for column in rows.columns[headers.index("mean") :]:
            column.justify = "right"
        for cells in lines:
            rows.add_row(*(Text(cells[name]) for name in headers))
        return Group(rows, *texts)

    def _notes(self) -> list[str]:
        notes = []
        if any(layer.masked is False for layer in self.layers):
            notes += [
                "* example_mask does not fit this layer, so all its entries count."
            ]
        return notes + summary(self.skipped)


def _cells(layer: LayerReport) -> dict[str, str]:
    place = f"{os.path.basename(layer.place)} {layer.scope}".strip()
    numbers = {name: getattr(layer, name) for name in ("mean", "var", "min", "max")}
    counts = layer.non_finite, layer.nan_slopes, layer.lost_slopes
    doubt = dict.fromkeys(("dead", "dormant"), "?" * layer.units_guessed)
    return {
        "#": str(layer._number),
        "activation": layer.activation,
        "owner": layer.owner,
        "place": place + "".join(f"[{index}]" for index in layer.iteration),
        "shape": "×".join(map(str, layer.shape)) + "*" * (layer.masked is False),
        **{name: f"{value:.3g}" for name, value in numbers.items()},
        "slope": f"{layer.mean_slope:.3g}",
        **{name: f"{count:,}" for name, count in zip(_RARE, counts, strict=True)},
        **{
            share: f"{getattr(layer, share):.1%}{doubt.get(share, '')}"
            for share in SHARES
        },
    }
