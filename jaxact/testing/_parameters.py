"""Check a function at many settings of its parameters, and its slope in each of them."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxact._core.definition import Definition, definition_of
from jaxact._core.naming import title
from jaxact._exact import points
from jaxact._exact.nodes import X
from jaxact._probe.formula import formula, parameter
from jaxact._probe.reference import Reference, floor, nearest_slopes
from jaxact._probe.run import Domain, Floats, ends, needs_x64, settings
from jaxact._verify.blame import Tracer
from jaxact.testing._search import inputs, simplest

_SETTINGS = 16  # The ends of the ranges and 0 come first, and the rest are drawn.
_FACTORS = 0.5, 0.75, 1.25, 2.0  # of a default
# For a parameter whose default gives no scale: numbers from 1 outward.
_GUESSES = [sign * 2.0**k for sign in (1, -1) for k in sorted(range(-20, 21), key=abs)]
_MODERATE = 100  # Past this input, only a finite result is required.
_SINGLE = np.dtype(np.float32)


class Parameters:
    """The settings to try a function at.

    Attributes:
        nominal: The function, with a value for each parameter that has no default.
    """

    def __init__(self, fn: Callable[..., Any], ranges: Mapping[str, Domain]) -> None:
        self._fn = fn
        self._definition = definition_of(getattr(fn, "func", fn))
        self._choices = {name: _draw(name, pair) for name, pair in ranges.items()}
        if not (self._choices or self._definition):
            self.nominal = fn
            return
        signature = inspect.signature(fn)
        try:
            signature.bind_partial(None, **self._choices)
        except TypeError as error:
            raise TypeError(
                f"`params` does not fit {title(fn)}{signature}: {error}."
            ) from None
        defaults = {name: p.default for name, p in signature.parameters.items()}
        for name in self._definition.parameters if self._definition else ():
            if name not in ranges and name not in getattr(fn, "args", ()):
                self._choices |= _around(self._definition, name, defaults.get(name))
        missing = {
            name: float(np.median(values))
            for name, values in self._choices.items()
            if defaults.get(name) is inspect.Parameter.empty
        }
        self.nominal = functools.partial(fn, **missing) if missing else fn

    def _settings(self) -> Floats:
        """A row for each parameter, without the columns that break a rule between two."""
        rng = np.random.default_rng(0)
        rows = [np.resize(values, _SETTINGS) for values in self._choices.values()]
        table = (
            np.hstack([rows, rng.permuted(rows, axis=1)]).astype(_SINGLE).astype(float)
        )
        named = dict(zip(self._choices, table, strict=True))
        for name in named if self._definition else ():
            if (low := self._definition.arguments[name].domain.not_below) in named:
                table = np.where(named[low] <= named[name], table, np.nan)
        return np.unique(table[:, ~np.isnan(table).any(axis=0)], axis=1)

    def fault(self, domain: Domain, has_surrogate: bool) -> str | None:
        """What is wrong with the value or a slope at some setting, if anything."""
        if not self._choices:
            return None
        x, table = inputs(_SINGLE, domain, 2**8), self._settings()
        x = np.union1d(x[:: 1 + x.size // 128], x[np.isin(x, (0, 1, -1))])
        at = np.vstack([np.tile(x, table.shape[1]), np.repeat(table, x.size, axis=1)])
        try:
            single, double = (self._run(at, dtype) for dtype in (_SINGLE, np.float64))
        except TypeError as error:  # Such as for a Python branch on a parameter.
            reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            return f"cannot be differentiated in {', '.join(self._choices)}: {reason}"
        want, slack = self._truth(at, double)

        overflows = abs(want) > np.finfo(_SINGLE).max / 2
        non_finite = ~np.isfinite(single) & ~(overflows | overflows[0])
        wrong = (abs(double - want) > slack) & (abs(at[0]) <= _MODERATE)
        wrong[1:] &= not has_surrogate
        for problem, bad, got in (
            ("non-finite", non_finite, single),
            ("wrong", wrong, double),
        ):
            for row in np.flatnonzero(bad.any(axis=1)).tolist():
                i = simplest(at[0], bad[row])
                names = "x", *self._choices
                what = f"slope in {names[row - 1]}" if row else "value"
                where = ", ".join(
                    f"{n} = {v:.7g}" for n, v in zip(names, at[:, i], strict=True)
                )
                true = (
                    "a finite number"
                    if np.isnan(want[row, i])
                    else f"{want[row, i]:.7g}"
                )
                cause = self._cause(
                    at[:, i].tolist(), row, np.dtype("f4" if got is single else "f8")
                )
                return f"has a {problem} {what}: at {where}, expected {true}, got {got[row, i]:.7g}.\n{cause}"
        return None

    def _call(self, x: Any, *values: Any) -> Any:
        return self._fn(x, **dict(zip(self._choices, values, strict=True)))

    def _run(self, at: Floats, dtype: Any) -> Floats:
        """Rows of the value, and of the slope in x and in each parameter."""

        def results(*args: jax.Array) -> list[jax.Array]:
            y, pull_back = jax.vjp(self._call, *args)
            return [y, *(slope / -2 for slope in pull_back(jnp.full_like(y, -2)))]

        with settings(needs_x64(dtype)):
            return np.array(jax.jit(jax.vmap(results))(*at.astype(dtype)), np.float64)

    def _truth(self, at: Floats, got: Floats) -> tuple[Floats, Floats]:
        """The true rows, and how far a run in float64 may be from them."""
        found = formula(self._fn, *self._choices)
        want, spread = got.copy(), np.zeros(got.shape)
        variables = dict(zip([X, *map(parameter, self._choices)], at, strict=True))
        for row, variable in enumerate(variables, 1):
            if found.root is not None:
                exact = points.evaluate(found.root, variables, floor(_SINGLE), variable)
                want[0], slopes = exact.value, exact.slopes
            else:  # The secants on each side hold the slope between them.
                step = 2**-17 * np.eye(len(at))[row - 1, :, None]
                slopes = np.array(
                    [
                        (self._run(at + h, "f8")[0] - got[0]) / h.sum()
                        for h in (-step, step)
                    ]
                )
                spread[row] = abs(slopes[1] - slopes[0])
            want[row] = nearest_slopes(slopes, got[row])
        moderate = np.nan_to_num(abs(want[:, abs(at[0]) <= _MODERATE]), posinf=0)
        typical = np.median(np.c_[moderate, np.ones(len(want))], axis=1, keepdims=True)
        # It may compute in float32 inside, and cancel terms of the size of x.
        return want, spread + 1e-5 * (abs(want) + typical) + 1e-9 * (1 + abs(at[0]))

    def _cause(self, point: list[float], row: int, dtype: np.dtype) -> str:
        moving = max(row - 1, 0)

        def along(v: jax.Array) -> Any:
            return self._call(
                *(
                    v if i == moving else jnp.asarray(p, v.dtype)
                    for i, p in enumerate(point)
                )
            )

        fn = jnp.vectorize(along)
        return (
            Tracer(fn, Reference(fn), dtype).fault("", min(row, 1), point[moving]).cause
        )


def _draw(name: str, pair: Domain) -> list[float]:
    low, high = ends(f"params[{name!r}]", pair)
    if not math.isfinite(high - low):
        raise ValueError(f"`params[{name!r}]` must be two finite numbers, got {pair}.")
    drawn = np.random.default_rng(0).uniform(low, high, _SETTINGS).tolist()
    return [low, high, *[0.0] * (low < 0 < high), *drawn][:_SETTINGS]


def _around(definition: Definition, name: str, default: Any) -> dict[str, list[float]]:
    """Some values in a parameter's domain, if any are found, near its default."""
    has_scale = isinstance(default, int | float) and 0 < abs(default) < math.inf
    near = [default * factor for factor in _FACTORS] if has_scale else _GUESSES
    holds = definition.arguments[name].domain.holds
    values = [value for value in near if holds(value)][: len(_FACTORS)]
    return {name: values} if values else {}
