"""Guaranteed bounds on an activation, and proofs of its range and its slope."""

import dataclasses
import math
import sys
from typing import Literal

import numpy as np
from jax.typing import DTypeLike

from jaxact._core.naming import title
from jaxact._exact.intervals import Interval
from jaxact._exact.nodes import Node, NoRule, NotElementwise
from jaxact._exact.proof import Proof
from jaxact._exact.search import WORK, Ends, Search
from jaxact._exact.specials import with_finite_infinities
from jaxact._probe.curve import curve
from jaxact._probe.run import EVERYWHERE, Domain, ends, float_types
from jaxact._probe.target import Target
from jaxact._verify import every_input
from jaxact._verify.limit import Limit, claims, interval
from jaxact._verify.premises import WITHIN_FLOAT64, premises

_TOLERANCE = 2e-10
_LARGEST = sys.float_info.max


def _within_float64(domain: Domain) -> Ends:
    low, high = ends("domain", domain)
    if low == math.inf or high == -math.inf:
        raise ValueError(f"`domain` holds no real number: {domain}.")
    return max(low, -_LARGEST), min(high, _LARGEST)


def _check_work(work: int) -> None:
    if not (isinstance(work, int) and work > 0):
        raise ValueError(f"`work` must be a positive whole number, got {work!r}.")


def enclose(
    fn: Target, order: int = 0, domain: Domain = EVERYWHERE, *, work: int = WORK
) -> tuple[float, float]:
    """Find bounds that are guaranteed to hold an activation's values or its slopes.

    They hold the formula over the real numbers, wherever in `domain` it is defined.
    Each is within 1e-9 of the best possible, unless the search runs out of work. A pole
    gives an infinite bound, and so does a jump for the slope.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        order: 0 for the value, or 1 for the slope.
        domain: The least and the greatest input. The default is all that float64 spans.
        work: How many operations on intervals each bound may take.

    >>> low, high = jaxact.enclose("silu", order=1)
    >>> print(f"{low:.8f} {high:.8f}")
    -0.09983932 1.09983932
    """
    if order not in (0, 1):
        raise ValueError(
            f"`order` must be 0 for the value or 1 for the slope, got {order!r}."
        )
    _check_work(work)
    region = _within_float64(domain)
    try:
        root = premises(fn).root
        root = root if order else with_finite_infinities(root)
    except NoRule as obstacle:
        raise ValueError(_no_rule(fn, obstacle)) from None
    below, above = (
        Search(root * sign, order).run((region,), tolerance=_TOLERANCE, work=work).top
        for sign in (-1, 1)
    )
    if float(above) == float(below) == -math.inf:
        raise ValueError(f"{title(fn)} is undefined all over `domain`, {domain}.")
    return Interval(below.neg(exact=True), above).floats()


def _no_rule(fn: Target, obstacle: NoRule) -> str:
    if isinstance(obstacle, NotElementwise):
        return (
            f"{title(fn)} may not be elementwise, because it uses {obstacle}. Make "
            "each output depend on its own input only, whatever the array's shape."
        )
    return (
        f"There is no exact rule for {obstacle}, which {title(fn)} uses. Write it with "
        "arithmetic, comparisons and elementary functions, or give `prove` a `dtype`."
    )


def prove(
    fn: Target,
    *,
    range: tuple[float, float] | None = None,
    monotonic: Literal[True, "increasing", "decreasing"] | None = None,
    lipschitz: float | None = None,
    domain: Domain = EVERYWHERE,
    dtype: DTypeLike | None = None,
    work: int = WORK,
) -> Proof:
    """Prove or refute claims about an activation, for every input in a domain.

    The claims are about its formula over the real numbers, and each includes that the
    formula is defined. With a `dtype` they are about its compiled code instead, and
    each includes that no value is NaN.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        range: It stays from low to high, both included. They may be infinite.
        monotonic: True or "increasing" if it never falls, and "decreasing" if it never
            rises.
        lipschitz: |f(a) − f(b)| is at most this times |a − b|.
        domain: The least and the greatest input. The default is all that float64 spans.
        dtype: Run the code on every finite input of this type: float32, which shows a
            progress bar, bfloat16, float16, float8_e4m3fn or float8_e5m2.
        work: How many operations on intervals each bound on a formula may take.

    >>> jaxact.prove("sigmoid", range=(0, 1), monotonic=True, lipschitz=0.25).verdict
    'proved'
    >>> found = jaxact.prove("gelu", monotonic=True)
    >>> found.verdict, found.witness
    ('refuted', -1.0)
    >>> jaxact.prove("sigmoid", range=(0, 1), dtype="bfloat16").verdict
    'proved'
    """
    given = claims(range, monotonic, lipschitz)
    limits = [limit for parts in given.values() for limit in parts]
    _check_work(work)
    region = _within_float64(domain)
    where = "" if region == (-_LARGEST, _LARGEST) else f" for x in {interval(region)}"
    (held,) = [None] if dtype is None else float_types([dtype], every_input.DTYPES)
    subject = title(fn) if held is None else f"{title(fn)} in {held}"
    claim = f"{subject} {' and '.join(given)}{where}"
    try:
        if held is not None:
            return every_input.settle(claim, fn, limits, held, region)
        root, assumptions = premises(fn)
    except NoRule as obstacle:
        return Proof(claim, "undecided", _no_rule(fn, obstacle), interval=region)
    result = Proof(claim, "proved")
    for limit in limits:
        found = _decide(claim, fn, root, limit, region, work)
        if found.verdict == "refuted":
            return dataclasses.replace(found, assumptions=assumptions)
        result = result and found  # The first that is undecided stays.
    if result and region != ends("domain", domain):
        assumptions += (WITHIN_FLOAT64,)
    return dataclasses.replace(result, assumptions=assumptions)


def _decide(
    claim: str, fn: Target, root: Node, limit: Limit, region: Ends, work: int
) -> Proof:
    search = Search(root * limit.sign, limit.order)
    found = search.run((region,), ceiling=limit.ceiling, work=work)
    if found.undefined:
        return _undefined(claim, fn, *found.undefined)
    if found.witness and found.reached > limit.ceiling:
        (x,) = found.witness
        what = ("the value is", "a secant has the slope")[limit.order]
        reason = f"At x = {x!r} {what} {limit.shown(found.reached)}."
        return Proof(claim, "refuted", reason, x)
    if found.resisted:
        (part,) = found.resisted
        reason = f"For x in {interval(part)}, it was not shown that {limit}."
        return Proof(claim, "undecided", reason, interval=part)
    return Proof(claim, "proved")


def _undefined(claim: str, fn: Target, x: float) -> Proof:
    """The formula has no value at `x`. That refutes a claim if the code agrees."""
    y = float(curve(fn)(np.array([x]))[0, 0])
    if math.isfinite(y):
        reason = (
            f"Its formula is undefined at x = {x!r}, but its code gives {y!r} there."
        )
        return Proof(claim, "undecided", reason, interval=(x, x))
    return Proof(claim, "refuted", f"It is undefined at x = {x!r}, and gives {y!r}.", x)
