"""Run a flat program while measuring its activations."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxact._diagnose.measure import Summary, summarize
from jaxact._diagnose.plan import Nest, Plan, Site
from jaxact._diagnose.tails import Tails, tails_of
from jaxact._jaxpr import programs
from jaxact._jaxpr.flat import Flat, Op, Values
from jaxact._probe.run import value_and_slope
from jaxact._probe.target import Activation

# One item for each step of a plan: a site's summary, or the results of a nest's bodies.
# A scan and each axis of a mesh stack them, and in a branch not taken they are 0.
Results = list[Any]
Outcome = tuple[list[Any], Results]


def evaluate(
    flat: Flat, plan: Plan, operands: Sequence[Any], mask: Any, outer: Values
) -> Outcome:
    """The outputs of a program, and the results. `outer` holds the values around it."""
    values = Values(outer | dict(zip(flat.inputs, operands, strict=True)))
    results: Results = []
    for op in flat.ops:
        with programs.as_traced(op.eqn):
            if isinstance(step := plan.get(op), Nest):
                inputs = [values[value] for value in op.inputs]
                outputs, result = _NESTS[op.kind](op, step, inputs, mask, values)
                values.update(zip(op.outputs, outputs, strict=True))
                results.append(result)
            else:
                values.run(op)
                results += [_measure(step, values, mask)] if step else []
    return [values[value] for value in flat.outputs], results


def _measure(site: Site, values: Values, mask: Any) -> Summary:
    mask = site.fit and site.fit.apply(mask)
    for condition, fit in site.guards.items():
        mask = fit.apply(values[condition]) & (True if mask is None else mask)
    y, found, true = jnp.asarray(values[site.y]), site.found, None
    if (formula := found.formula) is None:
        _, x, slope, *tails = (jnp.asarray(values[v]) for v in found.last.inputs)
        # Unlike broadcast_to, a sum gives them the output's sharding too.
        x, slope = (v + jnp.zeros_like(y, v.dtype) for v in (x, slope))
    else:
        x, y = jnp.asarray(values[found.x]), formula.like_x(y)
        slope = value_and_slope(functools.partial(formula.as_written, values), x)[1]
        # Along an axis that only repeats a parameter, one entry of it is enough.
        parameters = {
            v: jnp.max(values[v], site.repeats[v], keepdims=True)
            for v in formula.parameters
        }
        if found.match and not parameters:
            *tails, true = _cached_reference(found.match, x)
        else:
            exact = functools.partial(formula.widened, parameters)
            *tails, true = _reference(exact, x)
    summary: Summary = summarize(x, y, slope, Tails(*tails), site.units, mask, true)
    return summary


def _reference(f: Activation, x: Array) -> tuple[Array, ...]:
    """The tails, and the slope that a formula would have if it lost nothing."""
    return *tails_of(f, x), value_and_slope(f, x)[1]


_cached_reference = jax.jit(_reference, static_argnums=0)


def _scan(op: Op, nest: Nest, operands: list[Any], mask: Any, outer: Values) -> Outcome:
    length, reverse, fixed, carried = programs.read_scan(op.eqn)
    start, scanned = operands[fixed : fixed + carried], operands[fixed + carried :]

    def iteration(carry: list[Any], step: Any) -> tuple[list[Any], Any]:
        xs, part = step
        inputs = [*operands[:fixed], *carry, *xs]
        outputs, results = evaluate(
            op.bodies[0], nest.plans[0], inputs, mask if part is None else part, outer
        )
        return outputs[:carried], (outputs[carried:], results)

    cut = nest.mask_spec
    parts = (
        None if cut is None else jnp.expand_dims(jnp.moveaxis(mask, cut, 0), cut + 1)
    )
    end, (ys, results) = lax.scan(iteration, start, (scanned, parts), length, reverse)
    return [*end, *ys], [results]


def _cond(op: Op, nest: Nest, operands: list[Any], mask: Any, outer: Values) -> Outcome:
    index, *inputs = operands
    numbers = range(len(nest.plans))
    # Under jit, each branch is traced once for both of its uses.
    run = jax.jit(
        lambda n: evaluate(op.bodies[n], nest.plans[n], inputs, mask, outer),
        static_argnums=0,
    )
    blank = [jax.tree.map(jnp.zeros_like, run.eval_shape(n)[1]) for n in numbers]

    def branch(n: int) -> Outcome:
        outputs, results = run(n)
        return outputs, [*blank[:n], results, *blank[n + 1 :]]

    outcome: Outcome = lax.switch(index, [lambda n=n: branch(n) for n in numbers])
    return outcome


def _shard_map(
    op: Op, nest: Nest, operands: list[Any], mask: Any, outer: Values
) -> Outcome:
    sharding = programs.read_shard_map(op.eqn)
    new = range(len(sharding.names))

    def on_device(operands: list[Any], mask: Array | None) -> Outcome:
        outputs, results = evaluate(op.bodies[0], nest.plans[0], operands, mask, outer)
        return outputs, [jax.tree.map(lambda v: jnp.expand_dims(v, new), results)]

    in_specs = [*sharding.in_specs], nest.mask_spec
    out_specs = [*sharding.out_specs], jax.P(*sharding.names)
    outcome: Outcome = sharding.wrap(on_device, in_specs, out_specs)(operands, mask)
    return outcome


_NESTS = {"scan": _scan, "cond": _cond, "shard_map": _shard_map}
