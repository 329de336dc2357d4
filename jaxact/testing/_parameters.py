"""Check a function at many settings of its parameters, and its slope in each."""

import functools
import inspect
import math
import statistics
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxact._core.definition import definition_of
from jaxact._core.naming import title
from jaxact._core.roles import Argument, Role
from jaxact._exact.nodes import X
from jaxact._probe.budget import SECONDS, Budget
from jaxact._probe.curve import curve
from jaxact._probe.formula import formula, parameter
from jaxact._probe.judge import Truth, closely, judged
from jaxact._probe.reference import Reference, floor, nearest_slopes
from jaxact._probe.run import Domain, Floats, ends, needs_x64, settings
from jaxact._verify.blame import Blame
from jaxact.testing._search import expected, inputs, simplest

_SETTINGS = 16  # The ends of the ranges and 0 come first, and the rest are drawn.
_FACTORS = 0.5, 0.75, 1.25, 2.0  # of a default
# For a parameter whose default gives no scale: numbers from 1 outward.
_GUESSES = [sign * 2.0**k for sign in (1, -1) for k in sorted(range(-20, 21), key=abs)]
_MODERATE = 100  # Past this input, only a finite result is required.
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_STEP = 2.0**-17  # of a secant, where there is no exact formula


class Parameters:
    """The settings to try a function at.

    Attributes:
        nominal: The function, with a value for each parameter that has no default.
    """

    def __init__(self, fn: Callable[..., Any], ranges: Mapping[str, Domain]) -> None:
        self._fn = self.nominal = fn
        self._choices = {name: _draw(name, pair) for name, pair in ranges.items()}
        self._floors: dict[str, str | None] = {}  # what each must not be below
        if not ((definition := definition_of(getattr(fn, "func", fn))) or ranges):
            return
        signature = inspect.signature(fn)
        try:
            signature.bind_partial(None, **self._choices)
        except TypeError as error:
            call = f"{title(fn)}{signature}"
            raise TypeError(f"`params` does not fit {call}: {error}.") from None
        defaults = {name: p.default for name, p in signature.parameters.items()}
        for name, argument in definition.arguments.items() if definition else ():
            self._floors[name] = argument.domain.not_below
            if argument.role is Role.PARAMETER and name not in ranges:
                self._choices |= _around(argument, defaults.get(name))
        if missing := {
            name: statistics.median_high(values)
            for name, values in self._choices.items()
            if defaults.get(name) is inspect.Parameter.empty
        }:
            self.nominal = functools.partial(fn, **missing)

    def _settings(self) -> Floats:
        """A row for each parameter, and a column for each setting."""
        rows = [np.resize(values, _SETTINGS) for values in self._choices.values()]
        table = np.hstack([rows, np.random.default_rng(0).permuted(rows, axis=1)])
        named = dict(zip(self._choices, table, strict=True))
        valid = np.ones(table.shape[1], bool)
        for name, values in named.items():
            valid &= values >= named.get(self._floors.get(name) or name, values)
        return np.unique(table[:, valid].astype(_SINGLE).astype(_DOUBLE), axis=1)

    def fault(self, domain: Domain, has_surrogate: bool) -> str | None:
        """What is wrong with the value or a slope at some setting, if anything."""
        if not self._choices:
            return None
        x, table = inputs(_SINGLE, domain, 2**8), self._settings()
        x = np.union1d(x[:: 1 + x.size // 128], x[np.isin(x, (0, 1, -1))])
        at = np.vstack([np.tile(x, table.shape[1]), np.repeat(table, x.size, axis=1)])
        try:
            got = {dtype: self._run(at, dtype) for dtype in (_SINGLE, _DOUBLE)}
        except TypeError as error:  # Such as for a Python branch on a parameter.
            reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            return f"cannot be differentiated in {', '.join(self._choices)}: {reason}"
        want, tolerance = self._truth(at, got[_DOUBLE])

        x, truth = at[0], Truth(want)
        # It may overflow on the way by a factor of 2, as a sum of two terms does.
        non_finite = judged(_SINGLE, x, got[_SINGLE], truth, abs(want)).is_nonfinite
        wrong = judged(_DOUBLE, x, got[_DOUBLE], truth, tolerance).is_far
        wrong &= np.isfinite(got[_DOUBLE]) & (abs(x) <= _MODERATE)
        wrong[1:] &= not has_surrogate
        names = "x", *self._choices
        for problem, bad, dtype in (
            ("non-finite", non_finite, _SINGLE),
            ("wrong", wrong, _DOUBLE),
        ):
            for row in np.flatnonzero(bad.any(axis=1)).tolist():
                point = at[:, (i := simplest(at[0], bad[row]))].tolist()
                what = f"slope in {names[row - 1]}" if row else "value"
                where = ", ".join(map("{} = {:.7g}".format, names, point))
                return (
                    f"has a {problem} {what}: at {where}, "
                    f"expected {expected(want[row, i])}, "
                    f"got {got[dtype][row, i]:.7g}.\n{self._cause(point, row, dtype)}"
                )
        return None

    def _call(self, x: Any, *values: Any) -> Any:
        return self._fn(x, **dict(zip(self._choices, values, strict=True)))

    @functools.cached_property
    def _compiled(self) -> Callable[..., Any]:
        def results(*args: jax.Array) -> list[jax.Array]:
            y, pull_back = jax.vjp(self._call, *args)
            # A cotangent of 1 hides its misuse, and a larger one may overflow.
            return [y, *(-2 * slope for slope in pull_back(jnp.full_like(y, -0.5)))]

        return jax.jit(jax.vmap(results))

    def _run(self, at: Floats, dtype: np.dtype) -> Floats:
        """Rows of the value, and of the slope in x and in each parameter."""
        with settings(needs_x64(dtype)):
            return np.array(self._compiled(*at.astype(dtype)), _DOUBLE)

    def _truth(self, at: Floats, got: Floats) -> tuple[Floats, Floats]:
        """The true rows, and how far a run in float64 may be from them."""
        root = formula(self._fn, *self._choices).root
        want, spread = got.copy(), np.zeros(got.shape)
        variables = dict(zip([X, *map(parameter, self._choices)], at, strict=True))
        for row, variable in enumerate(variables, 1):
            if root is not None:
                want[0], slopes, *_ = Budget(SECONDS / len(at)).evaluate(
                    root, variables, floor(_SINGLE), variable
                )
            else:  # The secants on the two sides hold the slope between them.
                step = _STEP * np.eye(len(at))[:, [row - 1]]
                before, after = (self._run(at + h, _DOUBLE)[0] for h in (-step, step))
                slopes = np.diff([before, got[0], after], axis=0) / _STEP
                spread[row] = abs(slopes[1] - slopes[0])
            want[row] = nearest_slopes(slopes, got[row])
        moderate = np.nan_to_num(abs(want[:, abs(at[0]) <= _MODERATE]), posinf=0)
        # Terms near 1 may cancel, even in a row that is almost 0 everywhere.
        typical = np.median(np.c_[moderate, np.ones(len(want))], axis=1, keepdims=True)
        typical = typical.clip(min=1)
        if root is None:  # A secant is off by its step times the curvature.
            spread += _STEP * (abs(want) + typical)
        epsilon = curve(self.nominal).epsilon
        return want, spread + closely(epsilon, at[0], Truth(want), typical)

    def _cause(self, point: list[float], row: int, dtype: np.dtype) -> str:
        """The cause of a fault in a row, with all but that row's argument fixed."""
        moving = max(row - 1, 0)

        def along(v: jax.Array) -> Any:
            fixed = [jnp.asarray(p, v.dtype) for p in point]
            return self._call(*fixed[:moving], v, *fixed[moving + 1 :])

        fn = jnp.vectorize(along)
        blame = Blame(fn, Reference(fn), dtype)
        return blame.fault("", min(row, 1), point[moving]).cause


def _draw(name: str, pair: Domain) -> list[float]:
    low, high = ends(f"params[{name!r}]", pair)
    if not math.isfinite(high - low):
        raise ValueError(f"`params[{name!r}]` must be two finite numbers, got {pair}.")
    drawn = np.random.default_rng(0).uniform(low, high, _SETTINGS).tolist()
    return [low, high, *[0.0] * (low < 0 < high), *drawn][:_SETTINGS]


def _around(argument: Argument, default: Any) -> dict[str, list[float]]:
    """Some values in a parameter's domain, if any are found, near its default."""
    has_scale = isinstance(default, int | float) and 0 < abs(default) < math.inf
    near = [default * factor for factor in _FACTORS] if has_scale else _GUESSES
    values = [value for value in near if argument.domain.holds(value)][: len(_FACTORS)]
    return {argument.name: values} if values else {}
