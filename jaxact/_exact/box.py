"""Enclose a formula or its derivative, while its variables range over intervals."""

import contextlib
import operator
import sys
import weakref
from collections.abc import Mapping, MutableMapping

from jaxact._exact import intervals
from jaxact._exact.functions import Function, function_of, number, precision
from jaxact._exact.intervals import EVERYTHING, NOT_NEGATIVE, NOTHING, Interval
from jaxact._exact.nodes import ZERO, Node, X, constant

# How many of a node's arguments are needed whatever their values are.
_EAGER = {"above": 2, "piece": 2, "impulse": 2, "chain": 1}
MAX_ASSUMPTIONS = 3  # Each doubles the work, and without one a bound is only wider.
_ANY_FLOAT = intervals.between(-sys.float_info.max, sys.float_info.max)
# What `extent` has found for each sign of x, which shows that 4x · x is not negative.
_extents = [
    weakref.WeakKeyDictionary({X: intervals.overlap(_ANY_FLOAT, side)})
    for side in (NOT_NEGATIVE, intervals.negate(NOT_NEGATIVE))
]


class Undefined(ArithmeticError):
    """The formula has no value anywhere in the box."""


class Box:
    """The enclosure of each node, worked out when it is first asked for.

    An enclosure holds the node's value wherever that is defined. A variable that is not
    given may be any number that float64 spans.

    Attributes:
        doubts: The operations so far whose argument may have left their domain.
        seams: The conditionals and floors so far that may change within the box.
    """

    def __init__(self, variables: Mapping[Node, Interval]) -> None:
        self.doubts: list[Node] = []
        self.seams: list[Node] = []
        self._known: MutableMapping[Node, Interval] = dict(variables)
        self._chosen: dict[tuple[Node, Node], bool] = {}  # the outcome of each p > q
        self._is_wide = any(low < high for low, high in variables.values())
        # The box that this one narrows, the node that it narrows, and how deep that is.
        self._outer, self._assumed, self._depth = self, -1, 0

    def __getitem__(self, root: Node) -> Interval:
        known, waiting = self._known, [root]
        while waiting:
            n = waiting.pop()
            if n in known:
                continue
            if n.op == "variable" and self._outer is self:
                known[n] = _ANY_FLOAT
            elif n.number < self._assumed or n.op == "variable":
                known[n] = self._outer[n]  # It cannot depend on what is assumed.
            elif missing := [a for a in n.args[: _EAGER.get(n.op)] if a not in known]:
                waiting += n, *missing
            else:
                known[n] = self._enclose(n)
        return known[root]

    def or_everything(self, root: Node) -> Interval:
        """For a derivative, which may be undefined where the value is not."""
        try:
            return self[root]
        except Undefined:
            return EVERYTHING

    def _enclose(self, n: Node) -> Interval:
        match n.op, n.args:
            case "add", (a, b):
                return intervals.add(self[a], self[b])
            case "neg", (a,):
                return intervals.negate(self[a])
            case "mul", (a, b):
                return intervals.multiply(self[a], self[b])
            case "div", (a, b):
                always = not self[b].has_zero or self._is_apart(b, ZERO)
                self._require(n, always, never=self[b].is_zero)
                return intervals.divide(self[a], self[b])
            case "above", (p, q, a, b):
                if (choice := self._choice(p, q)) is not None:
                    return self[a if choice else b]
                self.seams.append(n)
                return self._both(p, q, a, b)
            case "piece", (p, q, rate, a, b):
                return self._piece(p, q, rate, a, b)
            case "impulse", (p, q, rate, a, b):
                return self._impulse(p, q, rate, a, b)
            case "chain", (a, b):
                inner = self[a]
                return inner if inner.is_zero else intervals.multiply(inner, self[b])
            case "floor", (u,) if not intervals.has_one_floor(self[u]):
                self.seams.append(n)
            case "comb", (u,):
                return NOTHING if intervals.has_one_floor(self[u]) else NOT_NEGATIVE
            case "coin", _:
                return intervals.between(-1, 1)
            case "either_sign", (u,):
                return NOTHING if self[u].is_zero else EVERYTHING
            case _, ():
                self._require(n, always=True, never=number(n).is_nan())
                return intervals.around(number(n))
        return self._function(n, function_of(n), self[n.args[0]])

    def _function(self, n: Node, f: Function, u: Interval) -> Interval:
        low, high = domain = intervals.between(*f.domain)
        within = operator.lt if f.open else operator.le
        argument, (first, last) = n.args[0], map(constant, f.domain)
        is_past_low = within(low, u.low) or self._chosen.get((argument, first))
        is_before_high = within(u.high, high) or self._chosen.get((last, argument))
        self._require(
            n,
            always=bool(is_past_low or not low.is_finite())
            and bool(is_before_high or not high.is_finite()),
            never=not (within(low, u.high) and within(u.low, high)),
        )
        return intervals.apply(f, intervals.overlap(u, domain))

    def _require(self, n: Node, always: bool, never: bool) -> None:
        """Record whether the operation `n` is defined."""
        if never:
            raise Undefined
        if not always:
            self.doubts.append(n)

    def _is_apart(self, p: Node, q: Node) -> bool:
        """Whether a test on the way here has shown that p is not q."""
        return bool(self._chosen.get((p, q)) or self._chosen.get((q, p)))

    def _choice(self, p: Node, q: Node) -> bool | None:
        """Whether p > q, if that is the same all over the box."""
        if (p, q) in self._chosen:
            return self._chosen[p, q]
        if self[p].high <= self[q].low:
            return False
        return True if self[p].low > self[q].high else None

    def _assuming(self, p: Node, q: Node, side: int) -> "Box":
        """The part of the box where p ≥ q (side 1), p ≤ q (−1) or p = q (0)."""
        if not p.varies:
            p, q, side = q, p, -side
        if self._depth == MAX_ASSUMPTIONS:
            return self
        low = self[q].low if side >= 0 else EVERYTHING.low
        high = self[q].high if side <= 0 else EVERYTHING.high
        part = Box({p: intervals.overlap(self[p], Interval(low, high))})
        part.doubts, part.seams = self.doubts, self.seams
        part._is_wide = self._is_wide and side != 0
        part._outer, part._assumed, part._depth = self, p.number, self._depth + 1
        return part

    def _both(self, p: Node, q: Node, a: Node, b: Node) -> Interval:
        found = []
        for side, branch in (1, a), (-1, b):
            if (part := self._assuming(p, q, side)) is not self:
                part._chosen = self._chosen | {(p, q): side > 0}
            try:
                found.append(part[branch])
            except Undefined:
                self.doubts.append(branch)
        if not found:
            raise Undefined
        return intervals.hull(found[0], found[-1])

    def _piece(self, p: Node, q: Node, rate: Node, a: Node, b: Node) -> Interval:
        gap = intervals.subtract(self[p], self[q])
        # A strictly monotonic gap that keeps its sign is 0 only at the edge of the box.
        if not gap.has_zero or (
            self._is_wide and not gap.low < 0 < gap.high and not self[rate].has_zero
        ):
            return self[a if gap.high > 0 else b]
        if not self[rate].is_finite:  # The gap may jump, so a side is no closed part.
            return intervals.hull(self[a], self[b])
        return intervals.hull(self._assuming(p, q, 1)[a], self._assuming(p, q, -1)[b])

    def _impulse(self, p: Node, q: Node, rate: Node, a: Node, b: Node) -> Interval:
        if self._choice(p, q) is not None:
            return NOTHING
        if not self[rate].is_finite:
            return EVERYTHING
        # The gap is continuous, so the branch changes only where p = q.
        seam = self._assuming(p, q, 0)
        jump = intervals.subtract(seam[a], seam[b])
        return intervals.multiply(intervals.multiply(jump, self[rate]), NOT_NEGATIVE)


def extent(root: Node) -> Interval:
    """An enclosure for every input."""
    found = []
    for known in _extents:
        box = Box({})
        box._known = known
        with precision(64), contextlib.suppress(Undefined):
            found.append(box[root])
    return intervals.hull(found[0], found[-1]) if found else EVERYTHING
