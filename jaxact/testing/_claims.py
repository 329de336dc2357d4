"""Check everything that an activation declares about itself."""

import math

import jax
import numpy as np

from jaxact._core.claims import Claims
from jaxact._core.definition import Record, definition_of
from jaxact._core.naming import title
from jaxact._lookup import find, plain_form
from jaxact._probe.curve import curve
from jaxact._probe.run import EVERYWHERE, batched, orders
from jaxact._probe.target import Target
from jaxact._verify.describe import describe
from jaxact.testing._assertions import assert_accurate, assert_monotonic, assert_range
from jaxact.testing._check import check_activation
from jaxact.testing._search import require

_DIGITS = 1e-5  # How closely a claimed number must match a measured one.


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
    """On inputs where a plain formula still has its digits in float64."""
    __tracebackhide__ = True
    if record.claims.textbook is None:
        return
    x = 4 * np.sin(np.arange(1.0, 1000))
    x = x[(record.claims.domain[0] < x) & (x < record.claims.domain[1])]
    got, want = curve(record)(x)[0], curve(plain_form(record))(x)[0]
    if (wrong := ~np.isclose(got, want, 1e-9, 1e-12)).any():
        i = wrong.argmax()
        fault = f"at x = {x[i]:.6g}, expected {want[i]:.10g}, got {got[i]:.10g}"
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
    claims, everywhere = record.claims, record.claims.domain == EVERYWHERE
    verdicts = {
        "symmetry": claims.symmetry,
        "zero_centered": claims.zero_centered,
        "self_normalizing": claims.self_normalizing,
    }
    numbers = {
        "limits": claims.limits if everywhere else None,
        "slopes": claims.slopes if everywhere else None,
        "jumps": tuple(sorted(claims.jumps)) or None,
        "kinks": tuple(sorted(claims.kinks)) or None,
    }
    stated = {name: v for name, v in (verdicts | numbers).items() if v is not None}
    if not stated and claims.monotonic is not False:
        return
    found = describe(record)
    for name, claimed in stated.items():
        measured = getattr(found, name)
        if (
            name == "slopes"
        ):  # One that oscillates has no limit to contradict its claim.
            measured = tuple(np.where(np.isnan(measured), claimed, measured).tolist())
        if not (_close(claimed, measured) if name in numbers else claimed == measured):
            why = f": {found.witnesses[name]}" if name in found.witnesses else ""
            require(record.label, f"claims {name}={claimed}, but it is {measured}{why}")
    never_falls = found.monotonic and found.limits[0] <= found.limits[1]
    if claims.monotonic is False and never_falls:
        require(record.label, "claims monotonic=False, but it never falls")


def _check_in_float32(record: Record) -> None:
    __tracebackhide__ = True
    claims, domain = record.claims, _inside(record)
    if claims.range:
        assert_range(record, *claims.range, domain=domain)
    if claims.monotonic:
        assert_monotonic(
            record, ulp=claims.bounds and 2 * claims.bounds[0], domain=domain
        )
    for order, bound in enumerate(claims.bounds or ()):
        units = order > 0 or claims.value_in_units
        assert_accurate(record, record, bound, order=order, units=units, domain=domain)
