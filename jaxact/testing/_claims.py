"""Check everything that an activation declares about itself."""

import math
from typing import Any

import jax
import numpy as np

from jaxact._core.claims import Claims
from jaxact._core.definition import Record, definition_of
from jaxact._core.naming import title
from jaxact._exact.nodes import X
from jaxact._lookup import find, plain_form
from jaxact._probe import shape
from jaxact._probe.budget import SECONDS, Budget
from jaxact._probe.curve import curve
from jaxact._probe.formula import formula
from jaxact._probe.judge import Truth, closely, judged
from jaxact._probe.landmarks import landmarks
from jaxact._probe.reference import floor
from jaxact._probe.rounding import scale
from jaxact._probe.run import batched, derivative, needs_x64, orders, settings
from jaxact._probe.seams import seams
from jaxact._probe.secants import wrong_slopes
from jaxact._probe.target import Target
from jaxact._verify.describe import describe
from jaxact._verify.description import Description
from jaxact.testing._assertions import assert_accurate, assert_monotonic, assert_range
from jaxact.testing._check import check_activation
from jaxact.testing._search import inputs, require, simplest

_DIGITS = 1e-5  # How closely a claimed number must match a measured one.
_SAME_FORMULA = 1e-9  # The share by which a textbook formula may differ in float64.
_SWEPT, _MODERATE = 2**10, 4  # inputs, and those at which no formula overflows
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def check_claims(fn: Target) -> None:
    """Run `check_activation`, and hold each of a function's `Claims` to measurement.

    Args:
        fn: An elementwise function that `jaxact.activation` made, or a registered name.

    >>> from jaxact import testing
    >>> @jaxact.activation(claims=jaxact.Claims(zero_centered=True))
    ... def bump(x):
    ...     return jnp.exp(-jnp.abs(x))
    >>> testing.check_claims(bump)
    Traceback (most recent call last):
    AssertionError: bump claims zero_centered=True, but it is False: the mean under N(0, 1) is 0.523157, with deviation 0.25
    """  # noqa: E501
    __tracebackhide__ = True
    definition = find(fn)[0] if isinstance(fn, str) else definition_of(fn)
    if definition is None or definition.kind != "elementwise":
        raise TypeError(
            f"{title(fn)} is not an elementwise function that jaxact.activation made. "
            "Decorate it, or use check_activation and the assertions."
        )
    for record in definition.records or [Record(definition, Claims())]:
        if missing := [n for n in definition.required if n not in record.keywords]:
            raise ValueError(
                f"{record.name} has no default for `{missing[0]}`. Give the value to "
                f"check at: claims=jaxact.Claims(params={{{missing[0]!r}: ...}})."
            )
        check_activation(record, domain=_inside(record))
        with settings(needs_x64(_SINGLE)):
            _check_formula(record)
        _check_exact_points(record)
        _check_description(record)
        _check_in_float32(record)


def _inside(record: Record) -> tuple[float, float]:
    """Its domain without the ends, where it may be infinite."""
    low, high = record.claims.domain
    return math.nextafter(low, high), math.nextafter(high, low)


def _close(claimed: object, found: object) -> bool:
    a, b = np.asarray(claimed, float), np.asarray(found, float)
    return a.shape == b.shape and np.allclose(a, b, _DIGITS, 1e-30)


def _check_formula(record: Record) -> None:
    """Hold its run in float64 to the exact values of its textbook formula."""
    __tracebackhide__ = True
    if record.claims.textbook is None:
        return
    textbook, own = plain_form(record), curve(record, 1)
    root, x = formula(textbook).root, inputs(_SINGLE, _inside(record), _SWEPT)
    # However narrow a piece of either formula is, it gets an input.
    roots = filter(None, (root, formula(record).root))
    edges = np.unique([x for each in roots for x in seams(each).places])
    between = edges[:-1] / 2 + edges[1:] / 2
    x = np.union1d(x, between[(x[0] < between) & (between < x[-1])])

    got, slope = own(x)
    if root is None:
        want = curve(textbook)(x)[0]
    else:
        want = Budget(SECONDS).evaluate(root, {X: x}, floor(_DOUBLE)).value
    truth = Truth(want, np.nan_to_num(slope, posinf=0, neginf=0))
    tolerance = closely(own.epsilon, x, truth, scale(own)[0], _SAME_FORMULA)
    found = judged(_DOUBLE, x, got, truth, tolerance)
    # Far out, a textbook formula with no exact rule may overflow to NaN.
    is_undefined = np.isnan(want) & np.isfinite(got) & (abs(x) <= _MODERATE)
    if (wrong := (found.is_far & np.isfinite(got)) | is_undefined).any():
        i = simplest(x, wrong)
        fault = f"at x = {x[i]:.10g}, expected {want[i]:.10g}, got {got[i]:.10g}"
        require(record.label, f"is not its textbook formula: {fault}")


def _check_exact_points(record: Record) -> None:
    """What it returns at the ends of its domain and at each seam."""
    __tracebackhide__ = True
    claims, ends = record.claims, record.claims.domain
    values = dict(zip(ends, claims.limits or (), strict=False))
    slopes = dict(zip(ends, claims.slopes or (), strict=False)) | claims.seams
    run = batched(jax.jit(orders(record, 0, 1)), np.float32)
    for order, (what, claimed) in enumerate([("value", values), ("slope", slopes)]):
        for x, want in claimed.items():
            if not _close(want, got := run(np.array([x]))[order, 0]):
                fault = f"claims a {what} of {want:g} at x = {x:g}, but gives {got:g}"
                require(record.label, fault)


def _check_description(record: Record) -> None:
    __tracebackhide__ = True
    claims = record.claims
    verdicts = {
        "symmetry": claims.symmetry,
        "zero_centered": claims.zero_centered,
        "self_normalizing": claims.self_normalizing,
    }
    numbers = {
        "limits": claims.limits,
        "slopes": claims.slopes,
        "jumps": tuple(sorted(claims.jumps)) or None,
        "kinks": tuple(sorted(claims.kinks)) or None,
    }
    stated = {name: v for name, v in (verdicts | numbers).items() if v is not None}
    if not stated and not claims.joins:
        return
    found = describe(record)
    for name, claimed in stated.items():
        measured = _measured(found, name, claims)
        if not (_close(claimed, measured) if name in numbers else claimed == measured):
            why = f": {found.witnesses[name]}" if name in found.witnesses else ""
            require(record.label, f"claims {name}={claimed}, but it is {measured}{why}")
    for kind, places in ("jump", found.jumps), ("kink", found.kinks):
        for x in claims.joins:
            if any(_close(x, place) for place in places):
                require(record.label, f"claims a join at x = {x:g}, but has a {kind}")


def _measured(found: Description, name: str, claims: Claims) -> Any:
    """A field of the description, as far as it bears on the claimed domain."""
    measured, (low, high) = getattr(found, name), claims.domain
    if name in ("jumps", "kinks"):
        return tuple(x for x in measured if low < x < high)
    if name not in ("limits", "slopes"):
        return measured
    # At a finite end it is a result, and not a limit. A slope that oscillates has no
    # limit to contradict its claim.
    is_open = np.isfinite(claims.domain) | (np.isnan(measured) & (name == "slopes"))
    return tuple(np.where(is_open, getattr(claims, name), measured).tolist())


def _check_in_float32(record: Record) -> None:
    __tracebackhide__ = True
    claims, domain = record.claims, _inside(record)
    if claims.range:
        assert_range(record, *claims.range, domain=domain)
    if claims.monotonic:
        ulp = claims.bounds and 2 * claims.bounds[0]
        assert_monotonic(record, ulp=ulp, domain=domain)
    elif claims.monotonic is False and not _falls(record):
        require(record.label, "claims monotonic=False, but it never falls")
    if claims.bounds:
        _check_second_derivative(record)
    for order, bound in enumerate(claims.bounds or ()):
        units = order > 0 or claims.value_in_units
        assert_accurate(record, record, bound, order=order, units=units, domain=domain)


def _falls(record: Record) -> bool:
    with settings():
        f = curve(record, 1)
        return bool(shape.fall(f, landmarks(f, formula(record).root).survey))


def _check_second_derivative(record: Record) -> None:
    """`bounds` compares it with itself in float64, which would repeat a mistake."""
    __tracebackhide__ = True
    x, slope = inputs(_SINGLE, _inside(record), _SWEPT), curve(derivative(record), 1)
    x = x[~np.isin(x, [*record.claims.seams])]
    with settings():
        wrong, want = wrong_slopes(slope, slope, x)
    if wrong.any():
        i = simplest(x, wrong)
        fault = f"at x = {x[i]:.6g}, expected {want[i]:.7g}, got {slope(x)[1, i]:.7g}"
        require(record.label, f"has a wrong second derivative: {fault}")
