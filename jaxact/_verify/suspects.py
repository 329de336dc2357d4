"""Find what makes a slope wrong without any rounding, by undoing each cause in turn.

A custom rule, a `stop_gradient` or a tie is blamed only if the result is better without
it. So a sound one is not, however much it changes the slope on the way.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxact._core.backend import portable
from jaxact._jaxpr import places, programs, rules
from jaxact._jaxpr.programs import Equation
from jaxact._probe.run import Floats, settings, value_and_slope
from jaxact._probe.target import Activation

_MOST = 24  # suspects, each of which takes a run of the whole function
_SAME = 1e-9  # Results that are this close differ by the rounding of float64.
_BETTER = 0.75  # of the error. Where two faults add up, the greater makes half of it.


class Suspect(NamedTuple):
    """The last of these equations, each of which encloses the next.

    Attributes:
        side: If it is a maximum or a minimum of equal operands, the one to prefer.
    """

    nested: tuple[Equation, ...]
    operands: Sequence[Any]
    side: int | None = None

    @property
    def operation(self) -> str:
        return programs.kind(self.nested[-1]).removesuffix("_call")

    def line(self, order: int) -> tuple[str, int]:
        """In its backward function, or else where it is called, or else in its body."""
        eqn = self.nested[-1]

        def backward(*operands: Any) -> Any:
            y, pull_back = jax.vjp(lambda *v: rules.bind(eqn, list(v)), *operands)
            return pull_back(y)

        options = [self.nested]
        for body in programs.bodies(eqn):
            options += [(*self.nested, e) for e in [*programs.equations(body)][-1:]]
        if order and programs.kind(eqn) == rules.CUSTOM_VJP:
            with settings(on_host=True):
                last = programs.opened(programs.trace(backward, *self.operands)).eqns[
                    -1:
                ]
            options.insert(0, last)
        return next((at for at in map(places.line, options) if at[0]), ("", 0))


class Trial:
    """A function in float64 at one input, where its value or its slope is `true`.

    Attributes:
        is_right: Whether it gives that as it stands.
    """

    def __init__(
        self,
        fn: Activation,
        x: float,
        order: int,
        true: float,
        cotangents: Sequence[float],
    ) -> None:
        self._order, self._true, self._cotangents = order, true, cotangents
        self._x = np.full(max(len(cotangents), 2), x)
        with settings(on_host=True), portable():
            self._jaxpr = programs.trace(fn, self._x)
        self._own = self._without(Suspect((), ()))
        self.is_right = bool(np.allclose(self._own, true, _SAME, 0))

    def differs_from(self, other: "Trial") -> bool:
        """Whether any result is not the first of the other's."""
        return not np.allclose(self._own, other._own[0], _SAME, 0, equal_nan=True)

    def culprit(self, has_surrogate: bool) -> Suspect | None:
        """The suspect without which the result is best, if that is clearly better.

        With a declared surrogate a rule is meant to change the slope, so a tie comes
        first. If nothing helps, it is the rule that makes the slope.
        """
        if self.is_right:
            return None
        suspects = self._suspects()
        suspects.sort(key=lambda suspect: (suspect.side is None) == has_surrogate)
        found = [(suspect, self._without(suspect)) for suspect in suspects[:_MOST]]
        best, to_beat = None, _BETTER * _distance(self._own, self._true)
        for suspect, result in found:
            if (error := _distance(result, self._true)) < to_beat:
                best, to_beat = suspect, _BETTER * error - _SAME * abs(self._true)
        if best is None and has_surrogate:
            matter = (s for s, y in found if not np.allclose(y, self._own, _SAME, 0))
            return next((s for s in matter if s.side is None), None)
        return best

    def _suspects(self) -> list[Suspect]:
        """In the order of the program, each before those inside it."""
        found, around = [], list[Equation]()

        def look(eqn: Equation, operands: list[Any]) -> Sequence[Any]:
            kind, nested = programs.kind(eqn), (*around, eqn)
            if kind in (*programs.CUSTOM, "stop_gradient"):
                found.append(Suspect(nested, operands))
            if kind in ("max", "min") and np.equal(*operands).any():
                found.extend(Suspect(nested, operands, side) for side in (0, 1))
            if kind not in programs.CALLS:
                return programs.bind(eqn, operands)
            around.append(eqn)
            outputs = _call(eqn, operands, look)
            around.pop()
            return outputs

        with settings(on_host=True):
            programs.evaluate(self._jaxpr, [*self._jaxpr.consts, self._x], look)
        return found

    def _without(self, suspect: Suspect) -> Floats:
        """The result with a suspect undone, and with it the rules that enclose it."""

        def undo(eqn: Equation, operands: list[Any]) -> Sequence[Any]:
            if not any(eqn is other for other in suspect.nested):
                return programs.bind(eqn, operands)
            if programs.bodies(eqn):
                return _call(eqn, operands, undo)
            if suspect.side is None:
                return operands
            (y,) = programs.bind(eqn, operands)
            return [jnp.where(jnp.equal(*operands), operands[suspect.side], y)]

        def run(x: jax.Array) -> Any:
            return programs.evaluate(self._jaxpr, [*self._jaxpr.consts, x], undo)[0]

        with settings(on_host=True), portable():
            try:
                found = value_and_slope(run, jnp.asarray(self._x), self._cotangents)
            except (ValueError, NotImplementedError):  # Its body has no derivative.
                return np.zeros(self._x.shape) + np.nan
        return np.asarray(found[self._order], np.float64)


def _call(eqn: Equation, operands: list[Any], rule: programs.Rule) -> Sequence[Any]:
    (body,) = programs.bodies(eqn)
    return programs.evaluate(body, [*programs.constants(body), *operands], rule)


def _distance(results: Floats, true: float) -> float:
    return float(np.nan_to_num(abs(results - true), nan=np.inf, posinf=np.inf).max())
