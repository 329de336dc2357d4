"""List a program's layers, each with its units and the loops around it."""

import dataclasses
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from jaxact._diagnose import masks
from jaxact._diagnose import operations as ops
from jaxact._diagnose.axes import Axes, Axis, Counts, atoms, is_units, prevailing
from jaxact._diagnose.fates import Fate, find_fates
from jaxact._diagnose.functions import FORMULA, GATED, Found, excuse, functions, gate_of
from jaxact._diagnose.hints import UNKNOWN
from jaxact._diagnose.masks import Shape
from jaxact._diagnose.measure import UnitAxis, resolve_units
from jaxact._diagnose.origins import Origin, Origins
from jaxact._diagnose.regions import Regions
from jaxact._diagnose.watch import refuse_derivative
from jaxact._jaxpr import places, programs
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
        guessed: Whether nothing settled which operand of a product holds the weights.
        pixels: How many entries of a unit come from one image.
        varies: The scans and mesh axes along which its input differs.
        guards: The conditions that tell which examples took its branch.
        repeats: For each parameter of a formula, the axes along which it is broadcast.
    """

    found: Found
    name: str
    y: Value
    shape: Shape
    units: tuple[int, ...]
    unit_axes: tuple[Axis, ...]
    guessed: bool
    pixels: int
    varies: frozenset[Hashable]
    fit: masks.Fit | None
    guards: dict[Value, masks.Fit]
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
        self.jaxpr, self.flat, self.origins = jaxpr, flat, origins
        self.unit_axis = unit_axis
        self.fates = find_fates(flat, origins)
        self.skipped: list[tuple[str, Path]] = []

    def plan(self, flat: Flat, mask: Shape | None) -> Plan:
        regions = Regions(flat, self.origins)
        steps: Plan = {}
        for found in functions(flat, regions):
            if reason := excuse(found, regions, self.fates):
                self.skipped.append((reason, found.path))
            else:
                gate = gate_of(found, regions)
                steps[gate or found.last] = self._site(found, gate, mask)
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

    def _site(self, found: Found, gate: Op | None, mask: Shape | None) -> Site:
        nested = [*follow(self.jaxpr, found.path)]
        if any(map(programs.is_differentiated, nested)):
            refuse_derivative(found.name)
        source = found.x if found.formula else found.y
        shape, origin = source.shape, self.origins[source]
        unit_axis = self.unit_axis
        if unit_axis is None:
            is_mapped = any(map(programs.is_mapped, nested))
            unit_axis = self._units(origin.axes, is_mapped) or -1
        units = resolve_units(found.name + places.at(nested), shape, unit_axis)
        axes = [axis or Axis() for axis in origin.axes or (None,)]
        examples = [
            atoms(axes[n], size) for n, size in enumerate(shape) if n not in units
        ]
        pixels = [
            n for n, a in itertools.chain(*examples) if a and a.counts is Counts.PIXELS
        ]
        parameters = found.formula.parameters if found.formula else []
        return Site(
            found=found,
            name=GATED.get(found.name, found.name) if gate else found.name,
            y=gate.outputs[0] if gate else found.y,
            shape=shape,
            units=units,
            unit_axes=tuple(_as_units(axes[n]) for n in units),
            guessed=self.unit_axis is None and any(_in_doubt(axes[n]) for n in units),
            pixels=math.prod(pixels),
            varies=origin.varies,
            fit=masks.fit(mask, shape, units, [a.mask_axis for a in axes])
            if mask
            else None,
            guards=dict(_guards(origin, shape, units)),
            repeats={v: _broadcast(self.origins[v].axes) for v in parameters},
        )

    def _units(self, axes: Axes, is_mapped: bool) -> tuple[int, ...]:
        """The axes that weights made, or else that weights read. There may be none."""
        made = tuple(n for n, axis in enumerate(axes) if is_units(axis))
        read = tuple(n for n, axis in enumerate(axes) if axis and axis.read_as)
        if made or read or not (is_mapped and axes):
            return made or read
        # vmap has an order of its own, so the model's result tells the last axis.
        for result in (self.origins[value].axes for value in self.flat.outputs):
            if len(result) == len(axes) and set(result) == set(axes):
                return (axes.index(result[-1]),)
        return ()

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
        weights = (self.origins[value] for value in self.origins.weights.values())
        steps = None
        if not any(op in origin.varies for origin in weights):
            steps = prevailing([origin.axes[0] for origin in scanned])
        if (cut := _mask_axis(steps, scan.length, mask)) is not None and mask:
            mask = (*mask[:cut], 1, *mask[cut + 1 :])
        if not (plan := self.plan(op.bodies[0], mask)):
            return None
        return Nest([plan], cut, any(origin.is_data for origin in scanned))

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


def _mask_axis(axis: Axis | None, size: int, mask: Shape | None) -> int | None:
    """The mask's axis that runs along this one, unless a slice has shortened it."""
    k = axis.mask_axis if axis else None
    return k if mask and k is not None and mask[k] == size else None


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


def _as_units(axis: Axis) -> Axis:
    return axis if is_units(axis) else axis.read_as or axis


def _in_doubt(axis: Axis) -> bool:
    """The weights that read an axis confirm a guess at those that made it."""
    return (axis.read_as or axis).guessed and _as_units(axis).guessed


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
    hint: int = UNKNOWN


def make_plan(
    jaxpr: Jaxpr,
    operands: Sequence[Operand],
    unit_axis: UnitAxis | None,
    mask: Shape | None,
) -> tuple[Flat, Plan, list[tuple[str, Path]]]:
    """The flat program, its plan, and the non-linear functions that are left out."""
    flat, origins, inputs = flatten(jaxpr, ops.is_whole), Origins(), []
    for value, known in zip(flat.inputs, operands, strict=True):
        masked = len(mask or ()) * known.takes_mask
        axes = tuple(
            Axis(mask_axis=n if n < masked else None) for n in range(len(value.shape))
        )
        held = Origin(axes, frozenset([value]), known.module, known.given, known.hint)
        inputs.append(Origin(axes) if ops.is_key(value) else held)  # Noise is no data.
    origins.follow(flat, inputs)
    planner = Planner(jaxpr, flat, origins, unit_axis)
    return flat, planner.plan(flat, mask), planner.skipped
