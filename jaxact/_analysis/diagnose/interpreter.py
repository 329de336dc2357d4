"""Evaluate a jaxpr while measuring its activations, and list the results in order."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from jaxact._analysis.diagnose.calls import Call, Nest, Plan
from jaxact._analysis.diagnose.jaxprs import Jaxpr, bind, bodies, constants, opened
from jaxact._analysis.diagnose.measure import measure

# One item for each step of a plan: a call's sums, or the results of a nest's bodies.
# Under a scan the sums are stacked, and in a branch that was not taken they are 0.
Results = list[Any]
Outcome = tuple[list[Any], Results]


def evaluate(
    jaxpr: Jaxpr, operands: Sequence[Any], plan: Plan, unit_axis: int
) -> Outcome:
    """The outputs of a jaxpr and the results. The operands begin with its constants."""
    jaxpr = opened(jaxpr)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], operands, strict=True))
    results: Results = []

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [a.val if isinstance(a, core.Literal) else values[a] for a in atoms]

    for index, eqn in enumerate(jaxpr.eqns):
        step, inputs = plan.get(index), read(eqn.invars)
        with eqn.ctx.manager:
            if step is None:
                outputs = bind(eqn, inputs)
            elif isinstance(step, Call):
                *outputs, sums = measure(step, inputs, unit_axis)
                results.append(sums)
            else:
                rule = _RULES.get(eqn.primitive, _body)
                outputs, inner = rule(step, inputs, unit_axis)
                results.append(inner)
        values.update(zip(eqn.outvars, outputs, strict=True))
    return read(jaxpr.outvars), results


def _body(nest: Nest, operands: list[Any], unit_axis: int, n: int = 0) -> Outcome:
    body = bodies(nest.eqn)[n]
    return evaluate(body, [*constants(body), *operands], nest.plans[n], unit_axis)


def _scan(nest: Nest, operands: list[Any], unit_axis: int) -> Outcome:
    eqn, body = nest.eqn, opened(*bodies(nest.eqn))

    def unscanned(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        # Read from the ranks, because the parameters differ between releases of JAX.
        pairs = zip(outer, inner, strict=True)
        return sum(a.aval.ndim == b.aval.ndim for a, b in pairs)

    carried = unscanned(eqn.outvars, body.outvars)
    whole = unscanned(eqn.invars, body.invars)
    fixed, start = operands[: whole - carried], operands[whole - carried : whole]

    def iteration(carry: list[Any], xs: list[Any]) -> tuple[list[Any], Any]:
        outputs, results = _body(nest, [*fixed, *carry, *xs], unit_axis)
        return outputs[:carried], (outputs[carried:], results)

    length, reverse = eqn.params["length"], eqn.params["reverse"]
    end, (ys, results) = lax.scan(iteration, start, operands[whole:], length, reverse)
    return [*end, *ys], results


def _cond(nest: Nest, operands: list[Any], unit_axis: int) -> Outcome:
    index, *inputs = operands
    numbers = range(len(nest.plans))
    # Under jit, each branch is traced once for both of its uses.
    run = jax.jit(lambda n: _body(nest, inputs, unit_axis, n), static_argnums=0)
    blank = [jax.tree.map(jnp.zeros_like, run.eval_shape(n)[1]) for n in numbers]

    def branch(n: int) -> Outcome:
        outputs, results = run(n)
        return outputs, [*blank[:n], results, *blank[n + 1 :]]

    outcome: Outcome = lax.switch(index, [lambda n=n: branch(n) for n in numbers])
    return outcome


_RULES = {core.primitives.scan_p: _scan, core.primitives.cond_p: _cond}


def in_order(
    plan: Plan,
    results: Results,
    position: tuple[int, ...] = (),
    at: tuple[int, ...] = (),
) -> Iterator[tuple[Call, tuple[int, ...], tuple[int, ...], Any]]:
    """Each call, its position in the run, its indices in the scans and its sums.

    Positions sort into execution order, and are the same for every batch.
    """
    for n, (step, result) in enumerate(zip(plan.values(), results, strict=True)):
        here = (*position, n)
        if isinstance(step, Call):
            yield step, here, at, result[at]
        elif step.eqn.primitive is core.primitives.scan_p:
            sign = -1 if step.eqn.params["reverse"] else 1
            for i in range(step.eqn.params["length"])[::sign]:
                yield from in_order(step.plans[0], result, (*here, sign * i), (*at, i))
        elif step.eqn.primitive is core.primitives.cond_p:
            for i, branch in enumerate(step.plans):
                yield from in_order(branch, result[i], (*here, i), at)
        else:
            yield from in_order(step.plans[0], result, here, at)
