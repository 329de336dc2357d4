"""What every activation should do, whatever its formula.

The function's own run in float64 stands in for the truth, and its values alone for the
true slope. A narrow result is held to it only loosely: accuracy is `audit`'s subject.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxact._core.naming import title
from jaxact._probe.curve import Curve, curve
from jaxact._probe.rounding import scale
from jaxact._probe.run import (
    DTYPES,
    DTypes,
    Floats,
    batched,
    float_types,
    needs_x64,
    orders,
    settings,
)
from jaxact._probe.secants import wrong_slopes
from jaxact._probe.target import Activation, Target, lookup
from jaxact.testing._search import (
    EVERYWHERE,
    Domain,
    inputs,
    require,
    search,
    show,
    simplest,
)

_SHAPES = (3,), (), (0,), (2, 1, 4)
_NAMES = "value", "slope"
_NEARBY = np.r_[0, -1, 1, np.sin(np.arange(1.0, 62))]  # Uneven, against aliasing.


def check_activation(
    fn: Target,
    *,
    surrogate: bool | Target = False,
    dtypes: DTypes = DTYPES,
    domain: Domain = EVERYWHERE,
) -> None:
    """Check an elementwise activation for faults, with no claims about it.

    In each dtype it must keep shape and dtype, give a finite value and slope wherever
    the true ones are finite, and agree with itself in float64, eagerly, under `jit` and
    under `vmap`. Away from kinks its slope must be the derivative of its values.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        surrogate: Declares a slope that is not the derivative, on purpose. True skips
            that one check, and a function g requires the slope to be g's derivative.
        dtypes: Any of float32, bfloat16 and float16.
        domain: The least and the greatest input to try.

    >>> from jaxact import testing
    >>> testing.check_activation(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0))
    Traceback (most recent call last):
    AssertionError: <lambda> has a non-finite slope in float32 under jit: at x = 0, expected a finite number, got nan
    """  # noqa: E501
    __tracebackhide__ = True
    name, function, kinds = title(fn), lookup(fn), float_types(dtypes)
    sweeps = [inputs(dtype, domain, 2**15) for dtype in kinds]
    for dtype in kinds:
        require(name, _changed_type(function, dtype))
    try:
        true = curve(fn, 1)
    except ValueError as error:
        raise AssertionError(str(error)) from None
    smooth = true if isinstance(surrogate, bool) else curve(surrogate, 1)

    both = orders(function, 0, 1)
    jitted, mapped = jax.jit(both), jax.jit(jax.vmap(both))
    for dtype, x in zip(kinds, sweeps, strict=True):
        probe = functools.partial(_disagrees, true, jitted, dtype, "under jit")
        search(name, probe, x, dtype, domain)
    if surrogate is not True:
        single = np.dtype(np.float32)
        probe = functools.partial(_wrong_slope, true, smooth)
        search(name, probe, inputs(single, domain, 2**15), single, domain)
    for dtype, x in zip(kinds, sweeps, strict=True):
        with np.errstate(all="ignore"):
            require(name, _disagrees(true, both, dtype, "eagerly", x))
            require(name, _disagrees(true, mapped, dtype, "under vmap", x))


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


def _disagrees(
    true: Curve,
    program: Callable[[Array], tuple[Array, ...]],
    dtype: np.dtype,
    mode: str,
    x: Floats,
) -> str | None:
    """Compare the value and the slope from `program` with those in float64."""
    info = jnp.finfo(dtype)
    eps = max(float(info.eps), true.epsilon)
    got, want = batched(program, dtype)(x), true(x)
    # Formulas cancel terms of their typical size, or near 0 of the size of x.
    typical = scale(true)[:, None] * (1 + np.minimum(abs(x), 8))
    tolerance = max(16 * eps, 1e-4) * (abs(want) + typical) + float(info.tiny)
    overflows = abs(want) + tolerance > float(info.max)
    overflows[1] |= overflows[0] & np.isnan(want[1])
    bad = ~(abs(got - want) <= tolerance) & ~overflows
    bad &= np.isfinite(want) | ~np.isfinite(got)

    # Rounding inside the function acts like a nudge to x, which may cross a kink.
    if (doubtful := (bad & ~np.isnan(got)).any(axis=0)).any():
        center = x[doubtful, None]
        around = true(center + 4 * eps * np.maximum(abs(center), 1) * _NEARBY)
        low, high = np.fmin.reduce(around, axis=2), np.fmax.reduce(around, axis=2)
        margin = (high - low) / 2 + tolerance[:, doubtful]
        with_overflow = np.array([low - margin, high + margin]).astype(dtype)
        least, most = with_overflow.astype(np.float64)
        bad[:, doubtful] &= ~((least <= got[:, doubtful]) & (got[:, doubtful] <= most))

    for problem, among in ("non-finite", bad & ~np.isfinite(got)), ("wrong", bad):
        for order in np.flatnonzero(among.any(axis=1)):
            i = simplest(x, among[order])
            known = np.isfinite(want[order, i])
            return (
                f"has a {problem} {_NAMES[order]} in {dtype.name} {mode}: "
                f"at x = {show(x[i], dtype)}, expected "
                f"{f'{want[order, i]:.7g}' if known else 'a finite number'}, "
                f"got {show(got[order, i], dtype)}"
            )
    return None


def _wrong_slope(true: Curve, smooth: Curve, x: Floats) -> str | None:
    bad, secants = wrong_slopes(true, smooth, x)
    if not bad.any():
        return None
    i = simplest(x, bad)
    fault = (
        "a slope that is not its derivative"
        if smooth is true
        else f"a slope that is not the derivative of {smooth.name}"
    )
    hint = ". If that is deliberate, declare a surrogate" if smooth is true else ""
    return (
        f"has {fault}: at x = {show(x[i], np.dtype(np.float32))}, "
        f"expected {secants[i]:.7g}, got {true(x)[1, i]:.7g}{hint}"
    )
