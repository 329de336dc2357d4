"""Trace a wrong value or slope to the line of code where it first goes wrong."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxact._core.backend import portable
from jaxact._core.naming import title
from jaxact._exact.nodes import in_order
from jaxact._jaxpr import flat, places, programs
from jaxact._jaxpr.flat import Op, Values
from jaxact._probe import catalogue
from jaxact._probe.cotangents import UNEVEN
from jaxact._probe.curve import curve
from jaxact._probe.reference import Reference
from jaxact._probe.run import needs_x64, settings, value_and_slope
from jaxact._probe.target import Activation, Target, lookup
from jaxact._verify.culprit import IN_FLOAT32, Culprit, Walk
from jaxact._verify.fault import Fault
from jaxact._verify.shadow import Shadow

_SAME = 1e-5  # Functions this close differ only in how a constant was rounded.


class Blame:
    """Finds the causes of one function's faults in one dtype.

    Args:
        is_linear: Whether its backward pass is linear in the cotangent.
    """

    def __init__(
        self, fn: Target, reference: Reference, dtype: np.dtype, is_linear: bool = True
    ) -> None:
        self._fn, self._reference = lookup(fn), reference
        self._dtype, self._is_linear = dtype, is_linear
        root = reference.formula.root
        nodes = in_order([root] if root else [])
        self._constants = [n.param for n in nodes if n.op == "constant"]

    @functools.cached_property
    def _shadow(self) -> Shadow:
        # The portable form has no bit tricks, which have no exact meaning.
        with settings(needs_x64(self._dtype)), portable():
            return Shadow(functools.partial(value_and_slope, self._fn), self._dtype)

    @functools.cached_property
    def _built_in(self) -> str:
        """The name of jaxact's own form of this function, if it has one."""
        values = curve(self._fn)(catalogue.PROBES.astype(np.float64))[0]
        match = catalogue.match(values, self._constants, _SAME)
        if match is None or match.func is getattr(self._fn, "func", self._fn):
            return ""
        is_same = catalogue.has_same_slope(self._fn, match, _SAME, np.float64)
        return f"jaxact.{title(match)}" if is_same else ""

    def fault(self, symptom: str, order: int, x: float) -> Fault:
        """The cause of a wrong value (order 0) or slope (order 1) at `x`."""
        fault = Fault(self._dtype.name, symptom, x)
        if order and not self._is_linear:
            cure = "Its backward rule must multiply the cotangent by the slope."
            return _wrong_rule(self._fn, fault, cure) or fault
        shadow, output = self._shadow, self._shadow.program.outputs[order]
        with settings(needs_x64(self._dtype)):
            actual = shadow.run(x)
        with settings(on_host=True):
            results, ties = shadow.compare(x, actual)
            got = float(np.asarray(actual[output])[0])
            true = self._reference.exactly(np.array([x]), np.array([got]))[order, 0]

        y = results.get(output) if output in shadow.makers else None
        unrounded = float(y.exact) if y else got
        if y and y.error and not abs(unrounded - true) > abs(got - unrounded):
            return self._at(fault, Walk(shadow, results, actual).back_from(output))
        if math.isclose(unrounded, true, rel_tol=1e-9):  # It is right as it is written.
            return fault
        # It is about as wrong without the rounding of any operation.
        if order and (found := _wrong_rule(self._fn, fault, _CORRECT_IT)):
            return found
        if self._reference.is_given:
            return dataclasses.replace(fault, cure="It is not the reference's formula.")
        if op := self._with_rounded_constant():
            cure = f"Its constant is rounded. {IN_FLOAT32}"
            return self._at(fault, Culprit(op, "rounding", cure))
        if order and ties:
            cure = "Give the slope at this point with jaxact.derivatives."
            return self._at(fault, Culprit(ties[0], "wrong derivative", cure))
        return fault

    def _with_rounded_constant(self) -> Op | None:
        """The first operation with a constant of the formula that 16 bits spoil."""
        if self._dtype.itemsize > 2:
            return None
        with np.errstate(over="ignore"):
            held = {abs(float(self._dtype.type(c))): abs(c) for c in self._constants}
        for op in self._shadow.program.ops:
            literals = (v.fixed for v in op.inputs if np.shape(v.fixed) == ())
            sizes = (abs(float(c)) for c in literals if c is not None)
            if any(held.get(size, size) != size for size in sizes):
                return op
        return None

    def _at(self, fault: Fault, culprit: Culprit) -> Fault:
        op, kind, cure = culprit
        if self._built_in and f"Use {self._built_in}," not in cure:
            cure += (
                f" {'Or use' if cure else 'Use'} {self._built_in}, the same function."
            )
        file, line = self._shadow.line(op)
        return dataclasses.replace(
            fault,
            kind=kind,
            operation=op.kind,
            backward=self._shadow.is_backward(op),
            file=file,
            line=line,
            cure=cure.strip(),
        )


_CORRECT_IT = "If that is deliberate, declare a surrogate."


def _wrong_rule(fn: Activation, fault: Fault, cure: str) -> Fault | None:
    """Blame the custom rule that is farthest from the derivative of its own body."""
    with settings(on_host=True), portable():
        jaxpr = programs.trace(fn, x := np.full(len(UNEVEN), fault.x))
        program = flat.flatten(jaxpr, lambda e: programs.kind(e) in programs.CUSTOM)
        values = Values(zip(program.inputs, [*jaxpr.consts, x], strict=True))
        worst, widest = None, 1e-9  # jaxact's own rules differ by rounding.
        for op in program.ops:
            values.run(op)
            is_custom = op.kind in (*programs.CUSTOM, "stop_gradient")
            if is_custom and (gap := _gap(op, [values[v] for v in op.inputs])) > widest:
                worst, widest = op, gap
    if worst is None:
        return None
    nested = [*flat.follow(jaxpr, worst.path)]
    file, line = places.line(nested)
    if not file and (
        bodies := programs.bodies(worst.eqn)
    ):  # No code of yours calls it.
        file, line = places.line([*nested, *[*programs.equations(*bodies)][-1:]])
    return dataclasses.replace(
        fault,
        kind="wrong derivative",
        operation=worst.kind.removesuffix("_call"),
        file=file,
        line=line,
        cure=cure,
    )


def _gap(op: Op, operands: list[Any]) -> float:
    """The relative gap between a call's backward pass and that of its plain body."""

    def plainly(eqn: programs.Equation, operands: list[Any]) -> Sequence[Any]:
        is_stop = programs.kind(eqn) == "stop_gradient"
        return operands if is_stop else programs.bind(eqn, operands)

    def slopes(rule: programs.Rule) -> Any:
        y, pull_back = jax.vjp(lambda *v: rule(op.eqn, list(v))[0], *operands)
        found = pull_back(jnp.asarray(np.resize(UNEVEN, y.shape), y.dtype))
        return np.concatenate([np.ravel(v) for v in found if v.dtype.kind == "f"])

    if not jnp.issubdtype(op.outputs[0].dtype, jnp.floating):
        return 0
    own, plain = slopes(programs.bind), slopes(programs.inlining(plainly))
    return float(np.nan_to_num(abs(own - plain) / (abs(own) + abs(plain))).max())
