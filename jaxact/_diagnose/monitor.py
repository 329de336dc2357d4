"""Measure each layer of a model as it runs."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxact._diagnose import masks, reading
from jaxact._diagnose.measure import Summary, UnitAxis, check_options, summarize
from jaxact._diagnose.plan import Plan, Site
from jaxact._diagnose.stats import DORMANT_THRESHOLD, ActivationStats
from jaxact._diagnose.tails import Tails, tails_of
from jaxact._jaxpr.flat import Op, Value, Values
from jaxact._probe.run import value_and_slope
from jaxact._probe.target import Activation
from jaxact._rewrite.layers import Survey, spread
from jaxact._rewrite.model import Transformed
from jaxact._rewrite.operations import DECLARED
from jaxact._rewrite.rewriter import Edit, Frame, Rewriter, gathered


class Monitored(Transformed):
    """What `monitor` returns. Call it as you would the model."""

    tool = "monitor"
    read = staticmethod(reading.read)

    def __init__(
        self, model: Callable[..., Any], unit_axis: UnitAxis | None, threshold: float
    ) -> None:
        super().__init__(model)
        self._unit_axis, self._threshold = unit_axis, threshold

    def __call__(
        self, /, *args: Any, example_mask: ArrayLike | None = None, **kwargs: Any
    ) -> tuple[Any, dict[str, ActivationStats]]:
        return self._call(args, kwargs, masks.as_mask("monitor", example_mask))

    def _run(self, survey: Survey, operands: list[Any], mask: Any) -> tuple[Any, Any]:
        plan = Plan(survey, self._unit_axis, None if mask is None else mask.shape)
        outputs, notes = Rewriter(survey.flat, edits(plan), plan.cuts).run(
            operands, mask
        )
        stats = (
            collections.OrderedDict()
        )  # Unlike a dict, it keeps its order under jit.
        with jax.named_scope(DECLARED):
            whole = {
                layer: arranged(site, jax.tree.map(gathered, notes[layer.last.path]))
                for layer, site in plan.sites.items()
            }
            for key, layer, iteration in survey.rows:
                batches = Summary(*(v[iteration] for v in whole[layer]))
                stats[key] = _as_stats(batches, self._threshold)
        return outputs, stats


def monitor(
    model: Callable[..., Any],
    /,
    *,
    unit_axis: UnitAxis | None = None,
    dormant_threshold: float = DORMANT_THRESHOLD,
) -> Monitored:
    """A function that returns the model's result, and the statistics of its layers.

    Those are a dict with an `ActivationStats` for each layer, under keys such as
    "0_relu". No gradient flows through them, and the model's own gradient stays as it
    is. The function also takes `example_mask`, as `diagnose` does.

    Args:
        model: Any function that `jax.jit` can trace, a module, or a module's method. It
            must not update its state in place.
        unit_axis: As for `diagnose`.
        dormant_threshold: As for `diagnose`.

    >>> def loss(w, x):
    ...     return jax.nn.relu(x @ w).sum()
    >>> step = jax.jit(jax.grad(jaxact.monitor(loss), has_aux=True))
    >>> gradient, stats = step(jnp.array([[1.0, -1.0]]), jnp.ones((8, 1)))
    >>> print(stats["0_relu"].dead)
    0.5
    """
    axis = -1 if unit_axis is None else unit_axis
    return Monitored(
        model, unit_axis, check_options("monitor", axis, dormant_threshold)
    )


def edits(plan: Plan, counts_lost: bool = False) -> dict[Op, Edit]:
    """Each notes a layer's `Summary`. Only a report shows lost slopes, which cost."""
    return {
        layer.last: Edit(
            _needs(site),
            functools.partial(_measure, site, counts_lost),
            fold=functools.partial(_fold, len(site.unit_axes)),
        )
        for layer, site in plan.sites.items()
    }


def arranged(site: Site, note: Summary) -> Summary:
    """With an axis for each scan over layers, and then one for the batches."""
    return Summary(*(site.stacking.arrange(v, joins_batches=True) for v in note))


@functools.partial(jax.jit, static_argnums=1)
def _as_stats(batches: Summary, threshold: float) -> ActivationStats:
    rank = batches.low.ndim - 1
    return batches.pooled(rank).stats(threshold)


def _fold(rank: int, first: Summary, second: Summary) -> Summary:
    return Summary(*map(jnp.stack, zip(first, second, strict=True))).pooled(rank)


def _needs(site: Site) -> list[Value]:
    found = site.layer.found
    own = found.formula.operands if found.formula else found.last.inputs
    counts = site.experts[1:] if site.experts else ()
    return [*own, site.layer.last.outputs[0], *site.guards, *counts]


def _measure(site: Site, counts_lost: bool, frame: Frame) -> Summary:
    values = Values({v: lax.stop_gradient(frame.values[v]) for v in _needs(site)})
    mask = site.fit and site.fit.apply(frame.mask)
    for condition, fit in site.guards.items():
        mask = fit.apply(values[condition]) & (True if mask is None else mask)
    (x, y), found, true = site.layer.arrays(values), site.layer.found, None
    if (formula := found.formula) is None:
        slope, *tails = (jnp.asarray(values[v]) for v in found.last.inputs[3:7])
        slope = spread(slope, y)
    else:
        slope = value_and_slope(functools.partial(formula.as_written, values), x)[1]
        # Along an axis that only repeats a parameter, one entry of it is enough.
        parameters = {
            v: jnp.max(values[v], site.repeats[v], keepdims=True)
            for v in formula.parameters
        }
        if found.match and not parameters:
            *tails, true = _cached_reference(found.match.function, x)
        else:
            exact = functools.partial(formula.widened, parameters)
            *tails, true = _reference(exact, x)
    true = true if counts_lost else None

    def within(mask: Array | None) -> Summary:
        found: Summary = summarize(x, y, slope, Tails(*tails), site.units, mask, true)
        return found

    if site.experts is None:
        return within(mask)
    # Each expert is measured on its own rows, and its units go first.
    axis, sizes = site.experts[0], jnp.asarray(values[site.experts[1]])
    rows = lax.broadcasted_iota(sizes.dtype, y.shape, axis)

    def expert(span: tuple[Array, Array]) -> Summary:
        is_own = (span[0] <= rows) & (rows < span[1])
        return within(is_own if mask is None else is_own & mask)

    each = lax.map(expert, (sizes.cumsum() - sizes, sizes.cumsum()))
    return Summary(*(jnp.moveaxis(v, 0, -len(site.unit_axes)) for v in each))


def _reference(f: Activation, x: Array) -> tuple[Array, ...]:
    """The tails, and the slope that a formula would have if it lost nothing."""
    return *tails_of(f, x), value_and_slope(f, x)[1]


_cached_reference = jax.jit(_reference, static_argnums=0)
