"""Bound a formula or its slope from above, by branch and bound."""

import dataclasses
import functools
import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from flint import arb

from jaxact._exact import intervals
from jaxact._exact.box import MAX_ASSUMPTIONS, Box, Undefined
from jaxact._exact.calculus import by_cases, derivative, factored
from jaxact._exact.functions import precision
from jaxact._exact.intervals import Interval
from jaxact._exact.nodes import Node, X, in_order

Ends = tuple[float, float]
Region = tuple[Ends, ...]  # An interval for each variable.
Point = tuple[float, ...]

PRECISION = 192  # bits
WORK = 150_000  # Operations on intervals for one bound, which take under a second.
_PLAIN = 0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 4.0, -4.0, 10.0, -10.0  # tried first
_INF = arb.pos_inf()


@dataclasses.dataclass
class Outcome:
    """How a search ended.

    Attributes:
        top: No value is above this.
        reached: Some value is at least this,
        witness: at this point.
        undefined: A point at which the formula has no value.
        resisted: A region that kept the search from its goal.
    """

    top: arb = dataclasses.field(default_factory=arb.neg_inf)
    reached: arb = dataclasses.field(default_factory=arb.neg_inf)
    witness: Point | None = None
    undefined: Point | None = None
    resisted: Region | None = None


class _Part(NamedTuple):
    """A region that waits. The least in this order is taken next."""

    is_sure: bool  # It is defined there, or that does not matter.
    minus_top: arb
    distance: float  # from 0
    region: Region

    @property
    def top(self) -> arb:
        return self.minus_top.neg(exact=True)


def middle(low: float, high: float) -> float | None:
    """The float between two others that has the fewest bits, if there is any.

    Cutting there reaches any float in about 64 steps, and a round number far sooner.
    """
    if low < 0 < high:
        return 0.0
    if high <= 0 < -low:
        return None if (mirrored := middle(-high, -low)) is None else -mirrored
    if low == 0 and high > 2**-30:  # Halve, before plunging into the tiny numbers.
        return min(1.0, 2.0 ** math.ceil(math.log2(high) - 1))
    first, last = (int(np.float64(x + 0.0).view(np.int64)) for x in (low, high))
    if last - first < 2:
        return None
    shift = (first ^ (last - 1)).bit_length() - 1
    return float(np.int64((last - 1) >> shift << shift).view(np.float64))


class Search:
    """The greatest value of a formula, or with `order` 1 its greatest slope in x."""

    def __init__(
        self, root: Node, order: int = 0, variables: Sequence[Node] = (X,)
    ) -> None:
        self._root, self._order, self._variables = root, order, variables
        self._found = Outcome()
        self._spent = 0

    def run(
        self,
        domain: Region,
        *,
        ceiling: float | None = None,
        tolerance: float = 0.0,
        work: int = WORK,
    ) -> Outcome:
        """Show that it is defined and at most `ceiling`, or else find its maximum."""
        self._ceiling, self._tolerance = ceiling, tolerance
        found = self._found
        with precision(PRECISION):
            for point in _first_points(domain):
                if not self._is_refuted():
                    self._try(point, domain)
            heap, stuck = [self._part(domain)], []
            while heap and self._spent < work and not self._is_over(heap[0]):
                region = (part := heapq.heappop(heap)).region
                if halves := _halves(region):
                    self._try(_centre(region), region)
                    for half in halves:
                        heapq.heappush(heap, self._part(half))
                else:
                    self._try_across(region)
                    stuck.append(part)
                    if ceiling is None and part.top == _INF:
                        break
            found.top = max(part.top for part in stuck + heap)
            unsettled = (p.region for p in stuck + heap[:1] if not self._is_settled(p))
            found.resisted = next(unsettled, None)
        return found

    def _enough(self) -> arb:
        """A region is done with once its bound is at most this."""
        if self._ceiling is not None:
            return arb(self._ceiling)
        if not (reached := self._found.reached).is_finite():
            return reached
        return (reached + max(arb(self._tolerance), abs(reached) * 2**-52)).lower()

    def _is_settled(self, part: _Part) -> bool:
        return part.is_sure and part.top <= self._enough()

    def _is_refuted(self) -> bool:
        if self._ceiling is None:
            return float(self._found.reached) == math.inf  # No float bounds it.
        return bool(self._found.undefined or self._found.reached > self._ceiling)

    def _is_over(self, worst: _Part) -> bool:
        return self._is_refuted() or self._is_settled(worst)

    def _box(self, region: Sequence[Interval]) -> Box:
        return Box(dict(zip(self._variables, region, strict=True)))

    def _quantity(self, root: Node) -> Node:
        return derivative(root) if self._order else root

    def _forms(self, region: Region) -> Iterator[tuple[Node, Node]]:
        """Ways to write the formula and what is bounded. Any may be the tightest."""
        yield self._root, self._quantity(self._root)
        (low, high), *others = region
        if not others and (low >= 1 or high <= -1):
            sign = 1 if low > 0 else -1
            far = factored(self._root, sign)
            yield far, self._quantity(far)
            if self._order:
                yield far, factored(derivative(self._root), sign)

    def _part(self, region: Region) -> _Part:
        top, doubtful = _INF, True
        for root, quantity in self._forms(region):
            bound, may_be_undefined = self._bound(root, quantity, region)
            top, doubtful = min(top, bound), doubtful and may_be_undefined
            if not doubtful and top <= self._enough():
                break
        is_sure = self._ceiling is None or not doubtful
        distance = max(max(low, -high, 0) for low, high in region)
        return _Part(is_sure, top.neg(exact=True), distance, region)

    def _bound(self, root: Node, quantity: Node, region: Region) -> tuple[arb, bool]:
        """A bound on a region, and whether the formula may be undefined in it."""
        sides = [intervals.between(*ends) for ends in region]
        box = self._box(sides)
        self._spent += _size(quantity)
        try:
            box[root]
        except Undefined:
            return -_INF, True
        doubtful, top = bool(box.doubts), box.or_everything(quantity).high
        if box.seams and not doubtful and top > self._enough():
            top = min(top, self._bound_by_cases(root, box.seams, sides))
        if box.doubts or top <= self._enough():  # The slope may have a pole of its own.
            return top, doubtful

        # Along a variable in which it is monotonic, the maximum is at one end. Along
        # any other, the mean value theorem bounds how far it rises above the centre.
        anchor, rise = list(sides), arb(0)
        for i, (low, high) in enumerate(region):
            slope = derivative(quantity, self._variables[i])
            self._spent += _size(slope)
            rate = box.or_everything(slope)
            at = high if rate.low >= 0 else low if rate.high <= 0 else middle(low, high)
            if at is not None:
                anchor[i] = intervals.between(at, at)
                steps = intervals.subtract(sides[i], anchor[i])
                rise += intervals.multiply(rate, steps).high
        start = self._box(anchor).or_everything(quantity).high
        return min(top, (start + rise).upper()), False

    def _bound_by_cases(
        self, root: Node, seams: list[Node], sides: list[Interval]
    ) -> arb:
        """A bound from each side of the first few seams in turn."""
        tests = dict.fromkeys((n.args[0], n.args[1]) for n in seams if n.op == "above")
        split, box = by_cases(root, (*tests,)[:MAX_ASSUMPTIONS]), self._box(sides)
        self._spent += _size(self._quantity(split))
        try:
            box[split]
        except Undefined:
            return _INF
        if box.doubts:  # A test may be undefined outside the branch that it came from.
            return _INF
        return box.or_everything(self._quantity(split)).high

    def _value(self, point: Sequence[arb]) -> Interval | None:
        """The formula at a point, or None unless it is surely defined there."""
        self._spent += _size(self._root)
        box = self._box([Interval(x, x) for x in point])
        try:
            y = box[self._root]
        except Undefined:
            self._found.undefined = self._found.undefined or tuple(map(float, point))
            return None
        return None if box.doubts else y

    def _record(self, y: Interval | None, point: Point) -> None:
        if y is not None and y.low > self._found.reached:
            self._found.reached, self._found.witness = y.low, point

    def _try(self, point: Point, region: Region) -> None:
        """Look for a new record at a point of a region."""
        if not self._order:
            self._record(self._value([*map(arb, point)]), point)
            return
        ((x,), ((low, high),)) = point, region
        step = max(math.ulp(x), 2**-80)
        self._try_secant(arb(max(x - step, low)), arb(min(x + step, high)), x)

    def _try_across(self, region: Region) -> None:
        """Try the ends of a region that cannot be cut, where there may be a jump."""
        for corner in itertools.product(*region):
            self._try(corner, region)
        if self._order:
            ((low, high),) = region
            step = arb(high - low) * 2**-100
            self._try_secant(arb(low), (low + step).mid(), low)
            self._try_secant((high - step).mid(), arb(high), high)

    def _try_secant(self, a: arb, b: arb, witness: float) -> None:
        """A secant's slope is one that the formula reaches, or it has a jump."""
        if a < b and (left := self._value([a])) and (right := self._value([b])):
            rise, run = intervals.subtract(right, left), intervals.around(b - a)
            self._record(intervals.divide(rise, run), (witness,))


@functools.lru_cache(maxsize=256)
def _size(root: Node) -> int:
    return len(in_order([root]))


def _halves(region: Region) -> list[Region]:
    """Cut the widest side, unless it holds no other float."""
    axis = max(range(len(region)), key=lambda i: region[i][1] - region[i][0])
    low, high = region[axis]
    if (cut := middle(low, high)) is None:
        return []
    return [(*region[:axis], e, *region[axis + 1 :]) for e in ((low, cut), (cut, high))]


def _centre(region: Region) -> Point:
    return tuple(ends[0] if (x := middle(*ends)) is None else x for ends in region)


def _first_points(domain: Region) -> Iterator[Point]:
    """Round numbers, which make good witnesses, and then the corners."""
    for x in _PLAIN:
        if all(low <= x <= high for low, high in domain):
            yield (x,) * len(domain)
    yield from itertools.product(*domain)


def is_smooth(root: Node, low: float, high: float) -> bool:
    """Whether it is shown to have no seam and no pole from `low` to `high`."""
    box = Box({X: intervals.between(low, high)})
    with precision(PRECISION):
        try:
            box[root]
        except Undefined:
            return True  # It has no value there, and so no seam.
    return not (box.seams or box.doubts)
