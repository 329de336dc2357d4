"""Turn the measured results into one row for each layer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxact._diagnose.layer import LayerReport
from jaxact._diagnose.measure import Summary
from jaxact._diagnose.monitor import arranged
from jaxact._diagnose.parts import PARTS
from jaxact._diagnose.plan import Plan, Site
from jaxact._jaxpr import places
from jaxact._jaxpr.flat import follow
from jaxact._jaxpr.programs import Jaxpr
from jaxact._rewrite.layers import Layer
from jaxact._rewrite.rewriter import Notes
from jaxact._rewrite.swap import obstacle


def rows(
    jaxpr: Jaxpr, plan: Plan, notes: Notes, threshold: float, has_mask: bool
) -> Iterator[LayerReport]:
    """The layers that ran, in order. The plan may stem from another, equal trace."""
    known: dict[Layer, dict[str, Any]] = {}
    whole = {}
    for layer, site in plan.sites.items():
        masked = site.fit is not None if has_mask else None
        known[layer] = _describe(jaxpr, plan, site) | {"masked": masked}
        wide = Summary(*(np.asarray(v, np.float64) for v in notes[layer.last.path]))
        whole[layer] = arranged(site, wide)
    for key, layer, iteration in plan.survey.rows:
        site, batches = (
            plan.sites[layer],
            Summary(*(v[iteration] for v in whole[layer])),
        )
        if not batches.counts.any():
            continue
        with np.errstate(all="ignore"):
            summary = batches.pooled(len(site.unit_axes))
            # One part is enough for narrower numbers, which are in float64 here.
            is_wide = np.dtype(layer.last.outputs[0].dtype).itemsize > 4
            stats = summary.stats(threshold, PARTS if is_wide else 1)
        yield LayerReport(
            key=key,
            iteration=iteration,
            min=float(summary.low.min()),
            max=float(summary.high.max()),
            independent_examples=max(int(stats.examples) // site.pixels, 1),
            stats=stats,
            **known[layer],
        )


def _describe(jaxpr: Jaxpr, plan: Plan, site: Site) -> dict[str, Any]:
    """What the trace tells."""
    layer, found = site.layer, site.layer.found
    nested = [*follow(jaxpr, found.path)]
    if found.formula is None:
        owner = "jaxact" if found.last.eqn.params["built_in"] else places.YOURS
    else:
        owner = "jax" if found.is_plain else places.author(nested)
    return {
        "activation": layer.name,
        "owner": owner,
        "place": places.place(nested),
        "scope": plan.survey.scope(layer, jaxpr),
        "shape": layer.source.shape,
        "dtype": str(found.x.dtype),
        "unit_axes": site.unit_axes,
        "units_guessed": site.guessed,
        "_replacement": repr(found.match.function) if found.match else "",
        "_can_swap": found.formula is not None and not obstacle(layer),
    }
