"""Assert that a function has a property that it claims."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal

import jax
import numpy as np

from jaxact import meanfield
from jaxact._core.naming import title
from jaxact._core.precision import working_dtype
from jaxact._probe import cotangents, limits, shape
from jaxact._probe.curve import curve, resolve
from jaxact._probe.formula import formula
from jaxact._probe.judge import Truth, judged, spacing
from jaxact._probe.run import (
    ALL_DTYPES,
    EVERYWHERE,
    Domain,
    DTypes,
    Floats,
    batched,
    float_types,
    orders,
    settings,
)
from jaxact._probe.target import Target, lookup
from jaxact._verify import verdicts
from jaxact.testing._search import (
    inputs,
    require,
    search,
    show,
    simplest,
)

Values = Callable[[Floats], Floats]


def _each(
    fn: Target, dtypes: DTypes, order: int = 0
) -> Iterator[tuple[np.dtype, Values]]:
    """Each dtype, with a derivative of `fn` compiled for it."""
    function = resolve(fn)
    for dtype in float_types(dtypes, ALL_DTYPES):
        uneven = cotangents.revealing(function, dtype) if order else ()
        run = batched(jax.jit(orders(function, order, cotangents=uneven)), dtype)
        yield dtype, functools.partial(lambda run, x: run(x)[0], run)


def _not_negative(name: str, value: float) -> None:
    if not value >= 0:
        raise ValueError(f"`{name}` must be at least 0, got {value}.")


def assert_range(
    fn: Target,
    low: float,
    high: float,
    *,
    dtypes: DTypes = "float32",
    domain: Domain = EVERYWHERE,
) -> None:
    """Assert that low ≤ fn(x) ≤ high for finite x, the bounds rounded to the dtype.

    A bound that `fn` settles at in a tail is exact. An interior extreme may pass its
    bound by rounding: 8 ULP, or 1 ULP in a 16-bit type.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        low: The lower bound, or -inf.
        high: The upper bound, or inf.
        dtypes: Any of float64, float32, bfloat16 and float16.
        domain: The least and the greatest input to try.

    >>> from jaxact import testing
    >>> testing.assert_range(jax.nn.silu, 0, 9)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: jax.nn.silu leaves its range in float32: at x = ...
    """
    __tracebackhide__ = True
    if not low <= high:
        raise ValueError(f"`low` must not be above `high`, got {low} and {high}.")
    for dtype, f in _each(fn, dtypes):
        x = inputs(dtype, domain)
        with np.errstate(all="ignore"):
            y = f(x)
            tops = [shape.peaks(f, x, y, sign)[0] for sign in (-1, 1)]
            x = np.union1d(x, np.concatenate(tops).astype(dtype).astype(np.float64))
            bounds = np.array([low, high]).astype(dtype).astype(np.float64)
            slack = spacing(bounds, dtype) * (8 if dtype.itemsize > 2 else 1)
            settles = (abs(y[[0, -1], None] - bounds) <= slack).any(axis=0)
            bounds += np.where(settles, 0, slack) * [-1, 1]
        probe = functools.partial(
            _outside, f, dtype, bounds, f"{low:.9g} to {high:.9g}"
        )
        search(title(fn), probe, x, dtype, domain)


def _outside(
    f: Values, dtype: np.dtype, bounds: Floats, want: str, x: Floats
) -> str | None:
    y = f(x)
    if (inside := (bounds[0] <= y) & (y <= bounds[1])).all():
        return None
    i = simplest(x, ~inside)
    return (
        f"leaves its range in {dtype.name}: at x = {show(x[i], dtype)}, "
        f"expected {want}, got {show(y[i], dtype)}"
    )


def assert_monotonic(
    fn: Target,
    *,
    decreasing: bool = False,
    ulp: float | None = None,
    dtypes: DTypes = "float32",
    domain: Domain = EVERYWHERE,
) -> None:
    """Assert that `fn` never falls, or if `decreasing` that it never rises.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        decreasing: The direction.
        ulp: The largest step back that counts as rounding, in ULP of the result. The
            default is 10, or 2 in a 16-bit type. It allows for cancellation in float32
            too: it takes float32's ULP of min(|x|, 1) where that is the larger.
        dtypes: Any of float64, float32, bfloat16 and float16.
        domain: The least and the greatest input to try.
    """
    __tracebackhide__ = True
    _not_negative("ulp", ulp or 0)
    for dtype, f in _each(fn, dtypes):
        probe = functools.partial(_reverses, f, dtype, decreasing, ulp)
        search(title(fn), probe, inputs(dtype, domain), dtype, domain)


def _reverses(
    f: Values, dtype: np.dtype, decreasing: bool, ulp: float | None, x: Floats
) -> str | None:
    y = f(x)
    allowed = (10 if dtype.itemsize > 2 else 2) if ulp is None else ulp
    slack = allowed / 2 * spacing(y, dtype)
    if ulp is None:
        slack = np.fmax(slack, 5 * spacing(np.minimum(abs(x), 1), working_dtype(dtype)))
    signed = -y if decreasing else y
    if not (back := shape.drops(signed, slack)[0] | np.isnan(y)).any():
        return None
    j = simplest(x, back)
    before = signed - slack > signed[j] + slack[j]
    want = "a number"
    if (before := before & (x < x[j])).any():
        i = simplest(x, before)
        bound = f"at {'most' if decreasing else 'least'} {show(y[i], dtype)}"
        want = f"{bound}, its value at {show(x[i], dtype)}"
    return (
        f"is not monotonic in {dtype.name}: at x = {show(x[j], dtype)}, "
        f"expected {want}, got {show(y[j], dtype)}"
    )


def assert_accurate(
    fn: Target,
    reference: Target | Callable[[Any], Any],
    ulp: float,
    *,
    order: int = 0,
    units: bool = False,
    dtypes: DTypes = "float32",
    domain: Domain = EVERYWHERE,
) -> None:
    """Assert that `fn` is within `ulp` of `reference`, wherever that gives a number.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        reference: The true function, which receives float64. It may be written with
            NumPy or SciPy, unless `order` or `units` needs its derivative.
        ulp: The largest error allowed.
        order: Compare this derivative.
        units: Measure in units, which allow for the rounding of the input.
        dtypes: Any of float32, bfloat16 and float16.
        domain: The least and the greatest input to try.

    >>> import scipy.special
    >>> from jaxact import testing
    >>> testing.assert_accurate("sigmoid", scipy.special.expit, 5)
    """
    __tracebackhide__ = True
    _not_negative("ulp", ulp)
    _not_negative("order", order)
    truth: Any = lookup(reference)
    if order or units:
        true = batched(
            jax.jit(orders(resolve(truth), order, order + units)), np.float64
        )
    else:
        true = batched(lambda x: [truth(np.asarray(x))], np.float64)
    what = ("value", "slope")[order] if order < 2 else f"derivative of order {order}"
    measure = "units" if units else "ULP"

    def probe(f: Values, dtype: np.dtype, x: Floats) -> str | None:
        y, want = f(x), true(x)
        rate = want[-1] if units else 0.0
        error = judged(dtype, x, y, Truth(want[0], rate)).units
        if not (error > ulp).any():
            return None
        i = simplest(x, error > max(ulp, min(error.max(), 1e300) / 2))
        return (
            f"has an inaccurate {what} in {dtype.name}: at x = {show(x[i], dtype)}, "
            f"expected {want[0, i]:.10g}, got {show(y[i], dtype)}, an error of "
            f"{error[i]:.3g} {measure} where {ulp:g} is allowed"
        )

    for dtype, f in _each(fn, float_types(dtypes), order):
        x = inputs(dtype, domain, 2**18)
        if not np.isfinite(true(x[:: 1 + x.size // 4096])[0]).any():
            raise ValueError("The reference gives no finite number in `domain`.")
        search(title(fn), functools.partial(probe, f, dtype), x, dtype, domain)


def assert_zero_centered(fn: Target, tolerance: float = verdicts.CENTERED) -> None:
    """Assert that the mean under N(0, 1) is within `tolerance` deviations of 0."""
    __tracebackhide__ = True
    _not_negative("tolerance", tolerance)
    if witness := verdicts.off_center(meanfield.moments(fn), tolerance):
        want = f"a mean within {tolerance:g} deviations of 0"
        require(title(fn), f"is not zero-centered: expected {want}, but {witness}")


def assert_non_saturating(
    fn: Target, side: Literal["either", "left", "right", "both"] = "either"
) -> None:
    """Assert that the slope does not tend to 0 on `side`. By default relu passes."""
    __tracebackhide__ = True
    left, right = ("left",), ("right",)
    ruled_out: dict[str, list[tuple[str, ...]]] = {
        "either": [left + right],
        "left": [left],
        "right": [right],
        "both": [left, right],
    }
    if side not in ruled_out:
        raise ValueError(f"`side` must be one of {list(ruled_out)}, got {side!r}.")
    f = curve(fn, 1)
    with settings():
        tails = limits.tails(f, formula(resolve(fn)).root)[1]
    for sides in ruled_out[side]:
        if witness := verdicts.saturation((tails[0].limit, tails[1].limit), sides):
            x = -100.0 if sides == left else 100.0
            require(
                title(fn),
                f"saturates: expected a lasting slope, but {witness}; "
                f"at x = {x:g} it is {f(np.array(x))[1]:.3g}",
            )


def assert_self_normalizing(fn: Target) -> None:
    """Assert that depth draws the mean into ±0.1 and the variance into [0.8, 1.5].

    That is with LeCun-normal weights, as in `meanfield.fixed_point`.
    """
    __tracebackhide__ = True
    if witness := verdicts.drift(meanfield.fixed_point(fn)):
        mean, var = meanfield.moments(fn)
        require(
            title(fn),
            "is not self-normalizing: expected mean 0 and variance 1 to attract, but "
            f"{witness}; one layer takes them to {mean:z.3f} and {var:.3f}",
        )
