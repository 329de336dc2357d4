"""Turn the measured results into one row for each layer."""

import itertools
import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxact._diagnose.axes import is_units
from jaxact._diagnose.interpreter import Results
from jaxact._diagnose.layer import LayerReport
from jaxact._diagnose.measure import Summary, flattened
from jaxact._diagnose.parts import PARTS
from jaxact._diagnose.plan import Plan, Site
from jaxact._diagnose.stats import ALL
from jaxact._jaxpr import places, programs
from jaxact._jaxpr.flat import follow
from jaxact._jaxpr.programs import Jaxpr


class Stack(NamedTuple):
    """An axis on which results are stacked: a scan's, or one of a mesh.

    `slot` is the place for its index in a row's position.
    """

    name: Hashable
    slot: int | None = None
    reverse: bool = False
    takes_data: bool = False


def rows(
    jaxpr: Jaxpr, plan: Plan, results: Results, threshold: float, has_mask: bool
) -> list[LayerReport]:
    """The layers that ran, in order."""
    layers = []
    for site, position, stacks, summary in _in_order(plan, results, (), ()):
        wide = Summary(*(np.asarray(v, np.float64) for v in summary))
        known = _describe(jaxpr, site)
        known["masked"] = site.fit is not None if has_mask else None
        for iteration, here, part in _split(site, position, stacks, wide):
            if part.counts.any():
                known |= {"iteration": iteration, "_position": here}
                layers.append(_row(site, part, threshold, **known))
    return sorted(layers, key=lambda layer: layer._position)


def _in_order(
    plan: Plan, results: Results, position: tuple[int, ...], stacks: tuple[Stack, ...]
) -> Iterator[tuple[Site, tuple[int, ...], tuple[Stack, ...], Summary]]:
    """Positions sort into execution order, and are the same for every batch."""
    for n, ((op, step), result) in enumerate(zip(plan.items(), results, strict=True)):
        here, inside = (*position, n), stacks
        if isinstance(step, Site):
            yield step, here, stacks, result
            continue
        if op.kind == "scan":
            reverse = programs.read_scan(op.eqn).reverse
            inside += (Stack(op, len(here), reverse, step.takes_data),)
        elif op.kind == "shard_map":
            inside += tuple(map(Stack, programs.read_shard_map(op.eqn).names))
        for i, body in enumerate(step.plans):
            yield from _in_order(body, result[i], (*here, i), inside)


def _has_own_units(site: Site, scan: Stack) -> bool:
    """Whether each step of a scan is a layer. Steps in time share their weights."""
    if any(map(is_units, site.unit_axes)):
        return any(scan.name in axis.along for axis in site.unit_axes)
    return not scan.takes_data


def _split(
    site: Site, position: tuple[int, ...], stacks: tuple[Stack, ...], summary: Summary
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...], Summary]]:
    """Each row's iteration, position and summaries, which have one axis of batches.

    A scan over layers has a row for each step, and units that a mesh axis divides are
    put side by side. Every other step or device is one more batch.
    """
    number = {stack.name: n for n, stack in enumerate(stacks)}
    scans = [stack for stack in stacks if stack.slot is not None]
    mesh = [stack.name for stack in stacks if stack.slot is None]
    # A device that only repeats another's work adds nothing.
    idle = [name for name in mesh if name not in site.varies]
    kept = tuple(slice(1 if stack.name in idle else None) for stack in stacks)
    layered = [scan for scan in scans if _has_own_units(site, scan)]
    steps = [[number[scan.name]] for scan in layered]
    # If a reshape has split the units, the devices divide the first of their axes.
    unused = {name: number[name] for name in mesh}
    shards = [[unused.pop(n) for n in a.along if n in unused] for a in site.unit_axes]
    batches = sorted({*number.values()} - {*itertools.chain(*steps, *shards)})

    def arrange(v: np.ndarray) -> np.ndarray:
        """Each group of axes becomes one."""
        v, first_unit = v[kept], v.ndim - len(shards)
        kinds = [[n] for n in range(len(stacks), first_unit)]
        units = [[*devices, n] for n, devices in enumerate(shards, first_unit)]
        groups = [*steps, batches, *kinds, *units]
        sizes = [math.prod(v.shape[n] for n in group) for group in groups]
        return v.transpose([*itertools.chain(*groups)]).reshape(sizes)

    arranged = Summary(*map(arrange, summary))
    for iteration in np.ndindex(arranged.low.shape[: len(layered)]):
        here = [*position]
        for scan, i in zip(layered, iteration, strict=True):
            here[scan.slot or 0] = -i if scan.reverse else i
        yield iteration, tuple(here), Summary(*(v[iteration] for v in arranged))


def _describe(jaxpr: Jaxpr, site: Site) -> dict[str, Any]:
    """What the trace tells. A cached plan may stem from another line of code."""
    found = site.found
    nested = [*follow(jaxpr, found.path)]
    if found.formula is None:
        owner = "jaxact" if found.last.eqn.params["built_in"] else places.YOURS
    else:
        owner = "jax" if found.is_plain else places.author(nested)
    newest = max(site.unit_axes, key=lambda axis: axis.age)
    return {
        "activation": site.name,
        "owner": owner,
        "place": places.place(nested),
        "scope": places.scope(nested) or newest.module,
        "shape": site.shape,
        "dtype": str(found.x.dtype),
        "unit_axes": site.units,
        "units_guessed": site.guessed,
        "_replacement": repr(found.match) if found.match else "",
    }


def _row(site: Site, summary: Summary, threshold: float, **known: Any) -> LayerReport:
    unit_shape = summary.low.shape[1:]
    summary = flattened(summary, len(unit_shape))
    ran = summary.counts[:, ALL] > 0
    with np.errstate(all="ignore"):
        # One part is enough for narrower numbers, which are in float64 here.
        length = PARTS if np.dtype(site.y.dtype).itemsize > 4 else 1
        batches = summary.stats(unit_shape, threshold, length)
        stats = jax.tree.map(lambda v: v.sum(0), batches)
    return LayerReport(
        min=float(summary.low[ran].min()),
        max=float(summary.high[ran].max()),
        independent_examples=max(int(stats.examples) // site.pixels, 1),
        stats=stats,
        **known,
    )
