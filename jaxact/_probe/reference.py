"""The true value and slope of a function, to measure its errors against."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxact._core.naming import title
from jaxact._exact import points, search
from jaxact._exact.nodes import Node, X
from jaxact._probe.curve import resolve
from jaxact._probe.formula import Formula, formula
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


class _InFloat64:
    """A function's own run in float64, with its own derivatives."""

    def __init__(self, fn: Activation) -> None:
        def rows(x: jax.Array) -> tuple[jax.Array, ...]:
            y, slope = orders(fn, 0, 1)(x := x.astype("float64"))
            # A secant will do for the curvature, and needs no second derivative.
            (further,) = orders(fn, 1)(x + (step := x * 2.0**-30))
            return y, slope, jnp.nan_to_num((further - slope) / step)

        self._run = jax.jit(rows)

    def quickly(self, x: np.ndarray, reported: Any) -> Any:
        with settings():
            if x.size == CHUNK:
                return self._run(x)
            return in_batches(self._run, 2**11, x.astype(np.float64))

    def exactly(self, x: np.ndarray, reported: Any) -> Floats:
        return np.concatenate(
            [np.stack(self.quickly(x, reported)), np.zeros((2, x.size))]
        )


class _Exact:
    """A formula in rigorous arithmetic."""

    def __init__(self, root: Node, fn: Activation) -> None:
        self._root = root
        smooth = functools.partial(search.is_smooth, root)
        narrow = functools.partial(self.exactly, dtype=np.float32)
        self.quickly = Pieces(narrow, _InFloat64(fn).quickly, smooth)

    def exactly(self, x: np.ndarray, reported: Any, dtype: Any = None) -> Floats:
        dtype = dtype or x.dtype
        found = points.evaluate(self._root, {X: x.astype(np.float64)}, floor(dtype))
        slope = nearest_slopes(found.slopes, np.asarray(reported, np.float64))
        found.residuals[1, slope != found.slopes[0]] = 0
        rows = np.array([found.value, slope, found.curvature, *found.residuals])
        # An infinity would read as an overflow of the reference, which is no evidence.
        return rows if dtype == np.float64 else rows.clip(-HUGE, HUGE)


def _source(fn: Target, whose: str) -> tuple[_Exact | _InFloat64, str, Formula]:
    """The best reference that there is for `fn`, what to call it, and its formula."""
    found = formula(function := resolve(fn))
    if found.root is not None:
        return _Exact(found.root, function), f"{whose} exact formula", found
    name = f"{whose} own run in float64 (no exact rule for {found.obstacle})"
    return _InFloat64(function), name, found


class Reference:
    """Rows of the true value, slope and curvature, at inputs that rise or fall.

    Each method takes the slopes that were `reported`, since a kink has many true ones.

    Args:
        fn: The function to be measured.
        truth: Another that defines it.
        surrogate: True if its slope is not its derivative, or the function whose
            derivative it is. None means True only for `step` with a surrogate.

    Attributes:
        name: The reference, in words.
        formula: That of the value.
        is_given: Whether another function defines it.
        is_surrogate: Whether the slope is whatever its backward pass gives.
        is_exact: Whether the value and the slope both come from an exact formula.
    """

    def __init__(
        self,
        fn: Target,
        truth: Target | None = None,
        surrogate: bool | Target | None = None,
    ) -> None:
        whose = "its" if truth is None else f"{title(truth)}'s"
        self.is_given, truth = truth is not None, fn if truth is None else truth
        self._value, self.name, self.formula = _source(truth, whose)
        self._slope = self._value
        surrogate = self.formula.has_surrogate if surrogate is None else surrogate
        self.is_surrogate = surrogate is True
        if surrogate is True:
            self._slope = _InFloat64(resolve(truth))
            self.name += f", and {whose} surrogate slope in float64"
        elif surrogate is not False:
            self._slope, name, _ = _source(surrogate, f"{title(surrogate)}'s")
            self.name += f", and the slope of {name}"
        self.is_exact = isinstance(self._value, _Exact) and isinstance(
            self._slope, _Exact
        )

    def exactly(self, x: np.ndarray, reported: np.ndarray) -> Floats:
        """With two more rows: what the value and the slope lost in their rounding."""
        rows = self._value.exactly(x, reported)
        if self._slope is not self._value:
            rows[[1, 2, 4]] = self._slope.exactly(x, reported)[[1, 2, 4]]
        return rows

    def quickly(self, x: np.ndarray, reported: np.ndarray) -> Any:
        """For float32 inputs, to a thousandth of their ULP."""
        rows = self._value.quickly(x, reported)
        if self._slope is self._value:
            return rows
        return rows[0], *self._slope.quickly(x, reported)[1:]
