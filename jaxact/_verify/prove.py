"""Guaranteed bounds on an activation, and proofs of its range and its slope."""

import math
import sys
from typing import Literal, NamedTuple

from jaxact._core.naming import title
from jaxact._exact.intervals import Interval
from jaxact._exact.nodes import Node
from jaxact._exact.proof import Proof
from jaxact._exact.search import WORK, Ends, Outcome, Search
from jaxact._probe.curve import resolve
from jaxact._probe.formula import formula
from jaxact._probe.run import EVERYWHERE, Domain, ends
from jaxact._probe.target import Target

_TOLERANCE = 2e-10
_LARGEST = sys.float_info.max


class _Limit(NamedTuple):
    """sign · (the derivative of this order) is at most `ceiling`."""

    order: int
    sign: int
    ceiling: float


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
    region, (root, obstacle, _) = _within_float64(domain), formula(resolve(fn))
    if root is None:
        raise ValueError(_no_rule(fn, obstacle))
    below, above = (
        Search(root * sign, order).run((region,), tolerance=_TOLERANCE, work=work).top
        for sign in (-1, 1)
    )
    if float(above) == float(below) == -math.inf:
        raise ValueError(f"{title(fn)} is undefined all over `domain`, {domain}.")
    return Interval(below.neg(exact=True), above).floats()


def _no_rule(fn: Target, obstacle: str) -> str:
    return (
        f"There is no exact rule for {obstacle}, which {title(fn)} uses. Write it with "
        "arithmetic, comparisons and elementary functions."
    )


def prove(
    fn: Target,
    *,
    range: tuple[float, float] | None = None,
    monotonic: Literal[True, "increasing", "decreasing"] | None = None,
    lipschitz: float | None = None,
    domain: Domain = EVERYWHERE,
    work: int = WORK,
) -> Proof:
    """Prove or refute claims about an activation, for every real input in a domain.

    The claims are about its formula over the real numbers; `audit` measures how far
    rounding takes the code from that. Each claim includes that the formula is defined.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        range: It stays from low to high, both included. They may be infinite.
        monotonic: True or "increasing" if it never falls, and "decreasing" if it never
            rises.
        lipschitz: |f(a) − f(b)| is at most this times |a − b|.
        domain: The least and the greatest input. The default is all that float64 spans.
        work: How many operations on intervals each bound may take.

    >>> jaxact.prove("sigmoid", range=(0, 1), monotonic=True, lipschitz=0.25).verdict
    'proved'
    >>> found = jaxact.prove("gelu", monotonic=True)
    >>> found.verdict, found.witness
    ('refuted', -1.0)
    """
    claims = _claims(range, monotonic, lipschitz)
    _check_work(work)
    region, (root, obstacle, _) = _within_float64(domain), formula(resolve(fn))
    where = "" if region == (-_LARGEST, _LARGEST) else f" for x in {_show(region)}"
    claim = f"{title(fn)} {' and '.join(claims)}{where}"
    if root is None:
        return Proof(claim, "undecided", _no_rule(fn, obstacle), interval=region)
    result = Proof(claim, "proved")
    for limit in (limit for limits in claims.values() for limit in limits):
        found = _decide(claim, root, limit, region, work)
        if found.verdict == "refuted":
            return found
        result = result and found  # The first that is undecided stays.
    return result


def _claims(
    bounds: tuple[float, float] | None, monotonic: object, lipschitz: float | None
) -> dict[str, list[_Limit]]:
    """Each claim in words, with the limits that make it up."""
    claims = {}
    if bounds is not None:
        low, high = ends("range", bounds)
        claims[f"stays in {_show((low, high))}"] = [
            _Limit(0, -1, -low),
            _Limit(0, 1, high),
        ]
    if monotonic is True or monotonic == "increasing":
        claims["never falls"] = [_Limit(1, -1, 0)]
    elif monotonic == "decreasing":
        claims["never rises"] = [_Limit(1, 1, 0)]
    elif monotonic is not None:
        raise ValueError(
            f'`monotonic` must be True, "increasing" or "decreasing", got '
            f"{monotonic!r}. To show that it is neither, have each direction refuted."
        )
    if lipschitz is not None:
        if not 0 <= (most := float(lipschitz)) < math.inf:
            raise ValueError(f"`lipschitz` must be finite and at least 0, got {most}.")
        claims[f"is {most!r}-Lipschitz"] = [_Limit(1, sign, most) for sign in (1, -1)]
    if not claims:
        raise TypeError("Give something to prove: `range`, `monotonic` or `lipschitz`.")
    return claims


def _show(ends: Ends) -> str:
    return f"[{ends[0]!r}, {ends[1]!r}]"


def _decide(claim: str, root: Node, limit: _Limit, region: Ends, work: int) -> Proof:
    search = Search(root * limit.sign, limit.order)
    found = search.run((region,), ceiling=limit.ceiling, work=work)
    if found.undefined:
        (x,) = found.undefined
        return Proof(claim, "refuted", f"It is undefined at x = {x!r}.", x)
    if found.witness and found.reached > limit.ceiling:
        return Proof(claim, "refuted", _failure(found, limit), found.witness[0])
    if found.resisted:
        (part,) = found.resisted
        what = ("value", "slope")[limit.order]
        side = "at most" if limit.sign > 0 else "at least"
        goal = f"the {what} is {side} {limit.sign * limit.ceiling + 0.0!r}"
        reason = f"For x in {_show(part)}, it was not shown that {goal}."
        return Proof(claim, "undecided", reason, interval=part)
    return Proof(claim, "proved")


def _failure(found: Outcome, limit: _Limit) -> str:
    assert found.witness
    what = ("the value is", "a secant has the slope")[limit.order]
    y = limit.sign * float(found.reached)
    shown = (
        f"{y!r}"
        if math.isclose(y, limit.sign * limit.ceiling, rel_tol=1e-6)
        else f"{y:.7g}"
    )
    return f"At x = {found.witness[0]!r} {what} {shown}."
