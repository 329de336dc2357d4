"""Turn the measured results into one row for each layer."""

import itertools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxact._diagnose import places
from jaxact._diagnose.axes import is_units
from jaxact._diagnose.interpreter import Results
from jaxact._diagnose.layer import LayerReport
from jaxact._diagnose.measure import Summary, flattened
from jaxact._diagnose.plan import Plan, Site
from jaxact._diagnose.stats import ALL, LOST_SLOPES
from jaxact._jaxpr import programs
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
        known = _describe(jaxpr, site) | {
            "masked": site.fit is not None if has_mask else None
        }
        for iteration, here, part in _split(site, position, stacks, wide):
            if part.counts.any():
                layers.append(
                    _row(
                        site,
                        part,
                        threshold,
                        iteration=iteration,
                        _position=here,
                        **known,
                    )
                )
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


def _split(
    site: Site, position: tuple[int, ...], stacks: tuple[Stack, ...], summary: Summary
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...], Summary]]:
    """Each row's iteration, position and summaries, which have one axis of batches.

    Along a scan or a mesh axis where the weights differ, so do the units: a scan then
    has a row for each step, and the devices' units stand side by side.
    """
    names = [stack.name for stack in stacks]
    along = [
        [n for n in axis.along if n in names and n in site.varies]
        for axis in site.unit_axes
    ]
    weighted = any(map(is_units, site.unit_axes))
    layered = [
        stack
        for stack in stacks
        if stack.slot is not None
        and (
            any(stack.name in a.along for a in site.unit_axes)
            if weighted
            else not stack.takes_data
        )
    ]
    scans = [stack.name for stack in stacks if stack.slot is not None]
    shards = [[n for n in dict.fromkeys(each) if n not in scans] for each in along]
    apart = [stack.name for stack in layered]
    batches = [n for n in names if n not in (*apart, *itertools.chain(*shards))]

    def arrange(v: np.ndarray) -> np.ndarray:
        # A device that only repeats another's work adds no examples.
        v = v[tuple(slice(None if n in (*site.varies, *scans) else 1) for n in names)]
        first = v.ndim - len(shards)
        groups = [[names.index(n)] for n in apart] + [[*map(names.index, batches)]]
        groups += [[n] for n in range(len(names), first)]
        groups += [[*map(names.index, each), n] for n, each in enumerate(shards, first)]
        sizes = [int(np.prod([v.shape[n] for n in group])) for group in groups]
        return v.transpose([*itertools.chain(*groups)]).reshape(sizes)

    arranged = Summary(*map(arrange, summary))
    for iteration in np.ndindex(arranged.low.shape[: len(layered)]):
        here = [*position]
        for stack, i in zip(layered, iteration, strict=True):
            here[stack.slot or 0] = -i if stack.reverse else i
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
        "_replacement": repr(found.match) if found.match else "",
    }


def _row(site: Site, summary: Summary, threshold: float, **known: Any) -> LayerReport:
    unit_shape = summary.low.shape[1:]
    summary = flattened(summary, len(unit_shape))
    ran = summary.counts[:, ALL] > 0
    with np.errstate(all="ignore"):
        batches = summary.stats(unit_shape, threshold)
        stats = jax.tree.map(lambda v: v.sum(0), batches)
    return LayerReport(
        min=float(summary.low[ran].min()),
        max=float(summary.high[ran].max()),
        lost_slopes=int(summary.counts[:, LOST_SLOPES].sum()),
        independent_examples=max(int(stats.examples) // site.pixels, 1),
        stats=stats,
        **known,
    )
