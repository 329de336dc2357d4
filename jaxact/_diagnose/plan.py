"""List a program's layers, each with its units and the loops around it."""

import dataclasses
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from jaxact._diagnose import masks, places
from jaxact._diagnose import operations as ops
from jaxact._diagnose.axes import Axes, Axis, Counts, is_units
from jaxact._diagnose.fates import Fate, find_fates
from jaxact._diagnose.functions import FORMULA, GATED, Found, excuse, functions, gate_of
from jaxact._diagnose.masks import Shape
from jaxact._diagnose.measure import UnitAxis, resolve_units
from jaxact._diagnose.origins import Origin, Origins
from jaxact._diagnose.regions import Regions
from jaxact._diagnose.watch import refuse_derivative
from jaxact._jaxpr import programs
from jaxact._jaxpr.flat import Flat, Op, Path, Value, flatten, follow
from jaxact._jaxpr.programs import Jaxpr

_OPAQUE = ("call_exported", "pure_callback", "io_callback")
_REPAIRS = {"while": "Use lax.scan, or lax.fori_loop with constant bounds."}


@dataclasses.dataclass(frozen=True)
class Site:
    """One activation in the program, and how to measure it.

    Attributes:
        y: The layer's output, which for a gate is the product.
        units: The positions of the units' axes, and `unit_axes` what is known of them.
        pixels: How many entries of a unit come from one image.
        varies: The scans and mesh axes along which its input differs.
        repeats: For each parameter of a formula, the axes along which it is broadcast.
    """

    found: Found
    name: str
    y: Value
    shape: Shape
    units: tuple[int, ...]
    unit_axes: tuple[Axis, ...]
    pixels: int
    varies: frozenset[Hashable]
    fit: masks.Fit | None
    repeats: dict[Value, tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Nest:
    """A scan, a cond or a shard_map with activations inside.

    Attributes:
        plans: One for each body.
        mask_spec: How it divides the mask: for a scan an axis or None, and for a
            shard_map a PartitionSpec.
        takes_data: Whether a scan runs along the model's data.
    """

    plans: list["Plan"]
    mask_spec: Any = None
    takes_data: bool = False


Plan = dict[Op, Site | Nest]  # Each is measured once its operation has run.


class Planner:
    """The plan of a traced model.

    Attributes:
        skipped: For each non-linear function that is no layer, what it is and where.
    """

    def __init__(
        self, jaxpr: Jaxpr, flat: Flat, origins: Origins, unit_axis: UnitAxis | None
    ) -> None:
        self.jaxpr, self.flat, self.origins, self.unit_axis = (
            jaxpr,
            flat,
            origins,
            unit_axis,
        )
        self.fates = find_fates(flat, origins)
        self.skipped: list[tuple[str, Path]] = []

    def plan(self, flat: Flat, mask: Shape | None) -> Plan:
        regions = Regions(flat, self.origins)
        steps: Plan = {}
        for found in functions(flat, regions):
            if reason := excuse(found, regions, self.fates):
                self.skipped.append((reason, found.path))
            else:
                last, site = self._site(found, regions, mask)
                steps[last] = site
        for op in regions.combining:
            if ops.is_float(y := op.outputs[0]) and Fate.WHOLE in self.fates[y]:
                self.skipped.append(("function of several arrays", op.path))
        for op in flat.ops:
            if op.kind in _OPAQUE and op.outputs:
                raise NotImplementedError(
                    f"diagnose cannot see into the {op.kind}{self._at(op.path)}, which "
                    "may run activations. Diagnose the parts before and after it."
                )
            if op.kind == "pallas_call":
                self.skipped.append(("Pallas kernel", op.path))
            if op.bodies and (nest := self._nest(op, mask)):
                steps[op] = nest
        return {op: steps[op] for op in flat.ops if op in steps}

    def _at(self, path: Path) -> str:
        return places.at([*follow(self.jaxpr, path)])

    def _site(
        self, found: Found, regions: Regions, mask: Shape | None
    ) -> tuple[Op, Site]:
        nested = [*follow(self.jaxpr, found.path)]
        if any(map(programs.is_differentiated, nested)):
            refuse_derivative(found.name)
        source = found.x if found.formula else found.last.outputs[0]
        shape, origin = source.shape, self.origins[source]
        if self.unit_axis is None:
            named = self._units(origin.axes, any(map(programs.is_mapped, nested)))
        else:
            named = {}
        subject = found.name + places.at(nested)
        units = resolve_units(subject, shape, tuple(named) or self.unit_axis)
        axes = [axis or Axis() for axis in origin.axes or (None,)]
        others = [n for n in range(len(shape)) if n not in units]
        gate = gate_of(found, regions)
        return gate or found.last, Site(
            found,
            GATED.get(found.name, found.name) if gate else found.name,
            (gate or found.last).outputs[0],
            shape,
            units,
            tuple(named.get(n) or _as_units(axes[n]) for n in units),
            math.prod(shape[n] for n in others if axes[n].counts is Counts.PIXELS),
            origin.varies,
            None
            if mask is None
            else masks.fit(mask, shape, units, [a.mask_axis for a in axes]),
            {
                v: tuple(n for n, axis in enumerate(self.origins[v].axes) if not axis)
                for v in (found.formula.parameters if found.formula else ())
            },
        )

    def _units(self, axes: Axes, is_mapped: bool) -> dict[int, Axis]:
        """The axes that weights made, or else that weights read."""
        present = {n: axis for n, axis in enumerate(axes) if axis}
        made = {n: axis for n, axis in present.items() if is_units(axis)}
        read = {n: axis.read_as for n, axis in present.items() if axis.read_as}
        if made or read or not is_mapped:
            return made or read
        # vmap has an order of its own, so the model's result tells the last axis.
        for result in (self.origins[value].axes for value in self.flat.outputs):
            if axes and len(result) == len(axes) and set(result) == set(axes):
                return {n: a for n, a in present.items() if a is result[-1]}
        return {}

    def _nest(self, op: Op, mask: Shape | None) -> Nest | None:
        if op.kind == "scan":
            return self._scan(op, mask)
        spec = None
        if op.kind == "shard_map" and mask is not None:
            spec, mask = self._shard(op, mask)
        if not any(plans := [self.plan(body, mask) for body in op.bodies]):
            return None
        if op.kind in ("cond", "shard_map"):
            return Nest(plans, spec)
        if all(site.name == FORMULA for site in sites(plans)):
            self.skipped += [
                (f"formula in a {op.kind}", s.found.path) for s in sites(plans)
            ]
            return None
        raise NotImplementedError(
            f"diagnose cannot measure the activations inside the {op.kind}"
            f"{self._at(op.path)}. "
            + _REPAIRS.get(op.kind, "Diagnose the function that it wraps.")
        )

    def _scan(self, op: Op, mask: Shape | None) -> Nest | None:
        scan = programs.read_scan(op.eqn)
        scanned = [self.origins[v] for v in op.inputs[scan.fixed + scan.carried :]]
        # A scan that runs along weights is over layers, however long it is.
        layered = any(
            op in self.origins[w].varies for w in self.origins.weights.values()
        )
        steps = [origin.axes[0] for origin in scanned if not layered]
        cut = next((a.mask_axis for a in steps if a and a.mask_axis is not None), None)
        if mask is None or cut is None or mask[cut] != scan.length:
            cut = None
        else:
            mask = (*mask[:cut], 1, *mask[cut + 1 :])
        plan = self.plan(op.bodies[0], mask)
        return (
            Nest([plan], cut, any(origin.is_data for origin in scanned))
            if plan
            else None
        )

    def _shard(self, op: Op, mask: Shape) -> tuple[Any, Shape]:
        """The mask is sharded as the data that it describes."""
        spec, local = [None] * len(mask), [*mask]
        given = zip(
            op.inputs,
            op.bodies[0].inputs,
            programs.read_shard_map(op.eqn).in_specs,
            strict=True,
        )
        for whole, part, names in given:
            for n, (axis, name) in enumerate(
                zip(self.origins[whole].axes, names, strict=False)
            ):
                if (
                    name
                    and axis
                    and (k := axis.mask_axis) is not None
                    and mask[k] == whole.shape[n]
                ):
                    spec[k], local[k] = name, part.shape[n]
        return jax.P(*spec), tuple(local)


def _as_units(axis: Axis) -> Axis:
    return axis if is_units(axis) else axis.read_as or axis


def sites(plans: Sequence[Plan]) -> Iterator[Site]:
    for step in (step for plan in plans for step in plan.values()):
        yield from [step] if isinstance(step, Site) else sites(step.plans)


def outline(plan: Plan) -> tuple[Any, ...]:
    """The names of the activations, nested as in the program."""
    return tuple(
        step.name if isinstance(step, Site) else tuple(map(outline, step.plans))
        for step in plan.values()
    )


class Operand(NamedTuple):
    """What is known of one of the model's arrays before it runs."""

    module: str = ""
    given: bool = False
    takes_mask: bool = False


def make_plan(
    jaxpr: Jaxpr,
    operands: Sequence[Operand],
    unit_axis: UnitAxis | None,
    mask: Shape | None,
) -> tuple[Flat, Plan, list[tuple[str, Path]]]:
    """The flat program, its plan, and the non-linear functions that are left out."""
    flat, origins, inputs = flatten(jaxpr, ops.is_whole), Origins(), []
    for value, (module, given, takes_mask) in zip(flat.inputs, operands, strict=True):
        masked = len(mask or ()) * takes_mask
        axes = tuple(
            Axis(mask_axis=n if n < masked else None) for n in range(len(value.shape))
        )
        inputs.append(Origin(axes, frozenset([value]), module, given))
    origins.follow(flat, inputs)
    planner = Planner(jaxpr, flat, origins, unit_axis)
    return flat, planner.plan(flat, mask), planner.skipped
