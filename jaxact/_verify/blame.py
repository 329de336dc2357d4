"""Trace a wrong value or slope to the line of code where it first goes wrong."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from jaxact._core.backend import portable
from jaxact._core.naming import title
from jaxact._exact.nodes import in_order
from jaxact._jaxpr import rules
from jaxact._jaxpr.flat import Op
from jaxact._probe import catalogue
from jaxact._probe.curve import curve, resolve
from jaxact._probe.reference import Reference
from jaxact._probe.run import needs_x64, settings, value_and_slope
from jaxact._probe.target import Activation, Target
from jaxact._verify.culprit import IN_FLOAT32, Culprit, Walk
from jaxact._verify.fault import Fault
from jaxact._verify.shadow import Shadow
from jaxact._verify.suspects import Suspect, Trial

_SAME = 1e-5  # Functions this close differ only in how a constant was rounded.
_WELL = 1 / 8  # A result this near to the truth has only been rounded, even to 8 bits.
_AT_A_TIE = "Give the slope at this point with jaxact.derivatives."


class Blame:
    """Finds the causes of one function's faults in one dtype.

    Args:
        cotangents: Those that its backward pass does not multiply by the slope, if any.
    """

    def __init__(
        self,
        fn: Target,
        reference: Reference,
        dtype: np.dtype,
        cotangents: Sequence[float] = (),
    ) -> None:
        self._target, self._reference = fn, reference
        self._dtype, self._cotangents = dtype, cotangents
        nodes = in_order([reference.root] if reference.root else [])
        self._constants = [n.param for n in nodes if n.op == "constant"]

    @functools.cached_property
    def _fn(self) -> Activation:
        return resolve(self._target)

    @functools.cached_property
    def _shadow(self) -> Shadow:
        both = functools.partial(value_and_slope, rules.with_lines(self._fn))
        # The portable form has no bit tricks, which have no exact meaning.
        with settings(needs_x64(self._dtype)), portable():
            return Shadow(both, self._dtype)

    @functools.cached_property
    def _built_in(self) -> str:
        """The name of jaxact's own form of this function, if it has one."""
        values = curve(self._fn)(catalogue.PROBES.astype(np.float64))[0]
        match = catalogue.match(values, self._constants, _SAME)
        if match is None or match.func is getattr(self._fn, "func", self._fn):
            return ""
        with settings(on_host=True):
            is_same = catalogue.has_same_slope(self._fn, match, _SAME, np.float64)
        return f"jaxact.{title(match)}" if is_same else ""

    def fault(self, symptom: str, order: int, x: float) -> Fault:
        """The cause of a wrong value (order 0) or slope (order 1) at `x`."""
        fault = Fault(self._dtype.name, symptom, x)
        shadow, output = self._shadow, self._shadow.program.outputs[order]
        with settings(needs_x64(self._dtype)):
            actual = shadow.run(x)
        with settings(on_host=True):
            results, ties = shadow.compare(x, actual)
            got = float(np.asarray(actual[output])[0])
            truths = self._reference.exactly(np.array([x]), np.array([got]))
        true = float(truths[order].result[0])
        has_surrogate = order == 1 and not self._reference.is_derivative

        # The shadow's cotangent is 1. If that does well, the others may be the cause.
        if order and self._cotangents and math.isclose(got, true, rel_tol=_WELL):
            with_one = Trial(self._fn, x, order, true, ())
            uneven = Trial(self._fn, x, order, true, self._cotangents)
            if uneven.differs_from(with_one):
                cure = "Its backward rule must multiply the cotangent by the slope."
                return _blamed(fault, uneven.culprit(True), order, cure)

        y = results.get(output) if output in shadow.makers else None
        unrounded = float(y.exact) if y else got
        if y and y.error and not abs(unrounded - true) > abs(got - unrounded):
            return self._at(fault, Walk(shadow, results, actual).back_from(output))
        if math.isclose(unrounded, true, rel_tol=1e-9):  # It is right as it is written.
            return fault

        # It is about as wrong without the rounding of any operation.
        trial = Trial(self._fn, x, order, true, ())
        if suspect := trial.culprit(has_surrogate):
            return _blamed(fault, suspect, order, _cure(suspect, order, has_surrogate))
        if trial.is_right and (op := self._with_rounded_constant()):
            cure = f"Its constant is rounded. {IN_FLOAT32}"
            return self._at(fault, Culprit(op, "rounding", cure))
        if self._reference.is_given and not trial.is_right:
            return dataclasses.replace(fault, cure="It is not the reference's formula.")
        if order and ties:
            return self._at(fault, Culprit(ties[0], "wrong derivative", _AT_A_TIE))
        return fault

    def _with_rounded_constant(self) -> Op | None:
        """The first operation with a constant of the formula that its dtype spoils."""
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


def _cure(suspect: Suspect, order: int, has_surrogate: bool) -> str:
    if suspect.side is not None:
        return f"Its operands are equal, and each gets half of the slope. {_AT_A_TIE}"
    if not order:
        return "Its rule must return the same value as the plain call."
    if has_surrogate:
        return "It does not give the slope of the declared surrogate."
    return "If that is deliberate, declare a surrogate."


def _blamed(fault: Fault, suspect: Suspect | None, order: int, cure: str) -> Fault:
    if suspect is None:
        return dataclasses.replace(fault, cure=cure)
    file, line = suspect.line(order)
    return dataclasses.replace(
        fault,
        kind="wrong derivative",
        operation=suspect.operation,
        file=file,
        line=line,
        cure=cure,
    )
