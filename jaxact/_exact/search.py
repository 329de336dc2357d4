"""Bound a formula or its slope from above, by branch and bound."""

import dataclasses
import functools
import heapq
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from flint import arb, ctx

from jaxact._exact import intervals
from jaxact._exact.box import Box, Undefined
from jaxact._exact.calculus import derivative, factored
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


def middle(low: float, high: float) -> float | None:
    """The float between two others that has the fewest bits, if there is any.

    Cutting there reaches any float in about 64 steps, and a round number far sooner.
    """
    if low < 0 < high:
        return 0.0
    if high <= 0 < -low:
        return None if (mirrored := middle(-high, -low)) is None else -mirrored
    if low == 0 and high > 2**-10:  # Halve, before plunging into the tiny numbers.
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
        found = self._found
        # Where it may be undefined comes first, then the highest, then the nearest to 0.
        heap: list[tuple[bool, arb, float, Region, int]] = []

        def enough() -> arb:
            if ceiling is not None:
                return arb(ceiling)
            slack = max(arb(tolerance), (abs(found.reached) * 2**-52).lower())
            return (
                (found.reached + slack).lower() if found.reached.is_finite() else -_INF
            )

        def is_refuted() -> bool:
            return ceiling is not None and bool(
                found.undefined or found.reached > ceiling
            )

        def add(region: Region) -> None:
            top, doubtful, axis = self._bound(region, enough())
            settled = not (doubtful and ceiling is not None)
            distance = max(max(low, -high) for low, high in region)
            heapq.heappush(heap, (settled, -top, distance, region, axis))

        with ctx.workprec(PRECISION):
            for point in _first_points(domain):
                if not is_refuted():
                    self._try(point, domain)
            add(domain)
            while heap and not is_refuted() and self._spent < work:
                settled, top, _, region, axis = heap[0]
                if settled and (-top <= enough() or float(found.reached) == math.inf):
                    break
                heapq.heappop(heap)
                if (cut := middle(*region[axis])) is None:
                    self._try_across(region)
                    found.top, found.resisted = (
                        max(found.top, -top),
                        found.resisted or region,
                    )
                    if ceiling is None and found.top == _INF:
                        break
                    continue
                self._try(_centre(region), region)
                for half in (region[axis][0], cut), (cut, region[axis][1]):
                    add((*region[:axis], half, *region[axis + 1 :]))
            if heap:
                found.top = max(found.top, *(-entry[1] for entry in heap))
                settled, top, _, region, _ = heap[0]
                if not (settled and -top <= enough()):
                    found.resisted = found.resisted or region
        return found

    def _box(self, region: Sequence[Interval]) -> Box:
        return Box(dict(zip(self._variables, region, strict=True)))

    def _bound(self, region: Region, enough: arb) -> tuple[arb, bool, int]:
        """A bound, whether the formula may be undefined, and the axis to cut."""
        top, doubtful, axis = self._bound_of(self._root, region, enough)
        (low, high), *others = region
        if (doubtful or top > enough) and not others and (low >= 1 or high <= -1):
            far = factored(self._root, 1 if low > 0 else -1)
            other, still, _ = self._bound_of(far, region, enough)
            top, doubtful = min(top, other), doubtful and still
        return top, doubtful, axis

    def _bound_of(
        self, root: Node, region: Region, enough: arb
    ) -> tuple[arb, bool, int]:
        sides = [intervals.between(*ends) for ends in region]
        box, quantity = self._box(sides), derivative(root) if self._order else root
        self._spent += _size(quantity)
        try:
            box[root]
        except Undefined:
            return -_INF, True, 0
        doubtful, top = bool(box.doubts), box.or_everything(quantity).high
        if doubtful or top <= enough:
            return top, doubtful, 0

        slopes = [derivative(quantity, v) for v in self._variables]
        self._spent += sum(map(_size, slopes))
        rates = [box.or_everything(slope) for slope in slopes]
        # Along a variable in which it is monotonic, the maximum is at one end. Along any
        # other, the mean value theorem bounds how far it can rise above the centre.
        anchor, rises = [], []
        for (low, high), side, rate in zip(region, sides, rates, strict=True):
            at = high if rate.low >= 0 else low if rate.high <= 0 else middle(low, high)
            anchor.append(side if at is None else intervals.between(at, at))
            steps = (
                intervals.NOTHING
                if at is None
                else intervals.subtract(side, anchor[-1])
            )
            rises.append(intervals.multiply(rate, steps).high)
        start = self._box(anchor).or_everything(quantity).high
        axis = max(range(len(rises)), key=rises.__getitem__)
        return min(top, sum(rises, start).upper()), False, axis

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
        step = max(abs(x), 2**-20) * 2**-40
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
    with ctx.workprec(PRECISION):
        try:
            box[root]
        except Undefined:
            return True  # It has no value there, and so no seam.
    return not (box.seams or box.doubts)


def seams(root: Node, low: float, high: float, most: int) -> list[float]:
    """Where a formula may change its branch or have a pole, from `low` upward.

    It stops at `most` places, or at the work that so many would take.
    """
    found: list[float] = []
    waiting = [(low, high)]
    for _ in range(128 * most):
        if not waiting or len(found) == most:
            break
        if not is_smooth(root, *(ends := waiting.pop())):
            if (cut := middle(*ends)) is None:
                found.append(ends[0])
            else:
                waiting += (cut, ends[1]), (ends[0], cut)
    return found
