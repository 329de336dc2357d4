"""The true value and slope of a function, to measure its errors against."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxact._core.naming import title
from jaxact._exact import search
from jaxact._exact.nodes import Node, NoRule, X
from jaxact._jaxpr import programs
from jaxact._probe import untraced
from jaxact._probe.budget import Budget
from jaxact._probe.curve import curve, resolve
from jaxact._probe.formula import Formula, Reader, formula
from jaxact._probe.judge import Truth
from jaxact._probe.pieces import CHUNK, HUGE, Pieces
from jaxact._probe.run import Floats, in_batches, orders, settings
from jaxact._probe.target import Activation, Target


def floor(dtype: DTypeLike) -> int:
    """The exponent of an error that is nothing beside the least number of `dtype`."""
    return int(jnp.finfo(dtype).minexp) - 100


def nearest_slopes(slopes: Floats, reported: Floats) -> Floats:
    """On a kink any slope between the two sides is right."""
    low, high = np.sort(slopes, axis=0)
    return np.where(np.isnan(reported), slopes[0], np.clip(reported, low, high))


def _with_rate(f: Callable[[Any], Any], epsilon: float, x: Any) -> tuple[Any, Any]:
    """f(x) and its rate, from values alone, since a slope may be a surrogate."""
    xp, y, step = x.__array_namespace__(), f(x), x * epsilon**0.75
    # The lesser secant, as the other may cross a jump.
    rise = xp.fmin(abs(f(x + step) - y), abs(f(x - step) - y))
    return y, xp.nan_to_num(rise / abs(step), posinf=0)


def _with_constants(fn: Activation, dtype: np.dtype) -> Activation:
    """`fn` for float64, with the numbers that it takes from `finfo` for `dtype`."""
    try:
        replaced = Reader(fn).constants_for(dtype)
    except NoRule:
        return fn
    if not replaced:
        return fn

    def substituted(operand: Any) -> Any:
        if isinstance(operand, jax.core.Tracer) or np.shape(operand):
            return operand
        is_float = jnp.issubdtype(kind := jnp.result_type(operand), jnp.floating)
        return kind.type(replaced.get(float(operand), operand)) if is_float else operand

    def rule(eqn: programs.Equation, operands: list[Any]) -> list[Any]:
        if programs.kind(eqn) in programs.CALLS - programs.CUSTOM:
            (body,) = programs.bodies(eqn)
            return programs.evaluate(body, [*programs.constants(body), *operands], rule)
        return programs.bind(eqn, [*map(substituted, operands)])

    def run(x: jax.Array) -> Any:
        jaxpr = programs.trace(fn, x)
        return programs.evaluate(jaxpr, [*jaxpr.consts, x], rule)[0]

    return run


class _Source:
    """The truth of the value and, if it is known, that of the slope."""

    def exactly(self, x: np.ndarray, reported: Any) -> list[Truth]:
        raise NotImplementedError

    def quickly(self, x: np.ndarray, reported: Any) -> list[Truth]:
        return self.exactly(x, reported)


class _Untraced(_Source):
    """The values in float64 of a function that JAX cannot trace."""

    def __init__(self, fn: Target) -> None:
        self._run = untraced.runner(fn, np.dtype(np.float64))

    def exactly(self, x: np.ndarray, reported: Any) -> list[Truth]:
        epsilon = float(np.finfo(np.float64).eps)
        return [Truth(*_with_rate(self._run, epsilon, x.astype(np.float64)))]


class _InFloat64(_Source):
    """A function's own run in float64, with its own derivatives."""

    def __init__(self, fn: Activation) -> None:
        def rows(x: jax.Array) -> tuple[jax.Array, ...]:
            y, slope = orders(fn, 0, 1)(x := x.astype("float64"))
            # A secant will do for the curvature, and needs no second derivative.
            (further,) = orders(fn, 1)(x + (step := x * 2.0**-30))
            return y, slope, jnp.nan_to_num((further - slope) / step)

        def with_rate(x: jax.Array) -> tuple[jax.Array, ...]:
            value = functools.partial(_with_rate, lambda v: orders(fn, 0)(v)[0])
            return *value(curve(fn).epsilon, x.astype("float64")), *rows(x)[1:]

        self.rows = functools.partial(self._run, jax.jit(rows))
        self._with_rate = functools.partial(self._run, jax.jit(with_rate))

    @staticmethod
    def _run(program: Callable[..., Any], x: np.ndarray, reported: Any) -> Any:
        with settings():
            if x.size == CHUNK:
                return program(x)
            return in_batches(program, 2**11, x.astype(np.float64))

    def exactly(self, x: np.ndarray, reported: Any) -> list[Truth]:
        y, rate, slope, bend = self._with_rate(x, reported)
        return [Truth(y, rate), Truth(slope, bend)]


class _Exact(_Source):
    """A formula in rigorous arithmetic."""

    def __init__(self, root: Node, fn: Activation, budget: Budget) -> None:
        self._root, self._budget = root, budget
        smooth = functools.partial(budget.spend, search.is_smooth, root)
        narrow = functools.partial(self._rows, np.dtype(np.float32))
        self.pieces = Pieces(narrow, _InFloat64(fn).rows, smooth, budget)

    def _rows(self, dtype: np.dtype, x: np.ndarray, reported: Any) -> Floats:
        at = {X: x.astype(np.float64)}
        found = self._budget.evaluate(self._root, at, floor(dtype))
        slope = nearest_slopes(found.slopes, np.asarray(reported, np.float64))
        found.residuals[1, slope != found.slopes[0]] = 0
        rows = np.array([found.value, slope, found.curvature, *found.residuals])
        # An infinity would read as an overflow of the reference, which is no evidence.
        return rows if dtype == np.float64 else rows.clip(-HUGE, HUGE)

    def exactly(self, x: np.ndarray, reported: Any) -> list[Truth]:
        y, slope, bend, *rests = self._rows(x.dtype, x, reported)
        return [Truth(y, slope, rests[0]), Truth(slope, bend, rests[1])]

    def quickly(self, x: np.ndarray, reported: Any) -> list[Truth]:
        y, slope, bend = self.pieces(x, reported)
        return [Truth(y, slope), Truth(slope, bend)]


class Reference:
    """The `Truth` of the value and of the slope, at inputs that rise or fall.

    Each method takes the slopes that were `reported`, since a kink has many true ones.

    Args:
        fn: The function to be measured.
        truth: Another that defines it. If JAX cannot trace that, it gives values only.
        surrogate: True if its slope is not its derivative, or the function whose
            derivative it is. None means True only for `step` with a surrogate.
        dtype: The one whose constants the formula has, if it reads any from `finfo`.
        budget: For its exact arithmetic. Past that, the truth is NaN.

    Attributes:
        name: The reference, in words.
        root: The formula of the value, or None if it has no exact rule.
        obstacle: What has none.
        is_given: Whether another function defines it.
        is_surrogate: Whether the slope is whatever its backward pass gives.
        is_derivative: Whether the slope is the derivative of the value.
        is_exact: Whether the value and the slope both come from an exact formula.
        has_slope: Whether it knows the slope.
    """

    def __init__(
        self,
        fn: Target,
        truth: Target | None = None,
        surrogate: bool | Target | None = None,
        dtype: DTypeLike = np.float64,
        budget: Budget | None = None,
    ) -> None:
        self.budget, self._dtype = budget or Budget(), np.dtype(dtype)
        whose = "its" if truth is None else f"{title(truth)}'s"
        self.is_given, truth = truth is not None, fn if truth is None else truth
        self.has_slope = not (self.is_given and untraced.obstacle(truth))
        if self.has_slope:
            self._value, self.name, found = self._source(truth, whose)
            self.root, self.obstacle = found.root, found.obstacle
            surrogate = found.has_surrogate if surrogate is None else surrogate
        else:
            self._value, self.name = _Untraced(truth), f"{whose} values in float64"
            self.root, self.obstacle, surrogate = None, "", False
        self._slope = self._value
        self.is_surrogate, self.is_derivative = surrogate is True, surrogate is False
        if surrogate is True:
            self._slope = _InFloat64(_with_constants(resolve(truth), self._dtype))
            self.name += f", and {whose} surrogate slope in float64"
        elif surrogate is not False:
            self._slope, name, _ = self._source(surrogate, f"{title(surrogate)}'s")
            self.name += f", and the slope of {name}"
        self.is_exact = all(isinstance(s, _Exact) for s in (self._value, self._slope))

    def _source(self, fn: Target, whose: str) -> tuple[_Source, str, Formula]:
        """The best that there is for `fn`, what to call it, and its formula."""
        found = formula(function := resolve(fn), dtype=self._dtype)
        if found.root is not None:
            source = _Exact(found.root, function, self.budget)
            return source, f"{whose} exact formula", found
        name = f"{whose} own run in float64 (no exact rule for {found.obstacle})"
        return _InFloat64(_with_constants(function, self._dtype)), name, found

    def exactly(self, x: np.ndarray, reported: Any) -> list[Truth]:
        """To well within a ULP of float64."""
        found = self._value.exactly(x, reported)
        if self._slope is not self._value:
            found[1] = self._slope.exactly(x, reported)[1]
        return found

    def prepare(self, x: np.ndarray) -> None:
        """Spend the budget of `quickly` first on the inputs that matter most."""
        for source in self._value, self._slope:
            if isinstance(source, _Exact):
                source.pieces.prepare(x)

    def quickly(self, x: np.ndarray, reported: Any) -> list[Truth]:
        """For float32 inputs, to a thousandth of their ULP."""
        found = self._value.quickly(x, reported)
        if self._slope is not self._value:
            found[1] = self._slope.quickly(x, reported)[1]
        return found
