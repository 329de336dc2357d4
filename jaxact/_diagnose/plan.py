"""Work out how to measure each layer: along which axes, and on which examples."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from jaxact._diagnose import masks
from jaxact._diagnose.masks import Shape
from jaxact._diagnose.measure import UnitAxis, resolve_units
from jaxact._jaxpr import places, programs
from jaxact._jaxpr.flat import Op, Value
from jaxact._rewrite.axes import Axes, Axis, Counts, atoms, is_units, prevailing
from jaxact._rewrite.layers import Layer, Survey
from jaxact._rewrite.stacks import Stacking
from jaxact._rewrite.weights import Origin


@dataclasses.dataclass(frozen=True)
class Site:
    """How to measure one layer.

    Attributes:
        units: The positions of the units' axes.
        guessed: Whether the program's structure leaves them open.
        experts: After a `ragged_dot`, the axis of its rows and each expert's count.
        pixels: How many entries of a unit come from one image.
        guards: The conditions that tell which examples took its branch.
        repeats: For each parameter of a formula, the axes along which it is broadcast.
    """

    layer: Layer
    units: tuple[int, ...]
    guessed: bool
    experts: tuple[int, Value] | None
    pixels: int
    stacking: Stacking
    fit: masks.Fit | None
    guards: dict[Value, masks.Fit]
    repeats: dict[Value, tuple[int, ...]]

    @property
    def unit_axes(self) -> tuple[int, ...]:
        """`units`, after the axis that the experts share out."""
        return (self.experts[0], *self.units) if self.experts else self.units


class Plan:
    """The sites of a model's layers.

    Attributes:
        cuts: How each scan or shard_map divides the mask, by an axis or a spec.
    """

    def __init__(
        self, survey: Survey, unit_axis: UnitAxis | None, mask: Shape | None
    ) -> None:
        self.survey, self.origins, self.unit_axis = survey, survey.origins, unit_axis
        self.cuts: dict[Op, Any] = {}
        self.sites = {
            layer: self._site(layer, mask and self._divided(mask, layer.nests))
            for layer in survey.layers
        }

    def _site(self, layer: Layer, mask: Shape | None) -> Site:
        found, shape = layer.found, layer.source.shape
        origin = self.origins[layer.source]
        unit_axis = (layer.units or -1) if self.unit_axis is None else self.unit_axis
        subject = found.name + places.at(self.survey.nested(found.path))
        units = resolve_units(subject, shape, unit_axis)
        axes = [axis or Axis() for axis in origin.axes or (None,)]
        examples = [
            atoms(axes[n], size) for n, size in enumerate(shape) if n not in units
        ]
        pixels = [
            n for n, a in itertools.chain(*examples) if a and a.counts is Counts.PIXELS
        ]
        parameters = found.formula.parameters if found.formula else []
        # Without weights, the units lie on the last axis by convention.
        is_unknown = not layer.units and origin.derived and bool(self.origins.weights)
        experts = None
        for n, axis in enumerate(axes):
            if axis.groups and n not in units:
                is_usable = axis.groups in self._visible(layer) and not axis.parts
                experts = (n, axis.groups) if is_usable else None
                is_unknown |= not is_usable
        unit_axes = self.survey.unit_axes(layer, units)
        if experts:
            unit_axes.insert(0, Axis())
            # The devices may hold other experts, or the same ones.
            is_unknown |= any(op.kind == "shard_map" for op in layer.nests)
        return Site(
            layer=layer,
            units=units,
            guessed=self.unit_axis is None
            and (is_unknown or any(_in_doubt(axes[n]) for n in units)),
            experts=experts,
            pixels=math.prod(pixels),
            stacking=Stacking(self.survey, layer, unit_axes),
            fit=masks.fit(mask, shape, units, [a.mask_axis for a in axes])
            if mask
            else None,
            guards=dict(_guards(origin, shape, units)),
            repeats={v: _broadcast(self.origins[v].axes) for v in parameters},
        )

    def _visible(self, layer: Layer) -> set[Value]:
        """The values of the programs around a layer."""
        flats = [self.survey.flat]
        flats += [op.bodies[layer.last.path[len(op.path)]] for op in layer.nests]
        used = (v for flat in flats for op in flat.ops for v in op.inputs)
        return set(used)

    def _divided(self, mask: Shape, nests: Sequence[Op]) -> Shape:
        """The shape of the mask's part inside these nests."""
        for op in nests:
            if op.kind == "scan":
                self.cuts[op], mask = self._step(op, mask)
            elif op.kind == "shard_map":
                self.cuts[op], mask = self._shard(op, mask)
        return mask

    def _step(self, op: Op, mask: Shape) -> tuple[int | None, Shape]:
        # A scan that runs along weights is over layers, however long it is.
        weights = (self.origins[value] for value in self.origins.weights.values())
        if any(op in origin.varies for origin in weights):
            return None, mask
        scan = programs.read_scan(op.eqn)
        steps = prevailing(
            [self.origins[v].axes[0] for v in scan.operands(op.inputs)[2]]
        )
        if (cut := _mask_axis(steps, scan.length, mask)) is None:
            return None, mask
        return cut, (*mask[:cut], 1, *mask[cut + 1 :])

    def _shard(self, op: Op, mask: Shape) -> tuple[Any, Shape]:
        """The mask is sharded as the data that it describes."""
        spec, local = [None] * len(mask), [*mask]
        specs = programs.read_shard_map(op.eqn).in_specs
        for whole, part, names in zip(
            op.inputs, op.bodies[0].inputs, specs, strict=True
        ):
            for n, name in enumerate(names):
                k = _mask_axis(self.origins[whole].axes[n], whole.shape[n], mask)
                if name and k is not None:
                    spec[k], local[k] = name, part.shape[n]
        return jax.P(*spec), tuple(local)


def _mask_axis(axis: Axis | None, size: int, mask: Shape) -> int | None:
    """The mask's axis that runs along this one, unless a slice has shortened it."""
    k = axis.mask_axis if axis else None
    return k if k is not None and mask[k] == size else None


def _guards(
    origin: Origin, shape: Shape, units: Sequence[int]
) -> Iterator[tuple[Value, masks.Fit]]:
    examples = {axis for n, axis in enumerate(origin.axes) if axis and n not in units}
    for condition, along in origin.guards:
        known = [along.index(axis) if axis in along else None for axis in origin.axes]
        fit = masks.fit(condition.shape, shape, units, known)
        if fit and examples >= set(along):
            yield condition, fit


def _broadcast(axes: Axes) -> tuple[int, ...]:
    return tuple(n for n, axis in enumerate(axes) if axis is None)


def _in_doubt(axis: Axis) -> bool:
    """The weights that read an axis confirm a guess at those that made it."""
    reader = axis.read_as or axis
    is_guess = reader.guessed and (axis.guessed or not is_units(axis))
    return is_guess or axis.is_shuffled
