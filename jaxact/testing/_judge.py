"""Hold a function's results against its reference, and word the simplest fault.

A narrow result is held to the truth only loosely: accuracy is `audit`'s subject.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxact._probe import cotangents
from jaxact._probe.curve import Curve, curve
from jaxact._probe.reference import Reference
from jaxact._probe.rounding import noise, scale
from jaxact._probe.run import Floats, Mask, batched, orders, settings
from jaxact._probe.secants import wrong_slopes
from jaxact._probe.target import Activation, Target
from jaxact._probe.ulp import negligible
from jaxact._verify.blame import Blame
from jaxact.testing._search import expected, show, simplest

Program = Callable[[Array], tuple[Array, ...]]
# From inputs, the value and slope there and the reference's rows, to which are bad.
Test = Callable[[Floats, Floats, Floats], Mask]
_NAMES = "value", "slope"
_NEARBY = np.sort(np.r_[-1, 1, np.sin(np.arange(62.0))])  # Uneven, against aliasing.
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_CONFIRMED = 2**12  # The most suspects that are evaluated exactly, to clear them.


class Judge:
    """Each method gives the fault at some ascending inputs, or None."""

    def __init__(self, fn: Activation, surrogate: bool | Target) -> None:
        self._fn, self._own = fn, curve(fn, 1)  # Its run in float64.
        self._smooth = self._own if isinstance(surrogate, bool) else curve(surrogate, 1)
        self._truth = Reference(fn, None, surrogate)
        self._uneven = () if surrogate is True else cotangents.revealing(fn)

    def wrong(
        self,
        program: Program,
        dtype: np.dtype,
        mode: str,
        x: Floats,
        finite_too: bool = True,
    ) -> str | None:
        """A result that is not finite, or unless `finite_too` is off, far from true."""
        got = batched(program, dtype)(x)
        among = (x == 0) | (abs(x) >= negligible(dtype))  # Any other may count as 0.
        among &= finite_too | ~np.isfinite(got).all(axis=0)
        x, got = x[among], got[:, among]
        if not x.size:
            return None
        bad, want = self._suspects(x, got, functools.partial(self._is_far, dtype))
        problems = {"non-finite": bad & ~np.isfinite(got), "wrong": bad & finite_too}
        for problem, among in problems.items():
            for order in np.flatnonzero(among.any(axis=1)).tolist():
                i = simplest(x, among[order])
                return (
                    f"has a {problem} {_NAMES[order]} in {dtype.name} {mode}: "
                    f"at x = {show(x[i], dtype)}, expected {expected(want[order, i])}, "
                    f"got {show(got[order, i], dtype)}.\n"
                    f"{self._cause(dtype, order, x[i])}"
                )
        return None

    def _suspects(self, x: Floats, got: Floats, is_bad: Test) -> tuple[Mask, Floats]:
        """Where the value or the slope is bad, and the reference's rows."""
        with settings():
            want = np.array(self._truth.quickly(x.astype(_SINGLE), got[1]))
            bad = is_bad(x, got, want)
            if 0 < (some := bad.any(axis=0)).sum() <= _CONFIRMED:
                want[:, some] = self._truth.exactly(x[some], got[1, some])[:3]
                bad[:, some] = is_bad(x[some], got[:, some], want[:, some])
        return bad, want

    def _is_far(self, dtype: np.dtype, x: Floats, got: Floats, true: Floats) -> Mask:
        info, want = jnp.finfo(dtype), true[:2]
        eps = max(float(info.eps), self._own.epsilon)
        size = np.fmax(abs(want), scale(self._own)[:, None])
        tolerance = max(16 * eps, 1e-4) * size + float(info.tiny)
        overflows = abs(want) + tolerance > float(info.max)
        overflows |= np.isnan(want) & np.isinf(got)  # at a pole
        overflows[1] |= overflows[0] & np.isnan(want[1])
        bad = ~(abs(got - want) <= tolerance) & ~overflows
        bad &= np.isfinite(want) | ~np.isfinite(got)
        if (some := (bad & ~np.isnan(got)).any(axis=0)).any():
            margin = tolerance[:, some] + _leeway(self._own, x[some], eps)
            with_overflow = np.array([want[:, some] - margin, want[:, some] + margin])
            least, most = with_overflow.astype(dtype).astype(np.float64)
            bad[:, some] &= ~((least <= got[:, some]) & (got[:, some] <= most))
        return bad

    def wrong_slope(self, x: Floats) -> str | None:
        """Hold the slope in float64 to the derivative, with each kind of cotangent."""
        own, got = self._own, self._own(x)

        def is_bad(x: Floats, got: Floats, want: Floats) -> Mask:
            tolerance = 1e-6 * abs(want[1]) + 1e-9 * scale(own)[1]
            tolerance += noise(own, x, abs(want[1]) + abs(x * want[2]), 1)
            is_off = np.isfinite(got).all(axis=0) & (abs(got[1] - want[1]) > tolerance)
            return np.array([np.zeros_like(is_off), is_off])

        if self._truth.is_exact:
            (_, bad), (_, want, _) = self._suspects(x, got, is_bad)
        else:
            bad, want = wrong_slopes(own, self._smooth, x)
        fault = "a slope that is not its derivative"
        if self._smooth is not own:
            fault = f"a slope that is not the derivative of {self._smooth.name}"
        if self._uneven and not bad.any():
            fault = "a backward pass that is not linear in its cotangent"
            program = jax.jit(orders(self._fn, 0, 1, cotangents=self._uneven))
            want, got = got[1], batched(program, _DOUBLE)(x)
            bad = ~np.isclose(got[1], want, 1e-6, 1e-9 * scale(own)[1], equal_nan=True)
        if not bad.any():
            return None
        i = simplest(x, bad)
        return (
            f"has {fault}: at x = {show(x[i], _SINGLE)}, expected {want[i]:.7g}, "
            f"got {got[1, i]:.7g}.\n{self._cause(_DOUBLE, 1, x[i])}"
        )

    def _cause(self, dtype: np.dtype, order: int, x: float) -> str:
        blame = Blame(self._fn, self._truth, dtype, not self._uneven)
        basis = (
            ""
            if self._truth.formula.root
            else f"\nThe reference is {self._truth.name}."
        )
        return f"{blame.fault('', order, float(x)).cause}{basis}"


def _leeway(f: Curve, x: Floats, eps: float) -> Floats:
    """How far the value and the slope may be off because a number near x was rounded.

    Arithmetic in float32 acts like a nudge to x. And the place of a kink or a jump is
    rounded to the dtype, whose precision is `eps`.
    """

    def around(share: float, size: Floats) -> tuple[Floats, Floats]:
        y = f(x[:, None] + 4 * share * size[:, None] * _NEARBY)
        spread = np.fmax.reduce(y, axis=2) - np.fmin.reduce(y, axis=2)
        return spread, np.fmax.reduce(abs(np.diff(y)), axis=2) / np.nansum(
            abs(np.diff(y)), axis=2
        )

    nudged, _ = around(
        max(float(np.finfo(_SINGLE).eps), f.epsilon), np.maximum(abs(x), 1)
    )
    spread, largest_step = around(eps, abs(x))
    return np.asarray(np.fmax(1.5 * nudged, np.where(largest_step > 0.5, spread, 0)))
