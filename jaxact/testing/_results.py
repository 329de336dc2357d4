"""Put a function's results before the judge, and word the simplest fault."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxact._probe import cotangents
from jaxact._probe.budget import SECONDS, Budget
from jaxact._probe.curve import Curve, curve
from jaxact._probe.judge import Truth, closely, judged, roughly
from jaxact._probe.reference import Reference
from jaxact._probe.rounding import scale
from jaxact._probe.run import Floats, Mask, batched, orders, results, settings
from jaxact._probe.secants import wrong_slopes
from jaxact._probe.target import Activation, Target
from jaxact._verify.blame import Blame
from jaxact.testing._search import expected, show, simplest

Program = Callable[[Array], tuple[Array, ...]]  # It gives the rows of `results`.
# From inputs, the rows of results there and their truth, to which are bad.
Test = Callable[[Floats, Floats, Truth], Mask]
_NAMES, _ORDERS = ("value", "slope", "value under grad"), [0, 1, 0]  # of those rows
_NEARBY = np.sort(np.r_[-1, 1, np.sin(np.arange(62.0))])  # Uneven, against aliasing.
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
BLOCK = 32, 16  # The last axes of an array on which entries must stay apart too.
_CONFIRMED = 2**12  # The most suspects that are evaluated exactly, to clear them.


class Results:
    """Each method gives the fault at some ascending inputs, or None."""

    def __init__(
        self, fn: Activation, surrogate: bool | Target, dtypes: Sequence[np.dtype]
    ) -> None:
        self._fn, self._own = fn, curve(fn, 1)  # Its run in float64.
        self._smooth = self._own if isinstance(surrogate, bool) else curve(surrogate, 1)
        self._sizes = scale(self._own)[_ORDERS, None]
        self._in_float64 = batched(jax.jit(results(fn)), _DOUBLE)
        self._uneven = () if surrogate is True else cotangents.revealing(fn, _DOUBLE)
        budget = Budget(SECONDS)
        by_formula: dict[object, Reference] = {}
        self._truths: dict[np.dtype, Reference] = {}
        for dtype in _DOUBLE, *dtypes:  # Those with one formula share their work.
            found = Reference(fn, None, surrogate, dtype, budget)
            self._truths[dtype] = by_formula.setdefault(found.root or dtype, found)

    def mixing(self, dtype: np.dtype, x: Floats) -> str | None:
        """A value that changes with the other entries, or with the array's shape."""
        value, order = orders(self._fn, 0), np.random.default_rng(0).permutation(x.size)

        def in_blocks(x: Array) -> list[Array]:
            return [value(x.reshape(-1, *BLOCK))[0].ravel()]

        (in_order,) = batched(jax.jit(value), dtype)(x)
        shuffled = batched(jax.jit(in_blocks), dtype)(x[order])[0, order.argsort()]
        with settings():
            tolerance = roughly(dtype, self._own.epsilon, in_order, self._sizes[0])
        differs = judged(dtype, x, shuffled, Truth(in_order), tolerance).is_far
        if not differs.any():
            return None
        i = simplest(x, differs)
        return (
            f"is not elementwise: at x = {show(x[i], dtype)} it gives "
            f"{show(in_order[i], dtype)} in one array and {show(shuffled[i], dtype)} "
            "in another. Pass a function whose every output depends on its own input."
        )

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
        among = finite_too | ~np.isfinite(got).all(axis=0)
        x, got = x[among], got[:, among]
        if not x.size:
            return None
        epsilon = max(float(jnp.finfo(dtype).eps), self._own.epsilon)

        def is_far(x: Floats, got: Floats, truth: Truth, leeway: Floats | int) -> Mask:
            tolerance = roughly(dtype, epsilon, truth.result, self._sizes) + leeway
            found = judged(dtype, x, got, truth, tolerance)
            return np.asarray(found.is_nonfinite | (found.is_far & finite_too))

        def is_bad(x: Floats, got: Floats, truth: Truth) -> Mask:
            bad = is_far(x, got, truth, 0)
            if (some := (bad & ~np.isnan(got)).any(axis=0)).any():
                leeway = _leeway(self._own, x[some], epsilon)[_ORDERS]
                there = Truth(truth.result[:, some])
                bad[:, some] = is_far(x[some], got[:, some], there, leeway)
            return bad

        bad, want = self._suspects(dtype, x, got, is_bad)
        for problem, among in ("non-finite", bad & ~np.isfinite(got)), ("wrong", bad):
            for row in np.flatnonzero(among.any(axis=1)).tolist():
                i = simplest(x, among[row])
                return (
                    f"has a {problem} {_NAMES[row]} in {dtype.name} {mode}: "
                    f"at x = {show(x[i], dtype)}, expected {expected(want[row, i])}, "
                    f"got {show(got[row, i], dtype)}.\n"
                    f"{self._cause(dtype, _ORDERS[row], x[i])}"
                )
        return None

    def _suspects(
        self, dtype: np.dtype, x: Floats, got: Floats, is_bad: Test
    ) -> tuple[Mask, Floats]:
        """Which results are bad, and what they should be."""
        reference = self._truths[dtype]

        def truth(found: list[Truth], x: Floats) -> Truth:
            result, rate = np.array([t[:2] for t in found]).swapaxes(0, 1)
            if reference.budget.has_run_out:  # Then float64 is the best that there is.
                result = np.where(np.isnan(result), self._own(x), result)
            return Truth(result[_ORDERS], rate[_ORDERS])

        with settings():
            reference.prepare(x.astype(_SINGLE))
            want = truth(reference.quickly(x.astype(_SINGLE), got[1]), x)
            bad = is_bad(x, got, want)
            some = bad.any(axis=0)
            if 0 < some.sum() <= _CONFIRMED and not reference.budget.has_run_out:
                exact = truth(reference.exactly(x[some], got[1, some]), x[some])
                want.result[:, some] = exact.result
                bad[:, some] = is_bad(x[some], got[:, some], exact)
        return bad, want.result

    def wrong_rule(self, x: Floats) -> str | None:
        """In float64, where the least mistake in a custom rule shows."""
        got = self._in_float64(x)

        def is_bad(x: Floats, got: Floats, truth: Truth) -> Mask:
            tolerance = closely(self._own.epsilon, x, truth, self._sizes)
            is_far = judged(_DOUBLE, x, got, truth, tolerance).is_far
            return np.asarray(is_far & np.isfinite(got).all(axis=0))

        def worded(fault: str, row: int, bad: Mask, want: Floats) -> str:
            i = simplest(x, bad)
            return (
                f"has {fault}: at x = {show(x[i], _SINGLE)}, expected {want[i]:.7g}, "
                f"got {got[row, i]:.7g}.\n{self._cause(_DOUBLE, _ORDERS[row], x[i])}"
            )

        own = Truth(got[_ORDERS], np.nan_to_num(got[1], posinf=0, neginf=0))
        if (bad := is_bad(x, got, own)[2]).any():
            return worded("another value under grad than when called", 2, bad, got[0])
        if self._truths[_DOUBLE].is_surrogate:
            return None

        if self._truths[_DOUBLE].is_exact:
            bad, want = self._suspects(
                _DOUBLE,
                x,
                got,
                lambda *args: is_bad(*args) & np.c_[_ORDERS].astype(bool),
            )
            bad, want = bad[1], want[1]
        else:
            bad, want = wrong_slopes(self._own, self._smooth, x)
        if bad.any():
            is_own = self._smooth is self._own
            which = (
                "its derivative" if is_own else f"the derivative of {self._smooth.name}"
            )
            return worded(f"a slope that is not {which}", 1, bad, want)

        if self._uneven:
            got = batched(jax.jit(results(self._fn, self._uneven)), _DOUBLE)(x)
            bad = judged(_DOUBLE, x, got, own, closely(0, x, own, self._sizes)).is_far[
                1
            ]
            if bad.any():
                fault = "a backward pass that is not linear in its cotangent"
                return worded(fault, 1, bad, own.result[1])
        return None

    def _cause(self, dtype: np.dtype, order: int, x: float) -> str:
        reference = self._truths[dtype]
        uneven = self._uneven if dtype == _DOUBLE else ()
        cause = (
            Blame(self._fn, reference, dtype, uneven).fault("", order, float(x)).cause
        )
        return (
            cause if reference.root else f"{cause}\nThe reference is {reference.name}."
        )


def _leeway(f: Curve, x: Floats, eps: float) -> Floats:
    """How far the value and the slope may be off because a number near x was rounded.

    Arithmetic in float32 acts like a nudge to x. And the place of a kink or a jump is
    rounded to the dtype, whose precision is `eps`.
    """

    def around(share: float, size: Floats) -> tuple[Floats, Floats]:
        y = f(x[:, None] + 4 * share * size[:, None] * _NEARBY)
        spread = np.fmax.reduce(y, axis=2) - np.fmin.reduce(y, axis=2)
        steps = abs(np.diff(y))
        return spread, np.fmax.reduce(steps, axis=2) / np.nansum(steps, axis=2)

    nudge = max(float(np.finfo(_SINGLE).eps), f.epsilon)
    nudged, _ = around(nudge, np.maximum(abs(x), 1))
    spread, largest_step = around(eps, abs(x))
    return np.asarray(np.fmax(1.5 * nudged, np.where(largest_step > 0.5, spread, 0)))
