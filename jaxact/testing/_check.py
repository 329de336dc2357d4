"""What every activation should do, whatever its formula.

A narrow result is held to the truth only loosely: accuracy is `audit`'s subject.
"""

import functools
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxact._core.naming import title
from jaxact._probe import cotangents
from jaxact._probe.curve import Curve, curve
from jaxact._probe.reference import Reference
from jaxact._probe.rounding import noise, scale
from jaxact._probe.run import (
    DTYPES,
    EVERYWHERE,
    Domain,
    DTypes,
    Floats,
    Mask,
    batched,
    float_types,
    needs_x64,
    orders,
    settings,
)
from jaxact._probe.secants import wrong_slopes
from jaxact._probe.target import Activation, Target, lookup
from jaxact._verify.blame import Tracer
from jaxact.testing._parameters import Parameters
from jaxact.testing._search import inputs, require, search, show, simplest

Program = Callable[[Array], tuple[Array, ...]]
_SHAPES = (3,), (), (0,), (2, 1, 4)
_NAMES = "value", "slope"
_NEARBY = np.sort(np.r_[-1, 1, np.sin(np.arange(62.0))])  # Uneven, against aliasing.
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_CONFIRMED = 2**12  # The most suspects that are evaluated exactly, to clear them.


def check_activation(
    fn: Target,
    *,
    surrogate: bool | Target = False,
    dtypes: DTypes = DTYPES,
    domain: Domain = EVERYWHERE,
    params: Mapping[str, tuple[float, float]] | None = None,
) -> None:
    """Check an elementwise activation for faults, with no claims about it.

    In each dtype it must keep shape and dtype, give a finite value and slope wherever
    the true ones are finite, and roughly agree with its exact formula, eagerly, under
    `jit` and under `vmap`. Its backward pass must multiply the cotangent by the
    derivative. A failure names the operation and the line that cause it.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        surrogate: Declares a slope that is not the derivative, on purpose. True skips
            that one check, and a function g requires the slope to be g's derivative.
        dtypes: Any of float32, bfloat16 and float16.
        domain: The least and the greatest input to try.
        params: The least and the greatest value to try for each keyword of `fn`. The
            slope in each is checked too. A function that `jaxact.activation` made has
            its other parameters tried around their defaults.

    >>> from jaxact import testing
    >>> try:
    ...     testing.check_activation(lambda x: jnp.log(1 + jnp.exp(x)))
    ... except AssertionError as error:
    ...     print(str(error).partition(" at <")[0])
    <lambda> has a non-finite value in float32 under jit: at x = 128, expected 128, got inf.
    Overflow in `exp`
    """  # noqa: E501
    __tracebackhide__ = True
    name, kinds = title(fn), float_types(dtypes)
    parameters = Parameters(lookup(fn), params or {})
    function = parameters.nominal
    sweeps = {dtype: inputs(dtype, domain, 2**15) for dtype in kinds}
    for dtype in kinds:
        require(name, _changed_type(function, dtype))
    try:
        judge = _Judge(function, surrogate)
    except ValueError as error:
        raise AssertionError(str(error)) from None

    both = orders(function, 0, 1)
    jitted, mapped = jax.jit(both), jax.jit(jax.vmap(both))
    with np.errstate(all="ignore"):
        for dtype, x in sweeps.items():
            require(name, judge.non_finite(jitted, dtype, "under jit", x))
    if surrogate is not True:
        search(name, judge.wrong_slope, inputs(_SINGLE, domain, 2**15), _SINGLE, domain)
    for dtype, x in sweeps.items():
        search(
            name, functools.partial(judge, jitted, dtype, "under jit"), x, dtype, domain
        )
    with np.errstate(all="ignore"):
        for dtype, x in sweeps.items():
            require(name, judge(both, dtype, "eagerly", x))
            require(name, judge(mapped, dtype, "under vmap", x))
        require(name, parameters.fault(domain, has_surrogate=surrogate is not False))


def _changed_type(fn: Activation, dtype: np.dtype) -> str | None:
    for shape in _SHAPES:
        want = f"{dtype.name}{list(shape)}"
        try:
            with settings(needs_x64(dtype)):
                y = jax.eval_shape(lambda x: fn(x), jax.ShapeDtypeStruct(shape, dtype))
        except Exception as error:  # Whatever it raises is a finding.
            reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            return f"fails under jit on {want}: expected an array, got {reason}"
        is_array = isinstance(y, jax.ShapeDtypeStruct)
        got = f"{y.dtype.name}{list(y.shape)}" if is_array else type(y).__name__
        if got != want:
            return f"does not keep its shape and dtype: expected {want}, got {got}"
    return None


class _Judge:
    """Each method gives the fault at some ascending inputs, or None."""

    def __init__(self, fn: Activation, surrogate: bool | Target) -> None:
        self._fn, self._own = fn, curve(fn, 1)  # Its run in float64.
        self._smooth = self._own if isinstance(surrogate, bool) else curve(surrogate, 1)
        self._truth = Reference(fn, None, surrogate)
        self._uneven = () if surrogate is True else cotangents.revealing(fn)

    def __call__(
        self, program: Program, dtype: np.dtype, mode: str, x: Floats
    ) -> str | None:
        return self._compare(program, dtype, mode, x, self._is_far)

    def non_finite(
        self, program: Program, dtype: np.dtype, mode: str, x: Floats
    ) -> str | None:
        def is_bad(dtype: np.dtype, x: Floats, got: Floats, want: Floats) -> Mask:
            bad = np.zeros(got.shape, bool)
            if (some := ~np.isfinite(got).all(axis=0)).any():
                bad[:, some] = self._is_far(dtype, x[some], got[:, some], want[:, some])
            return bad & ~np.isfinite(got)

        return self._compare(program, dtype, mode, x, is_bad)

    def _suspects(
        self, x: Floats, got: Floats, is_bad: Callable[[Floats, Floats, Floats], Mask]
    ) -> tuple[Mask, Floats]:
        """Where the value or the slope is bad, and the true value, slope and curvature."""
        with settings():
            want = np.array(self._truth.quickly(x.astype(_SINGLE), got[1]))
            bad = is_bad(x, got, want)
            if 0 < (some := bad.any(axis=0)).sum() <= _CONFIRMED:
                want[:, some] = self._truth.exactly(x[some], got[1, some])[:3]
                bad[:, some] = is_bad(x[some], got[:, some], want[:, some])
        return bad, want

    def _compare(
        self,
        program: Program,
        dtype: np.dtype,
        mode: str,
        x: Floats,
        is_bad: Callable[..., Mask],
    ) -> str | None:
        got = batched(program, dtype)(x)
        bad, want = self._suspects(x, got, functools.partial(is_bad, dtype))
        for problem, among in ("non-finite", bad & ~np.isfinite(got)), ("wrong", bad):
            for order in np.flatnonzero(among.any(axis=1)).tolist():
                i = simplest(x, among[order])
                known = np.isfinite(want[order, i])
                return (
                    f"has a {problem} {_NAMES[order]} in {dtype.name} {mode}: "
                    f"at x = {show(x[i], dtype)}, expected "
                    f"{f'{want[order, i]:.7g}' if known else 'a finite number'}, "
                    f"got {show(got[order, i], dtype)}.{self._cause(dtype, order, x[i])}"
                )
        return None

    def _is_far(self, dtype: np.dtype, x: Floats, got: Floats, true: Floats) -> Mask:
        info, want = jnp.finfo(dtype), true[:2]
        eps = max(float(info.eps), self._own.epsilon)
        size = np.fmax(abs(want), scale(self._own)[:, None])
        tolerance = max(16 * eps, 1e-4) * size + float(info.tiny)
        overflows = abs(want) + tolerance > float(info.max)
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
            f"got {got[1, i]:.7g}.{self._cause(_DOUBLE, 1, x[i])}"
        )

    def _cause(self, dtype: np.dtype, order: int, x: float) -> str:
        tracer = Tracer(self._fn, self._truth, dtype, self._uneven)
        basis = (
            ""
            if self._truth.formula.root
            else f"\nThe reference is {self._truth.name}."
        )
        return f"\n{tracer.fault('', order, float(x)).cause}{basis}"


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
    return np.asarray(np.fmax(nudged, np.where(largest_step > 0.5, spread, 0)))
