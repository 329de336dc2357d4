"""Evaluate a jaxpr while measuring its activations, and list the results in order."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxact._diagnose.calls import Call, Nest, Plan
from jaxact._diagnose.stats import check_shape, reduce
from jaxact._diagnose.tails import Tails
from jaxact._jaxpr import programs
from jaxact._jaxpr.programs import Equation, Jaxpr

# One item for each step of a plan: a call's sums, or the results of a nest's bodies.
# Under a scan the sums are stacked, and in a branch that was not taken they are 0.
Results = list[Any]
Outcome = tuple[list[Any], Results]


def evaluate(
    jaxpr: Jaxpr, operands: Sequence[Any], plan: Plan, unit_axis: int
) -> Outcome:
    """The outputs of a jaxpr and the results. The operands begin with its constants."""
    results: Results = []

    def rule(eqn: Equation, inputs: list[Any]) -> list[Any]:
        if (step := plan.get(id(eqn))) is None:
            return programs.bind(eqn, inputs)
        result: Any
        if isinstance(step, Call):
            outputs, result = inputs[:1], _measure(step, inputs, unit_axis)
        else:
            through = _RULES.get(programs.kind(eqn), _body)
            outputs, result = through(step, inputs, unit_axis)
        results.append(result)
        return outputs

    return programs.evaluate(jaxpr, operands, rule), results


def _measure(call: Call, operands: list[Any], unit_axis: int) -> jax.Array:
    check_shape(f"{call.name}{call.context.where}", call.shape, unit_axis)
    y, x, slope, *tails = map(jnp.asarray, operands)
    # Unlike broadcast_to, a sum gives them the output's sharding too.
    x, slope = (v + jnp.zeros_like(y, v.dtype) for v in (x, slope))
    return reduce(x, y, slope, Tails(*tails), unit_axis)


def _body(nest: Nest, operands: list[Any], unit_axis: int, n: int = 0) -> Outcome:
    body = programs.bodies(nest.eqn)[n]
    operands = [*programs.constants(body), *operands]
    return evaluate(body, operands, nest.plans[n], unit_axis)


def _scan(nest: Nest, operands: list[Any], unit_axis: int) -> Outcome:
    length, reverse, fixed, carried = programs.read_scan(nest.eqn)
    start, scanned = operands[fixed : fixed + carried], operands[fixed + carried :]

    def iteration(carry: list[Any], xs: list[Any]) -> tuple[list[Any], Any]:
        outputs, results = _body(nest, [*operands[:fixed], *carry, *xs], unit_axis)
        return outputs[:carried], (outputs[carried:], results)

    end, (ys, results) = lax.scan(iteration, start, scanned, length, reverse)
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


_RULES = {"scan": _scan, "cond": _cond}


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
        elif programs.kind(step.eqn) == "scan":
            scan = programs.read_scan(step.eqn)
            sign = -1 if scan.reverse else 1
            for i in range(scan.length)[::sign]:
                yield from in_order(step.plans[0], result, (*here, sign * i), (*at, i))
        elif programs.kind(step.eqn) == "cond":
            for i, branch in enumerate(step.plans):
                yield from in_order(branch, result[i], (*here, i), at)
        else:
            yield from in_order(step.plans[0], result, here, at)
